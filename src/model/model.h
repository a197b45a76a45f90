/* Language models, by id: openai/NAME, anthropic/NAME, @cf/... or @hf/.... Addresses and
 * credentials come from this process's environment, and no error or reply repeats a credential. */
#pragma once
#include "base/buf.h"
#include "base/json.h"

#define MODEL_ID_MAX 200
#define MODEL_RESPONSE_MAX (4 * MIB)

struct model;

/* Makes no request. -EINVAL for an id of no known form, or a missing or unusable setting. */
must_check int model_open(const char *id, struct model **ret, struct error *err);
void model_done(struct model **model);

/* {"default", "providers": [{"prefix", "ready", "needs"}]}, or NULL if memory runs out. */
json_t *models_describe(void);

struct model_request {
    const char *system, *prompt; /* UTF-8 */
    unsigned max_tokens;         /* for providers that need to be told */
    bool capped;                 /* tell the others too */
    int64_t deadline;
    const void *context;
    bool (*cancelled)(const void *context); /* asked ten times a second */
    void (*retrying)(const void *context, const char *why, int64_t wait_ms);
};

struct model_reply {
    struct buf text;
    bool truncated;                      /* the model ran out of tokens */
    int64_t input_tokens, output_tokens; /* as the provider counts them; both 0 if it does not */
    int64_t cached_tokens;               /* part of the input */
};

/* Retries what may pass: 408, 409, 429 (unless a quota is spent), 5xx and lost connections.
 * -ECANCELED, -ETIMEDOUT at the deadline, -EFBIG past MODEL_RESPONSE_MAX, otherwise -EIO. */
must_check int model_complete(const struct model *model, const struct model_request *request,
                              struct model_reply *ret, struct error *err);
void model_reply_done(struct model_reply *reply);
