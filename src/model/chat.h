/* A conversation with tools, streamed. Messages have one form whatever the provider, so that a
 * stored conversation can go on with another model:
 *
 *   {"role": "user", "content": [PART...]}
 *   {"role": "assistant", "text", "calls": [CALL...], "private"?}
 *   {"role": "tool", "call": its id, "name", "content": [PART...], "failed"}
 *
 * A PART is {"type": "text", "text"} or {"type": "image", "media_type", "data": base64}. A CALL is
 * {"id", "name", "arguments": an object}; if the model wrote no object, "malformed" has its text.
 * "private" is what one provider wants back, such as signed thinking, and goes to no other. */
#pragma once
#include "base/json.h"
#include "model/model.h"

struct chat_request {
    const char *system;
    const json_t *messages;
    const json_t *tools; /* an array of {"name", "description", "schema"}, or NULL */
    unsigned max_tokens;
    int64_t deadline;

    void *context;
    bool (*cancelled)(void *context); /* asked ten times a second */
    /* Optional. The reply's text as it comes, in whole characters; a retry begins it again. */
    void (*text)(void *context, const char *text, size_t len);
    void (*retrying)(void *context, const char *why, int64_t wait_ms);
    /* Optional. A try broke off after the model had begun. `input_tokens` is 0 if it is unknown. */
    void (*lost)(void *context, int64_t input_tokens, int64_t output_tokens);
};

struct chat_reply {
    json_t *message; /* the assistant's. Every call has a new id, of letters and digits */
    bool truncated;  /* the model ran out of tokens */
    int64_t input_tokens, cached_tokens, output_tokens; /* as in struct model_reply */
};

/* Retries and fails as model_complete() does; a stream that breaks off is a lost connection.
 * -E2BIG if the provider says that the conversation is too long for the model.
 *
 * A model that refuses images, its own earlier thinking or so long a reply is asked again without,
 * which `retrying` is told. `model` remembers that, and keeps its connection: it is for one thread.
 */
must_check int model_chat(struct model *model, const struct chat_request *request,
                          struct chat_reply *ret, struct error *err);
void chat_reply_done(struct chat_reply *reply);
