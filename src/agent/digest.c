#include "agent/digest.h"

#include "base/text.h"

#define HEADING                                                                                    \
    "[The conversation grew too long, so this log replaces its earlier part. The files are as "    \
    "those steps left them: read them again where you need more.]\n"
#define GAP "[...]\n"
#define ELISION " [...] "
#define TEXT_MAX (64 * MIB)

/* Bytes quoted of each. The newest messages get more, being what the model was about to use. */
#define OF_PROMPT 4000
#define OF_REPLY 600
#define OF_ARGUMENTS 200
#define OF_RESULT 160
#define NEWEST 4
#define NEWEST_FACTOR 16

static bool has_role(const json_t *message, const char *role)
{
    return streq(json_text(message, "role"), role);
}

static bool is_among(const json_t *message, const json_t *messages)
{
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (json_array_get(messages, i) == message)
            return true;
    return false;
}

/* Its head and its tail, in whole characters. */
static void quote(struct buf *out, const char *text, size_t len, size_t limit)
{
    if (len <= limit) {
        buf_add(out, text, len);
        return;
    }
    size_t head = limit / 2, tail = len - limit / 2;
    while (tail < len && (text[tail] & 0xc0) == 0x80)
        tail++;
    buf_add(out, text, head - utf8_unfinished(text, head));
    buf_adds(out, ELISION);
    buf_add(out, text + tail, len - tail);
}

static void quote_string(struct buf *out, const json_t *text, size_t limit)
{
    if (json_is_string(text))
        quote(out, json_string_value(text), json_string_length(text), limit);
}

static void quote_parts(struct buf *out, const json_t *message, size_t limit)
{
    const json_t *parts = json_object_get(message, "content"), *part;
    size_t i;
    json_array_foreach(parts, i, part) {
        buf_adds(out, json_object_get(part, "text") ? " " : " [an image]");
        quote_string(out, json_object_get(part, "text"), limit / (i ? json_array_size(parts) : 1));
    }
    buf_addc(out, '\n');
}

static void describe_reply(struct buf *out, const json_t *message, size_t factor, size_t most)
{
    const json_t *calls = json_object_get(message, "calls"), *call;
    size_t i;
    if (*json_text(message, "text")) {
        buf_adds(out, "You: ");
        quote_string(out, json_object_get(message, "text"), MIN(OF_REPLY * factor, most));
        buf_addc(out, '\n');
    }
    json_array_foreach(calls, i, call) {
        cleanup(buf_done) struct buf text = { .limit = TEXT_MAX };
        json_write(&text, json_object_get(call, "arguments"), 0);
        buf_addf(out, "You called %s ", json_text(call, "name"));
        quote(out, buf_str(&text), text.len, MIN(OF_ARGUMENTS, most));
        buf_addc(out, '\n');
    }
}

static void describe(struct buf *out, const json_t *messages, size_t index, const json_t *task,
                     size_t limit)
{
    const json_t *message = json_array_get(messages, index);
    size_t factor = index + NEWEST >= json_array_size(messages) ? NEWEST_FACTOR : 1;
    size_t most = limit / 4; /* so that no one message crowds out the rest */
    if (is_among(message, task)) {
        buf_adds(out, "User: (given in full after this log)\n");
    } else if (has_role(message, "user")) {
        buf_adds(out, "User:");
        quote_parts(out, message, MIN(OF_PROMPT, most));
    } else if (has_role(message, "tool")) {
        bool failed = json_flag(message, "failed");
        buf_addf(out, "%s %s:", json_text(message, "name"), failed ? "failed" : "gave");
        quote_parts(out, message, MIN(OF_RESULT * factor, most));
    } else {
        describe_reply(out, message, factor, most);
    }
}

struct choice {
    const json_t *messages, *task;
    size_t limit, left;
    bool *chosen;
};

/* Whether that message is in, given that `spare` bytes must be left. */
static bool choose(struct choice *c, size_t index, size_t spare)
{
    if (c->chosen[index])
        return true;
    cleanup(buf_done) struct buf text = { .limit = TEXT_MAX };
    describe(&text, c->messages, index, c->task, c->limit);
    size_t cost = text.len + strlen(GAP);
    c->chosen[index] = cost + spare <= c->left;
    c->left -= c->chosen[index] ? cost : 0;
    return c->chosen[index];
}

json_t *digest_of(const json_t *messages, const json_t *task, size_t limit)
{
    size_t count = json_array_size(messages);
    cleanup(mem_done) bool *chosen = calloc(count + 1, sizeof(*chosen));
    if (!chosen)
        return NULL;
    limit = MIN(limit, DIGEST_MAX);
    struct choice c = { messages, task, limit, limit - strlen(HEADING GAP), chosen };

    /* What the user said outlasts the rest: the first words, then the latest, in half the room. */
    size_t spare = c.left / 2;
    if (count)
        choose(&c, 0, spare);
    for (size_t i = count; i-- > 0;)
        if (has_role(json_array_get(messages, i), "user") && !choose(&c, i, spare))
            break;
    for (size_t i = count; i-- > 0;)
        if (!choose(&c, i, 0) && i + NEWEST < count)
            break;

    cleanup(buf_done) struct buf out = { .limit = limit };
    buf_adds(&out, HEADING);
    for (size_t i = 0; i < count; i++) {
        if (chosen[i])
            describe(&out, messages, i, task, limit);
        else if (!i || chosen[i - 1])
            buf_adds(&out, GAP);
    }
    return out.error ? NULL : json_lossy(out.data, out.len);
}
