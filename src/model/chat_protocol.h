/* What differs between the protocols of chats: writing a request, and reading a reply's events into
 * a draft. */
#pragma once
#include "model/chat.h"

#define DRAFT_BLOCKS_MAX 256
#define DRAFT_WIRE_MAX (128 * MIB) /* a token may come wrapped in 300 bytes */

#define IMAGE_UNSEEN "[An image, which this model cannot be shown.]"
#define NOTHING_SAID "(empty)" /* providers refuse a message with no content */

/* What a request does without, because the model has refused it. */
enum concession {
    WITHOUT_IMAGES = 1 << 0,
    WITHOUT_PRIVATE = 1 << 1,
    WITHOUT_STREAM_OPTIONS = 1 << 2,
    WITHOUT_OLD_CAP_NAME = 1 << 3,
};

struct chat_order {
    const struct chat_request *request;
    const char *id, *name; /* the model's: ours, and the provider's */
    const char *cap_name;
    unsigned cap;
    unsigned concessions;
};

/* The "private" of an assistant's message, if it is for this model; otherwise NULL. It has:
 *   model      whose it is
 *   calls      by our id, what else the provider said of each: its own `id`, and `extra_content`
 *   reasoning  OpenAI's protocol's `reasoning_content`
 *   blocks     Anthropic's, in order, if any is thinking; a call's has only its type */
const json_t *order_private(const struct chat_order *order, const json_t *message);

/* The id by which the model knows a call of the message with that "private". */
const char *private_call_id(const json_t *private, const char *id);

/* A part of a reply that comes in pieces: a call, or any block of Anthropic's. */
struct block {
    json_int_t index; /* the provider's */
    json_t *head;     /* "type"; for "tool_use", also "name", "id" and "extra_content" */
    struct buf body, signature;
};

/* A reply so far. Set `protocol`, and leave the rest zero. */
struct draft {
    const struct chat_protocol *protocol;

    struct buf text, reasoning;
    struct block blocks[DRAFT_BLOCKS_MAX];
    size_t block_count;
    bool begun, ended, truncated;
    bool withheld; /* the provider's filter ended it */
    int64_t input_tokens, cached_tokens, output_tokens;
    json_t *error; /* the event that reported one */

    enum {
        FORM_UNKNOWN,
        FORM_EVENTS,
        FORM_WHOLE
    } form;
    struct buf line, data;
    bool after_cr;
    size_t received, kept;
};

struct chat_protocol {
    json_t *(*body)(const struct chat_order *order); /* NULL if memory ran out */
    /* Takes an event, or a whole reply from a server that does not stream. */
    int (*read)(struct draft *draft, const json_t *event, struct error *err);
};

extern const struct chat_protocol openai_chat, workers_chat, anthropic_chat;

/* Both: -EFBIG past a limit; -EPROTO once `error` is set; -ECONNRESET for a stream that is garbled
 * or unfinished. The second gives -EBADMSG if nothing was in the protocol's form. */
must_check int draft_feed(struct draft *draft, const char *data, size_t len, struct error *err);
must_check int draft_end(struct draft *draft, struct error *err);

/* The assistant's message, from the model with that id. NULL if memory ran out. */
json_t *draft_message(const struct draft *draft, const char *model);

void draft_done(struct draft *draft);

/* ---- For protocols. */

/* Appends a string, or any other value but null as JSON. A failure shows in draft_feed(). */
void draft_append(struct draft *draft, struct buf *to, const json_t *value);

/* The latest with that index, or NULL. */
struct block *draft_block(struct draft *draft, json_int_t index);

/* Takes `head`. */
must_check int draft_open_block(struct draft *draft, json_int_t index, json_t *head,
                                struct block **ret, struct error *err);

/* From a value that may have `usage`. Counts only grow. */
void draft_count(struct draft *draft, const json_t *value);
