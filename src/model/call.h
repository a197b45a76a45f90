/* What completions and chats share: the model itself, and sending until it answers. */
#pragma once
#include "model/post.h"
#include "model/provider.h"

#define SETTING_MAX (8 * KIB)
#define REQUEST_MAX (64 * MIB)
#define ERROR_SHOWN_MAX 400
#define SECRET_MIN 8 /* a shorter key is a placeholder, and would match ordinary words */

struct model {
    const struct provider *provider;
    char id[MODEL_ID_MAX + 1];
    const char *name; /* as the provider knows it */
    char key[SETTING_MAX];
    struct buf url;

    /* Of chats. */
    struct connections connections;
    unsigned concessions; /* enum concession */
    unsigned cap;         /* on a reply's tokens, once the model has refused a higher one */
};

/* Servers quote a key that they refuse. */
void model_redact(const char *key, struct buf *text);

/* What this server calls the limit on a reply's tokens. */
const char *model_cap_name(const struct model *model);

/* As http_post_json(), with the model's address and credential. */
must_check int model_post(const struct model *model, const struct model_request *request,
                          const struct buf *body, struct response *response, struct error *err);

/* The error of a response that holds no reply. -EAGAIN if it is worth another try. */
must_check int model_refusal(const struct model *model, const struct response *response,
                             const json_t *json, struct error *err);

/* Tries again after -EAGAIN and -ECONNRESET, waiting as long as a try says or else ever longer. */
typedef int model_try(void *context, int64_t *ret_wait_ms, struct error *err);
must_check int model_persist(const struct model_request *request, model_try *try_once,
                             void *context, struct error *err);
