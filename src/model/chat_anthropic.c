/* Anthropic's Messages. */
#include "base/text.h"
#include "model/chat_protocol.h"

/* ---- Requests. */

struct writer {
    const struct chat_order *order;
    json_t *messages;
    const json_t *private; /* of the last reply */
    bool failed;
};

static void append(struct writer *w, json_t *array, json_t *value)
{
    w->failed |= json_array_append_new(array, value) < 0;
}

static void add_words(struct writer *w, json_t *blocks, const char *text)
{
    append(w, blocks, json_pack("{ssss}", "type", "text", "text", text));
}

/* Blank text is refused. */
static void add_text(struct writer *w, json_t *blocks, json_t *text)
{
    if (json_is_string(text) &&
        strspn(json_string_value(text), " \t\r\n\f\v") < json_string_length(text))
        append(w, blocks, json_pack("{sssO}", "type", "text", "text", text));
}

static void add_parts(struct writer *w, json_t *blocks, const json_t *parts)
{
    size_t i, before = json_array_size(blocks);
    json_t *part;
    json_array_foreach(parts, i, part) {
        if (!streq(json_text(part, "type"), "image"))
            add_text(w, blocks, json_object_get(part, "text"));
        else if (w->order->concessions & WITHOUT_IMAGES)
            add_words(w, blocks, IMAGE_UNSEEN);
        else
            append(w, blocks,
                   json_pack("{ss s{ss sO sO}}", "type", "image", "source", "type", "base64",
                             "media_type", json_object_get(part, "media_type"), "data",
                             json_object_get(part, "data")));
    }
    if (json_array_size(blocks) == before)
        add_words(w, blocks, NOTHING_SAID);
}

static json_t *last_of(const json_t *array)
{
    return json_array_get(array, json_array_size(array) - 1);
}

/* The content to add to: results, and whatever the user says after them, make one message. */
static json_t *blocks_for(struct writer *w, const char *role)
{
    if (!streq(json_text(last_of(w->messages), "role"), role))
        append(w, w->messages, json_pack("{ss s[]}", "role", role, "content"));
    return json_object_get(last_of(w->messages), "content");
}

static void add_call(struct writer *w, json_t *blocks, const json_t *call)
{
    append(w, blocks,
           json_pack("{ss ss ss sO}", "type", "tool_use", "id",
                     private_call_id(w->private, json_text(call, "id")), "name",
                     json_text(call, "name"), "input", json_object_get(call, "arguments")));
}

/* A reply with thinking must come back as it was, block for block. */
static void add_reply(struct writer *w, const json_t *message)
{
    w->private = order_private(w->order, message);
    const json_t *kept = json_object_get(w->private, "blocks");
    const json_t *calls = json_object_get(message, "calls");
    json_t *blocks = blocks_for(w, "assistant"), *block;
    size_t i, called = 0;
    if (!kept)
        add_text(w, blocks, json_object_get(message, "text"));
    json_array_foreach(kept, i, block) {
        if (streq(json_text(block, "type"), "tool_use"))
            add_call(w, blocks, json_array_get(calls, called++));
        else if (streq(json_text(block, "type"), "text"))
            add_text(w, blocks, json_object_get(block, "text"));
        else
            append(w, blocks, json_incref(block));
    }
    while (called < json_array_size(calls))
        add_call(w, blocks, json_array_get(calls, called++));
    if (!last_of(blocks) || text_ends_with(json_text(last_of(blocks), "type"), "thinking"))
        add_words(w, blocks, NOTHING_SAID);
}

static bool has_image(const json_t *parts)
{
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (streq(json_text(json_array_get(parts, i), "type"), "image"))
            return true;
    return false;
}

/* A result that is marked as an error may hold only text. */
static void add_result(struct writer *w, const json_t *message)
{
    const json_t *parts = json_object_get(message, "content");
    bool failed = json_flag(message, "failed");
    bool marked = failed && !has_image(parts);
    json_t *content = json_array();
    if (failed && !marked)
        add_words(w, content, "Failed:");
    add_parts(w, content, parts);
    json_t *block = json_pack("{ss ss so sb}", "type", "tool_result", "tool_use_id",
                              private_call_id(w->private, json_text(message, "call")), "content",
                              content, "is_error", marked);
    append(w, blocks_for(w, "user"), block);
}

/* Nothing is cached unless it is marked. All up to the end of `blocks` is then. */
static void mark_cached(struct writer *w, json_t *blocks)
{
    if (last_of(blocks))
        w->failed |= json_object_set_new(last_of(blocks), "cache_control",
                                         json_pack("{ss}", "type", "ephemeral")) < 0;
}

static json_t *body(const struct chat_order *order)
{
    const struct chat_request *request = order->request;
    cleanup(json_done) json_t *messages = json_array(), *tools = json_array(),
                              *system = json_array(), *instructions = json_string(request->system);
    struct writer w = { .order = order, .messages = messages };
    size_t i;
    json_t *item;
    w.failed = request->system && !instructions;
    add_text(&w, system, instructions);
    json_array_foreach(request->messages, i, item) {
        if (streq(json_text(item, "role"), "assistant"))
            add_reply(&w, item);
        else if (streq(json_text(item, "role"), "tool"))
            add_result(&w, item);
        else
            add_parts(&w, blocks_for(&w, "user"), json_object_get(item, "content"));
    }
    json_array_foreach(request->tools, i, item)
        append(&w, tools,
               json_pack("{ss ss sO}", "name", json_text(item, "name"), "description",
                         json_text(item, "description"), "input_schema",
                         json_object_get(item, "schema")));

    /* The end of the last request too, since a hit is looked for only 20 blocks back. */
    size_t count = json_array_size(messages);
    mark_cached(&w, last_of(system) ? system : tools);
    for (size_t back = 1; back <= MIN(count, 3); back += 2)
        mark_cached(&w, json_object_get(json_array_get(messages, count - back), "content"));
    if (w.failed)
        return NULL;
    return json_pack("{ss sI sO* sO* sO sb}", "model", order->name, "max_tokens",
                     (json_int_t)order->cap, "system", last_of(system) ? system : NULL, "tools",
                     last_of(tools) ? tools : NULL, "messages", messages, "stream", true);
}

/* ---- Replies. */

/* A block's start and its deltas name their members alike. */
static void read_piece(struct draft *draft, struct block *block, const json_t *piece)
{
    const json_t *input = json_object_get(piece, "input");
    draft_append(draft, &draft->text, json_object_get(piece, "text"));
    draft_append(draft, &block->body, json_object_get(piece, "text"));
    draft_append(draft, &block->body, json_object_get(piece, "thinking"));
    draft_append(draft, &block->body, json_object_get(piece, "partial_json"));
    draft_append(draft, &block->signature, json_object_get(piece, "signature"));
    if (!json_is_object(input) || json_object_size(input))
        draft_append(draft, &block->body, input);
}

static int read_block(struct draft *draft, json_int_t index, json_t *start, struct error *err)
{
    struct block *block;
    if (!json_is_object(start))
        return error_set(err, ECONNRESET, "the reply is garbled");
    if (draft_open_block(draft, index, json_incref(start), &block, err) < 0)
        return error_code(err);
    read_piece(draft, block, start);
    return 0;
}

static void read_stop(struct draft *draft, const json_t *holder)
{
    const char *reason = json_text(holder, "stop_reason");
    draft->truncated |=
        streq(reason, "max_tokens") || streq(reason, "model_context_window_exceeded");
    draft->withheld |= streq(reason, "refusal");
}

static int read_event(struct draft *draft, const json_t *event, struct error *err)
{
    const char *type = json_text(event, "type");
    const json_t *delta = json_object_get(event, "delta");
    const json_t *content = json_object_get(event, "content");
    json_int_t index = json_int(event, "index");
    draft_count(draft, event);
    if (streq(type, "message_start")) {
        draft->begun = true;
        draft_count(draft, json_object_get(event, "message"));
    } else if (streq(type, "content_block_start")) {
        return read_block(draft, index, json_object_get(event, "content_block"), err);
    } else if (streq(type, "content_block_delta")) {
        struct block *block = draft_block(draft, index);
        if (!block)
            return error_set(err, ECONNRESET, "the reply is garbled");
        read_piece(draft, block, delta);
    } else if (streq(type, "message_delta")) {
        read_stop(draft, delta);
    } else if (streq(type, "message_stop")) {
        draft->ended = true;
    } else if (draft->form == FORM_WHOLE && json_is_array(content)) {
        draft->begun = true;
        read_stop(draft, event);
        for (size_t i = 0; i < json_array_size(content); i++)
            if (read_block(draft, (json_int_t)i, json_array_get(content, i), err) < 0)
                return error_code(err);
    }
    return 0;
}

const struct chat_protocol anthropic_chat = { body, read_event };
