#include "gateway/model_meter.h"

#include "base/text.h"

#define COUNT_MAX 1000000000 /* a larger one is taken for nonsense */

/* Leaves `ret` alone, and returns false, unless there is a believable count. */
static bool read_count(const json_t *object, const char *name, int64_t *ret)
{
    const json_t *value = json_object_get(object, name);
    json_int_t count = json_integer_value(value);
    if (!json_is_integer(value) || count < 0 || count > COUNT_MAX)
        return false;
    *ret = count;
    return true;
}

/* Anthropic counts cached tokens apart from the input. Each count replaces the one before. */
static void read_anthropic(struct model_meter *meter, const json_t *usage, bool last)
{
    struct token_use *use = &meter->use;
    meter->input_known |= read_count(usage, "input_tokens", &use->input);
    read_count(usage, "cache_read_input_tokens", &use->cache_read);
    read_count(usage, "cache_creation_input_tokens", &use->cache_write);
    if (read_count(usage, "output_tokens", &use->output) && last)
        meter->complete = meter->input_known;
}

/* OpenAI counts them as a part of it. */
static void read_openai(struct model_meter *meter, const json_t *usage, bool last)
{
    bool chat = meter->route == MODEL_CHAT;
    struct token_use use = { 0 };
    if (!read_count(usage, chat ? "prompt_tokens" : "input_tokens", &use.input) ||
        !read_count(usage, chat ? "completion_tokens" : "output_tokens", &use.output))
        return;
    const json_t *details =
        json_object_get(usage, chat ? "prompt_tokens_details" : "input_tokens_details");
    read_count(details, "cached_tokens", &use.cache_read);
    read_count(details, "cache_write_tokens", &use.cache_write);
    use.cache_read = MIN(use.cache_read, use.input);
    use.cache_write = MIN(use.cache_write, use.input - use.cache_read);
    use.input -= use.cache_read + use.cache_write;
    meter->use = use;
    meter->input_known = true;
    meter->complete = last;
}

static void read_whole(struct model_meter *meter)
{
    cleanup(json_done) json_t *reply = json_try(&meter->held, JSON_ALLOW_NUL);
    const json_t *usage = json_object_get(reply, "usage");
    if (meter->route == MODEL_MESSAGES)
        read_anthropic(meter, usage, true);
    else
        read_openai(meter, usage, true);
}

/* Returns whether the event is only there for its usage. */
static bool read_data(struct model_meter *meter, const json_t *event)
{
    const char *type = json_text(event, "type");
    const json_t *usage = json_object_get(event, "usage");
    if (meter->route == MODEL_CHAT) {
        read_openai(meter, usage, false); /* some compatible servers give a running count */
        return json_is_object(usage) && json_array_size(json_object_get(event, "choices")) == 0;
    }
    if (streq(type, "message_start"))
        read_anthropic(meter, json_object_get(json_object_get(event, "message"), "usage"), false);
    else if (streq(type, "message_delta"))
        read_anthropic(meter, usage,
                       *json_text(json_object_get(event, "delta"), "stop_reason") != '\0');
    else if (streq(type, "response.completed") || streq(type, "response.incomplete") ||
             streq(type, "response.failed"))
        read_openai(meter, json_object_get(json_object_get(event, "response"), "usage"), true);
    return false;
}

static bool holds(const struct model_meter *meter, const char *text)
{
    return memmem(buf_str(&meter->held), meter->held.len, text, strlen(text));
}

/* Most events are a few letters of an answer, and are not parsed. */
static bool read_event(struct model_meter *meter)
{
    if (!holds(meter, "\"usage\"") && !holds(meter, "[DONE]"))
        return false;
    cleanup(buf_done) struct buf data = { .limit = MODEL_EVENT_MAX };
    for (const char *line = meter->held.data; *line; line += strspn(line, "\r\n")) {
        const char *value = text_after(line, "data:");
        line += strcspn(line, "\r\n");
        if (value)
            buf_add(&data, value, (size_t)(line - value));
    }
    const char *text = buf_str(&data);
    if (meter->route == MODEL_CHAT && streq(text + (*text == ' '), "[DONE]"))
        meter->complete = meter->input_known;
    cleanup(json_done) json_t *event = json_try(&data, JSON_ALLOW_NUL);
    return event && read_data(meter, event);
}

static void release(struct model_meter *meter, struct buf *out)
{
    bool only_usage = false;
    if (meter->events)
        only_usage = read_event(meter);
    else
        read_whole(meter);
    if (!only_usage || !meter->hide_usage)
        buf_add(out, buf_str(&meter->held), meter->held.len);
    buf_clear(&meter->held);
}

/* A line ends at LF, CR or both, and an empty one ends the event. */
static bool ends_event(struct model_meter *meter, char c)
{
    bool second_half = c == '\n' && meter->after_cr;
    meter->after_cr = c == '\r';
    if (second_half)
        return false;
    bool was_empty = meter->line_len == 0;
    meter->line_len = c == '\r' || c == '\n' ? 0 : meter->line_len + 1;
    return was_empty && meter->line_len == 0;
}

int model_meter_feed(struct model_meter *meter, const char *data, size_t len, struct buf *out,
                     struct error *err)
{
    meter->held.limit = MODEL_EVENT_MAX;
    size_t start = 0;
    for (size_t i = 0; meter->events && i < len && !meter->held.error; i++) {
        if (i == start && data[i] == '\n' && meter->after_cr && meter->held.len == 0) {
            buf_addc(out, data[start++]); /* the end of the event before, which clients wait for */
            meter->after_cr = false;
        } else if (ends_event(meter, data[i])) {
            buf_add(&meter->held, data + start, i + 1 - start);
            start = i + 1;
            if (!meter->held.error)
                release(meter, out);
        }
    }
    buf_add(&meter->held, data + start, len - start);
    if (buf_check(&meter->held, err) < 0)
        return error_wrap(err, "the provider's reply");
    return buf_check(out, err);
}

int model_meter_finish(struct model_meter *meter, struct buf *out, struct error *err)
{
    release(meter, out);
    return buf_check(out, err);
}

void model_meter_done(struct model_meter *meter)
{
    buf_done(&meter->held);
}
