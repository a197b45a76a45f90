/* From the bytes of a reply to its message. */
#include "base/random.h"
#include "base/text.h"
#include "model/chat_protocol.h"
#include "model/provider.h"

#define CALL_ID_LEN 9 /* the one form that Mistral's models take, and so the one that all do */
#define TOOL_NAME_MAX 64
#define ARGUMENTS_DEPTH_MAX 64

void draft_done(struct draft *draft)
{
    for (size_t i = 0; i < draft->block_count; i++) {
        json_decref(draft->blocks[i].head);
        buf_done(&draft->blocks[i].body);
        buf_done(&draft->blocks[i].signature);
    }
    draft->block_count = 0;
    json_done(&draft->error);
    buf_done(&draft->text);
    buf_done(&draft->reasoning);
    buf_done(&draft->line);
    buf_done(&draft->data);
}

void draft_append(struct draft *draft, struct buf *to, const json_t *value)
{
    size_t before = to->len;
    to->limit = MODEL_RESPONSE_MAX;
    if (json_is_string(value))
        buf_add(to, json_string_value(value), json_string_length(value));
    else if (value && !json_is_null(value))
        json_write(to, value, 0);
    draft->kept += to->error ? MODEL_RESPONSE_MAX + 1 : to->len - before;
}

struct block *draft_block(struct draft *draft, json_int_t index)
{
    for (size_t i = draft->block_count; i-- > 0;)
        if (draft->blocks[i].index == index)
            return &draft->blocks[i];
    return NULL;
}

int draft_open_block(struct draft *draft, json_int_t index, json_t *head, struct block **ret,
                     struct error *err)
{
    cleanup(json_done) json_t *owned = head;
    if (!owned)
        return error_memory(err);
    if (draft->block_count == DRAFT_BLOCKS_MAX)
        return error_set(err, EFBIG, "the reply has more than %d calls", DRAFT_BLOCKS_MAX);
    draft->kept += json_dumpb(owned, NULL, 0, JSON_COMPACT);
    *ret = &draft->blocks[draft->block_count++];
    **ret = (struct block){ .index = index, .head = take_ptr(&owned) };
    return 0;
}

void draft_count(struct draft *draft, const json_t *value)
{
    struct model_reply said = { 0 };
    provider_read_usage(value, &said);
    draft->input_tokens = MAX(draft->input_tokens, said.input_tokens);
    draft->output_tokens = MAX(draft->output_tokens, said.output_tokens);
    draft->cached_tokens = MIN(draft->input_tokens, MAX(draft->cached_tokens, said.cached_tokens));
}

/* ---- Reading. */

static int too_large(struct error *err)
{
    return error_set(err, EFBIG, "the reply is larger than %zu MiB", MODEL_RESPONSE_MAX / MIB);
}

static int check_values(const struct buf *text, struct error *err)
{
    if (json_is_crowded(buf_str(text), text->len))
        return error_set(err, EFBIG, "the reply has more than %d JSON values", JSON_VALUES_MAX);
    return 0;
}

static int read_value(struct draft *draft, const struct buf *text, struct error *err)
{
    cleanup(json_done) json_t *event = json_try(text, JSON_ALLOW_NUL);
    if (!event)
        return check_values(text, err) ?: error_set(err, ECONNRESET, "the reply is garbled");
    if (provider_error_message(event) || json_is_object(json_object_get(event, "error"))) {
        draft->error = take_ptr(&event);
        return error_set(err, EPROTO, "the reply reports an error");
    }
    if (draft->protocol->read(draft, event, err) < 0)
        return error_code(err);
    return draft->kept > MODEL_RESPONSE_MAX ? too_large(err) : 0;
}

/* Of server-sent events. Their names repeat what their data says, and are passed over. */
static int read_line(struct draft *draft, struct error *err)
{
    struct buf *line = &draft->line, *data = &draft->data;
    const char *rest = text_after(buf_str(line), "data:");
    int result = 0;
    if (rest) {
        rest += *rest == ' ';
        if (data->len)
            buf_addc(data, '\n');
        buf_add(data, rest, line->len - (size_t)(rest - line->data));
        result = data->error ? too_large(err) : 0;
    } else if (!line->len && data->len) {
        if (streq(data->data, "[DONE]"))
            draft->ended = true;
        else
            result = read_value(draft, data, err);
        buf_clear(data);
    }
    buf_clear(line);
    return result;
}

static bool ends_line(char c)
{
    return c == '\r' || c == '\n';
}

int draft_feed(struct draft *draft, const char *data, size_t len, struct error *err)
{
    const char *end = data + len;
    draft->line.limit = draft->data.limit = MODEL_RESPONSE_MAX;
    draft->received += len;
    if (draft->received > DRAFT_WIRE_MAX)
        return error_set(err, EFBIG, "the stream is longer than %zu MiB", DRAFT_WIRE_MAX / MIB);
    while (draft->form == FORM_UNKNOWN && data < end) {
        if (ends_line(*data) || *data == ' ')
            data++;
        else
            draft->form = *data == '{' ? FORM_WHOLE : FORM_EVENTS;
    }
    if (draft->form == FORM_WHOLE) {
        buf_add(&draft->data, data, (size_t)(end - data));
        return draft->data.error ? too_large(err) : 0;
    }
    while (data < end) {
        const char *stop = data;
        while (stop < end && !ends_line(*stop))
            stop++;
        bool second_half = draft->after_cr && *data == '\n';
        buf_add(&draft->line, data, (size_t)(stop - data));
        draft->after_cr = stop < end && *stop == '\r';
        if (draft->line.error)
            return too_large(err);
        if (stop == end)
            break;
        if (!second_half && read_line(draft, err) < 0)
            return error_code(err);
        data = stop + 1;
    }
    return 0;
}

int draft_end(struct draft *draft, struct error *err)
{
    /* Some servers leave out the last blank line. */
    bool whole = draft->form == FORM_WHOLE;
    if ((whole ? read_value(draft, &draft->data, err) : draft_feed(draft, "\n\n\n", 3, err)) < 0)
        return error_code(err);
    if (!draft->begun)
        return error_set(err, EBADMSG, "no reply in the provider's format");
    if (!whole && !draft->ended)
        return error_set(err, ECONNRESET, "the reply broke off");
    for (size_t i = 0; i < draft->block_count; i++)
        if (streq(json_text(draft->blocks[i].head, "type"), "tool_use") &&
            check_values(&draft->blocks[i].body, err) < 0)
            return error_code(err);
    return 0;
}

/* ---- The message. */

static json_t *string_of(const struct buf *text)
{
    return json_lossy(buf_str(text), text->len);
}

/* A name that the model made up must still be one that providers take back. */
static void plain_name(const char *given, char ret[static TOOL_NAME_MAX + 1])
{
    text_copy(ret, TOOL_NAME_MAX + 1, *given ? given : "unnamed");
    for (char *c = ret; *c; c++)
        if (!strchr(ALPHANUMERIC "-", *c))
            *c = '_';
}

/* Providers' own ids may be missing, repeated, or of a form that the next model refuses. */
static void new_call_id(char ret[static CALL_ID_LEN + 1])
{
    uint8_t bytes[CALL_ID_LEN];
    random_bytes(bytes, sizeof(bytes));
    for (size_t i = 0; i < CALL_ID_LEN; i++)
        ret[i] = ALPHANUMERIC[bytes[i] % strlen(ALPHANUMERIC)];
    ret[CALL_ID_LEN] = '\0';
}

static json_t *call_of(const struct block *block, const char *id, bool cut_short)
{
    char name[TOOL_NAME_MAX + 1];
    plain_name(json_text(block->head, "name"), name);
    const struct buf *text = &block->body;
    cleanup(json_done) json_t *arguments =
        text->len || cut_short ? json_try(text, JSON_ALLOW_NUL) : json_object();
    if (json_is_object(arguments) && !json_deeper_than(arguments, ARGUMENTS_DEPTH_MAX))
        return json_pack("{ss ss sO}", "id", id, "name", name, "arguments", arguments);
    return json_pack("{ss ss s{} so}", "id", id, "name", name, "arguments", "malformed",
                     string_of(text));
}

static json_t *block_to_keep(const struct block *block)
{
    const char *type = json_text(block->head, "type");
    if (streq(type, "tool_use"))
        return json_pack("{ss}", "type", type);
    if (streq(type, "text"))
        return json_pack("{ss so}", "type", type, "text", string_of(&block->body));
    if (streq(type, "thinking"))
        return json_pack("{ss so so}", "type", type, "thinking", string_of(&block->body),
                         "signature", string_of(&block->signature));
    return json_incref(block->head);
}

json_t *draft_message(const struct draft *draft, const char *model)
{
    cleanup(json_done) json_t *calls = json_array(), *theirs = json_object(),
                              *blocks = json_array();
    bool thought = false, failed = false;
    for (size_t i = 0; i < draft->block_count; i++) {
        const struct block *block = &draft->blocks[i];
        const char *type = json_text(block->head, "type");
        bool cut_short = draft->truncated && i + 1 == draft->block_count;
        if (streq(type, "thinking") && !block->signature.len)
            continue; /* it would not be taken back */
        thought |= text_ends_with(type, "thinking");
        failed |= json_array_append_new(blocks, block_to_keep(block)) < 0;
        if (!streq(type, "tool_use"))
            continue;
        char id[CALL_ID_LEN + 1];
        new_call_id(id);
        json_t *said = json_pack("{sO* sO*}", "id", json_object_get(block->head, "id"),
                                 "extra_content", json_object_get(block->head, "extra_content"));
        failed |= json_object_set_new(theirs, id, said) < 0;
        failed |= json_array_append_new(calls, call_of(block, id, cut_short)) < 0;
    }
    if (failed)
        return NULL;
    json_t *kept = NULL;
    if (thought || draft->reasoning.len || json_array_size(calls))
        kept = json_pack("{ss sO so* sO*}", "model", model, "calls", theirs, "reasoning",
                         draft->reasoning.len ? string_of(&draft->reasoning) : NULL, "blocks",
                         thought ? blocks : NULL);
    return json_pack("{ss so sO so*}", "role", "assistant", "text", string_of(&draft->text),
                     "calls", calls, "private", kept);
}

const json_t *order_private(const struct chat_order *order, const json_t *message)
{
    const json_t *private = json_object_get(message, "private");
    bool wanted = !(order->concessions & WITHOUT_PRIVATE);
    return wanted && streq(json_text(private, "model"), order->id) ? private : NULL;
}

const char *private_call_id(const json_t *private, const char *id)
{
    const char *theirs = json_text(json_object_get(json_object_get(private, "calls"), id), "id");
    return *theirs ? theirs : id;
}
