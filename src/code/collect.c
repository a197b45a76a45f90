/* An execution's events as one object. */
#include "base/text.h"
#include "code/internal.h"

#define TEXT_MAX (4 * CODE_OUTPUT_MAX) /* a byte that is not UTF-8 becomes three */

struct collection {
    const struct code_listener *listener;
    json_t *whole;
    struct buf out, errors;
};

static void collection_done(struct collection *collection)
{
    json_decref(collection->whole);
    buf_done(&collection->out);
    buf_done(&collection->errors);
}

static int gather(void *context, const json_t *event, struct error *err)
{
    struct collection *collection = context;
    const struct code_listener *listener = collection->listener;
    if (listener && listener->event && listener->event(listener->context, event, err) < 0)
        return error_code(err);
    const char *type = json_text(event, "type");
    if (streq(type, "stdout") || streq(type, "stderr")) {
        struct buf *into = streq(type, "stdout") ? &collection->out : &collection->errors;
        const json_t *text = json_object_get(event, "text");
        buf_add(into, json_string_value(text), json_string_length(text));
        return buf_check(into, err);
    }
    json_t *whole = collection->whole, *fields = json_copy((json_t *)event);
    json_object_del(fields, "type");
    int r = streq(type, "start") ? json_object_update_new(whole, fields)
            : streq(type, "error")
                ? json_object_set_new(whole, "error", fields)
                : json_array_append_new(json_object_get(whole, "results"), fields);
    return r < 0 ? error_memory(err) : 0;
}

static int wait_as_told(void *context, int fd, int64_t deadline, struct error *err)
{
    return listener_wait(((struct collection *)context)->listener, fd, deadline, err);
}

static int set_text(json_t *whole, const char *key, const struct buf *text)
{
    return json_object_set_new(whole, key, json_stringn_nocheck(buf_str(text), text->len));
}

int code_collect(struct sandbox *sandbox, const struct code_request *request,
                 const struct code_listener *listener, json_t **ret, struct error *err)
{
    cleanup(collection_done) struct collection all = {
        .listener = listener,
        .whole = json_pack("{s:[], s:n}", "results", "error"),
        .out.limit = TEXT_MAX,
        .errors.limit = TEXT_MAX,
    };
    if (code_run(sandbox, request, &(struct code_listener){ gather, wait_as_told, &all }, err) < 0)
        return error_code(err);
    if (set_text(all.whole, "stdout", &all.out) < 0 ||
        set_text(all.whole, "stderr", &all.errors) < 0)
        return error_memory(err);
    *ret = take_ptr(&all.whole);
    return 0;
}
