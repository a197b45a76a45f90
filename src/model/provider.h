/* What differs between the providers' protocols. */
#pragma once
#include "base/json.h"
#include "model/model.h"

struct chat_protocol;

struct provider {
    const char *prefix;
    bool prefix_in_name;
    const char *base_variable, *base_default;
    const char *key_variable, *key_header; /* the header up to the key */
    bool keyless_elsewhere;                /* a server at another base may need no key */
    const char *account_variable;          /* optional */
    const char *extra_header;              /* optional */

    /* Completes the base address in `url`. */
    void (*add_path)(struct buf *url, const char *account, const char *name);
    json_t *(*body)(const char *name, const struct model_request *request);
    /* False if the response has not the protocol's shape. */
    bool (*read)(const json_t *response, struct model_reply *reply);
    const struct chat_protocol *chat;
};

/* NULL past the last. */
const struct provider *provider_at(size_t index);

/* NULL if the id has no known form. */
const struct provider *provider_for(const char *id);

/* Of any provider's error response, which may be NULL: its message or NULL, and whether it says
 * that money or a quota has run out, which waiting does not cure. */
const char *provider_error_message(const json_t *response);
bool provider_quota_spent(const json_t *response);

/* Whether the text of an error says that the request is more than the model's context holds. */
bool provider_says_too_long(const char *message);

/* Fills the counts of tokens, from any provider's response. */
void provider_read_usage(const json_t *response, struct model_reply *reply);
