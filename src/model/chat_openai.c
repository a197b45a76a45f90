/* OpenAI's Chat Completions, as it and its many imitators speak it. Workers AI takes the same
 * messages, and answers in this form or in a flatter one of its own, depending on the model. */
#include "base/text.h"
#include "model/chat_protocol.h"

#define TEXT_MAX (64 * MIB)

/* ---- Requests. */

struct writer {
    const struct chat_order *order;
    bool workers;
    json_t *messages;
    const json_t *private; /* of the last reply */
    json_t *parts;         /* of the user's message that is next */
    bool failed;
};

static void append(struct writer *w, json_t *array, json_t *value)
{
    w->failed |= json_array_append_new(array, value) < 0;
}

static json_t *text_part(const char *text)
{
    return json_pack("{ssss}", "type", "text", "text", text);
}

static bool is_image(const json_t *part)
{
    return streq(json_text(part, "type"), "image");
}

static void add_user_part(struct writer *w, json_t *part)
{
    if (!is_image(part))
        append(w, w->parts, json_incref(part));
    else if (w->order->concessions & WITHOUT_IMAGES)
        append(w, w->parts, text_part(IMAGE_UNSEEN));
    else
        append(w, w->parts,
               json_pack("{ss s{ss+++}}", "type", "image_url", "image_url", "url", "data:",
                         json_text(part, "media_type"), ";base64,", json_text(part, "data")));
}

static json_t *texts_joined(const char *prefix, const json_t *parts)
{
    cleanup(buf_done) struct buf all = { .limit = TEXT_MAX };
    buf_adds(&all, prefix);
    size_t start = all.len;
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *text = json_object_get(json_array_get(parts, i), "text");
        if (!json_string_length(text))
            continue;
        buf_adds(&all, all.len > start ? "\n\n" : "");
        buf_add(&all, json_string_value(text), json_string_length(text));
    }
    buf_adds(&all, all.len > start ? "" : NOTHING_SAID);
    return all.error ? NULL : json_stringn_nocheck(all.data, all.len);
}

/* Many models want turns to alternate, and those without sight want a string. */
static void end_user_message(struct writer *w)
{
    bool pictured = false;
    if (!json_array_size(w->parts))
        return;
    for (size_t i = 0; i < json_array_size(w->parts); i++)
        pictured |= json_object_get(json_array_get(w->parts, i), "image_url") != NULL;
    json_t *content = pictured ? json_copy(w->parts) : texts_joined("", w->parts);
    append(w, w->messages, json_pack("{ssso}", "role", "user", "content", content));
    json_array_clear(w->parts);
}

static json_t *call_of(const struct writer *w, const json_t *call)
{
    const char *id = json_text(call, "id");
    const json_t *theirs = json_object_get(json_object_get(w->private, "calls"), id);
    cleanup(mem_done) char *text = json_dumps(json_object_get(call, "arguments"), JSON_COMPACT);
    return json_pack("{ss ss s{ssss} sO*}", "id", private_call_id(w->private, id), "type",
                     "function", "function", "name", json_text(call, "name"), "arguments", text,
                     "extra_content", json_object_get(theirs, "extra_content"));
}

static void add_reply(struct writer *w, const json_t *message)
{
    end_user_message(w);
    w->private = order_private(w->order, message);
    const json_t *given = json_object_get(message, "calls");
    json_t *calls = json_array_size(given) ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(given); i++)
        append(w, calls, call_of(w, json_array_get(given, i)));
    json_t *text = json_object_get(message, "text");
    text = json_string_length(text) ? json_incref(text) : json_string(calls ? "" : NOTHING_SAID);
    append(w, w->messages,
           json_pack("{ss so so* sO*}", "role", "assistant", "content", text, "tool_calls", calls,
                     "reasoning_content", json_object_get(w->private, "reasoning")));
}

/* A result can hold only text, so its images follow the last result, as the user's. */
static void add_result(struct writer *w, const json_t *message)
{
    const json_t *content = json_object_get(message, "content");
    const char *name = json_text(message, "name");
    bool failed = json_flag(message, "failed");
    append(w, w->messages,
           json_pack("{ss ss ss* so}", "role", "tool", "tool_call_id",
                     private_call_id(w->private, json_text(message, "call")), "name",
                     w->workers ? name : NULL, "content",
                     texts_joined(failed ? "Failed: " : "", content)));
    for (size_t i = 0; i < json_array_size(content); i++) {
        if (!is_image(json_array_get(content, i)))
            continue;
        append(w, w->parts, json_pack("{ss ss++}", "type", "text", "text", "From ", name, ":"));
        add_user_part(w, json_array_get(content, i));
    }
}

static json_t *common_body(const struct chat_order *order, bool workers, const char *cap_name)
{
    const struct chat_request *request = order->request;
    cleanup(json_done) json_t *messages = json_array(), *parts = json_array(),
                              *tools = json_array();
    struct writer w = { .order = order, .workers = workers, .messages = messages, .parts = parts };
    size_t i;
    json_t *item;
    if (request->system && *request->system)
        append(&w, messages, json_pack("{ssss}", "role", "system", "content", request->system));
    json_array_foreach(request->messages, i, item) {
        const json_t *content = json_object_get(item, "content");
        if (streq(json_text(item, "role"), "assistant"))
            add_reply(&w, item);
        else if (streq(json_text(item, "role"), "tool"))
            add_result(&w, item);
        else
            for (size_t k = 0; k < json_array_size(content); k++)
                add_user_part(&w, json_array_get(content, k));
    }
    end_user_message(&w);
    json_array_foreach(request->tools, i, item)
        append(&w, tools,
               json_pack("{ss s{ss ss sO}}", "type", "function", "function", "name",
                         json_text(item, "name"), "description", json_text(item, "description"),
                         "parameters", json_object_get(item, "schema")));
    if (w.failed)
        return NULL;
    return json_pack("{ss* sO sO* sI sb}", "model", workers ? NULL : order->name, "messages",
                     messages, "tools", json_array_size(tools) ? tools : NULL, cap_name,
                     (json_int_t)order->cap, "stream", true);
}

static json_t *openai_body(const struct chat_order *order)
{
    cleanup(json_done) json_t *body = common_body(order, false, order->cap_name);
    if (!(order->concessions & WITHOUT_STREAM_OPTIONS) &&
        json_object_set_new(body, "stream_options", json_pack("{sb}", "include_usage", true)) < 0)
        return NULL;
    return take_ptr(&body);
}

static json_t *workers_body(const struct chat_order *order)
{
    return common_body(order, true, "max_tokens");
}

/* ---- Replies. */

/* A call's first piece has its name. Not every server numbers them, or numbers them apart. */
static bool continues(const struct block *block, const json_t *piece, const char *name)
{
    const char *id = json_text(piece, "id"), *known = json_text(block->head, "id");
    if (!*name)
        return true;
    if (*id && *known)
        return streq(id, known);
    return json_is_integer(json_object_get(piece, "index"));
}

static int read_call(struct draft *draft, const json_t *piece, struct error *err)
{
    const json_t *function = json_object_get(piece, "function");
    function = json_is_object(function) ? function : piece;
    const json_t *arguments = json_object_get(function, "arguments");
    const char *name = json_text(function, "name");
    json_int_t index = json_int(piece, "index");
    struct block *block = draft_block(draft, index);
    if (!block && !*name && !*json_text(piece, "id") && !json_string_length(arguments))
        return 0; /* Workers AI ends with a call of nulls */
    if (!block || draft->form == FORM_WHOLE || !continues(block, piece, name)) {
        json_t *head = json_pack("{ss ss ss sO*}", "type", "tool_use", "name", name, "id",
                                 json_text(piece, "id"), "extra_content",
                                 json_object_get(piece, "extra_content"));
        if (draft_open_block(draft, index, head, &block, err) < 0)
            return error_code(err);
    }
    if (*name && !*json_text(block->head, "name") &&
        json_object_set_new(block->head, "name", json_string(name)) < 0)
        return error_memory(err);
    draft_append(draft, &block->body, arguments);
    return 0;
}

static int read_calls(struct draft *draft, const json_t *holder, struct error *err)
{
    const json_t *calls = json_object_get(holder, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++)
        if (read_call(draft, json_array_get(calls, i), err) < 0)
            return error_code(err);
    return 0;
}

static int read_finish(struct draft *draft, const json_t *holder, struct error *err)
{
    const char *reason = json_text(holder, "finish_reason");
    draft->ended |= *reason != '\0';
    draft->truncated |= streq(reason, "length") || streq(reason, "model_length");
    draft->withheld |= streq(reason, "content_filter");
    return streq(reason, "error") ? error_set(err, ECONNRESET, "the reply ended in an error") : 0;
}

static int openai_read(struct draft *draft, const json_t *event, struct error *err)
{
    const json_t *choice = json_array_get(json_object_get(event, "choices"), 0);
    const json_t *delta = json_object_get(choice, "delta");
    delta = delta ? delta : json_object_get(choice, "message");
    const json_t *content = json_object_get(delta, "content");
    draft->begun |= json_is_object(delta);
    draft_count(draft, event);
    if (!json_is_array(content))
        draft_append(draft, &draft->text, content);
    for (size_t i = 0; i < json_array_size(content); i++)
        draft_append(draft, &draft->text, json_object_get(json_array_get(content, i), "text"));
    draft_append(draft, &draft->text, json_object_get(delta, "refusal"));
    draft_append(draft, &draft->reasoning, json_object_get(delta, "reasoning_content"));
    return read_calls(draft, delta, err) < 0 ? error_code(err) : read_finish(draft, choice, err);
}

/* A piece of text that looks like JSON, such as a number, comes parsed. An event in both forms says
 * the same thing twice. */
static int workers_read(struct draft *draft, const json_t *event, struct error *err)
{
    const json_t *result = json_object_get(event, "result");
    event = json_is_object(result) ? result : event;
    if (json_array_size(json_object_get(event, "choices")))
        return openai_read(draft, event, err);
    const json_t *text = json_object_get(event, "response");
    draft->begun |= text || json_object_get(event, "tool_calls");
    draft_count(draft, event);
    draft_append(draft, &draft->text, text);
    return read_calls(draft, event, err) < 0 ? error_code(err) : read_finish(draft, event, err);
}

const struct chat_protocol openai_chat = { openai_body, openai_read };
const struct chat_protocol workers_chat = { workers_body, workers_read };
