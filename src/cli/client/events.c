#include "cli/client/events.h"

#include "base/text.h"

#define EVENT_MAX (64 * MIB)

struct events events_of(struct call *call)
{
    return (struct events){ .call = call, .data.limit = EVENT_MAX, .line.limit = EVENT_MAX };
}

void events_done(struct events *events)
{
    buf_done(&events->data);
    buf_done(&events->line);
}

static int too_large(struct error *err)
{
    return error_set(err, EPROTO, "the server sent an event of more than %zu bytes", EVENT_MAX);
}

/* Returns 1 with a whole line in `line`, or 0 at the end of the stream. */
static int next_line(struct events *e, struct error *err)
{
    buf_clear(&e->line);
    for (const char *newline = NULL; !newline;) {
        if (e->unread_len == 0) {
            ssize_t n = call_read(e->call, &e->unread, err);
            if (n <= 0)
                return (int)n;
            e->unread_len = (size_t)n;
        }
        newline = memchr(e->unread, '\n', e->unread_len);
        size_t len = newline ? (size_t)(newline - e->unread) : e->unread_len;
        buf_add(&e->line, e->unread, len);
        if (e->line.error)
            return too_large(err);
        len += newline != NULL;
        e->unread += len;
        e->unread_len -= len;
    }
    if (e->line.len > 0 && e->line.data[e->line.len - 1] == '\r')
        buf_truncate(&e->line, e->line.len - 1);
    return 1;
}

static const char *field_value(const struct buf *line, const char *field)
{
    const char *value = text_after(buf_str(line), field);
    return value && *value == ' ' ? value + 1 : value;
}

int events_next(struct events *e, struct error *err)
{
    bool has_data = false;
    buf_clear(&e->data);
    text_copy(e->name, sizeof(e->name), "message");
    for (;;) {
        int r = next_line(e, err);
        if (r <= 0)
            return r;
        const char *name = field_value(&e->line, "event:");
        const char *data = field_value(&e->line, "data:");
        const char *id = field_value(&e->line, "id:");
        uint64_t number;
        if (e->line.len == 0 && has_data)
            return 1;
        if (id && text_to_u64(id, INT64_MAX, &number))
            e->number = (int64_t)number;
        if (name || e->line.len == 0)
            text_copy(e->name, sizeof(e->name), name ? name : "message");
        if (data) {
            buf_adds(&e->data, has_data ? "\n" : "");
            buf_adds(&e->data, data);
            has_data = true;
        }
        if (e->data.error)
            return too_large(err);
    }
}
