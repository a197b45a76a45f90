/* The daemon's side of the tools that run in the guest. */
#include "base/text.h"
#include "sandbox/files_internal.h"
#include "sandbox/guest_link_internal.h"
#include "sandbox/tools/runners.h"
#include "wire/fields.h"
#include "wire/guest.h"

#define REQUEST_MAX (GUEST_REQUEST_MAX - MIB) /* as JSON */
#define EARLY_EVENTS_MAX 100                  /* kept, of those from before a watch is complete */
#define EVENT_MAX (64 * KIB)

struct watch {
    struct guest_call call;
    json_t *early; /* events yet to be handed out */
};

int builtin_begin(struct sandbox *sandbox, const struct behalf *who, const struct tool *tool,
                  const json_t *request, struct guest_call *call, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = REQUEST_MAX };
    json_write(&text, request, 0);
    if (text.error == EFBIG)
        return error_set(err, EMSGSIZE, "the request is over the limit of %zu bytes", REQUEST_MAX);
    if (buf_check(&text, err) < 0)
        return error_code(err);

    const char *user = json_text(request, "user");
    cleanup(buf_done) struct buf fields = { .limit = GUEST_REQUEST_MAX };
    if (who)
        behalf_add_fields(who, &fields);
    else
        field_add_text(&fields, FIELD_USER, *user ? user : sandbox_user(sandbox));
    field_add_text(&fields, FIELD_PATH, SANDBOX_WORKSPACE);
    field_add_text(&fields, FIELD_TOOL, tool->name);
    field_add(&fields, FIELD_REQUEST, text.data, text.len);
    call->writes =
        streq(tool->name, "write") || streq(tool->name, "edit") || streq(tool->name, "mkdir");
    struct frame reply;
    return guest_request(sandbox, GUEST_TOOL, &fields, call, &reply, err);
}

static int receive_object(struct guest_call *call, int64_t deadline, size_t limit, json_t **ret,
                          struct error *err)
{
    struct frame frame;
    if (guest_receive(call, deadline, &frame, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *value = NULL;
    if (frame.type != GUEST_DATA || frame.len > limit ||
        json_parse(frame.data, frame.len, &value, err) < 0 || !json_is_object(value))
        return guest_nonsense(err);
    *ret = take_ptr(&value);
    return 0;
}

int64_t builtin_deadline(const json_t *request)
{
    int64_t timeout_ms = json_int(request, "timeout_ms");
    return clock_ms() + timeout_ms + GUEST_TOOL_GRACE_MS;
}

int builtin_receive(struct guest_call *call, const struct tool *tool, int64_t deadline,
                    json_t **ret, struct error *err)
{
    int r = clock_ms() < deadline ? receive_object(call, deadline, GUEST_REPLY_MAX, ret, err)
                                  : -ETIMEDOUT;
    if (r == -ETIMEDOUT)
        return error_set(err, ECANCELED, "%s did not finish within timeout_ms", tool->name);
    return r;
}

int builtin_run(struct sandbox *sandbox, const struct tool *tool, const json_t *request,
                json_t **ret, struct error *err)
{
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    if (builtin_begin(sandbox, NULL, tool, request, &call, err) < 0)
        return error_code(err);
    return builtin_receive(&call, tool, builtin_deadline(request), ret, err);
}

/* Our own copy of the event's name, or NULL if it is no event. */
static const char *event_name(const json_t *event)
{
    static const char *const names[] = { "watching", "change", "skipped", "overflow", "caught_up" };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (streq(json_text(event, "event"), names[i]))
            return names[i];
    return NULL;
}

static int await_watching(struct watch *watch, const struct tool *tool, struct error *err)
{
    for (int64_t deadline = clock_ms() + GUEST_ANSWER_MS; clock_ms() < deadline;) {
        cleanup(json_done) json_t *event = NULL;
        int r = receive_object(&watch->call, deadline, EVENT_MAX, &event, err);
        if (r == -ETIMEDOUT)
            break;
        if (r < 0)
            return r;
        if (streq(json_text(event, "event"), "watching")) {
            json_t *first = json_pack("{s:s, s:s}", "event", "watching", "runtime", tool->runtime);
            return json_array_insert_new(watch->early, 0, first) < 0 ? error_memory(err) : 0;
        }
        if (json_array_size(watch->early) < EARLY_EVENTS_MAX &&
            json_array_append(watch->early, event) < 0)
            return error_memory(err);
    }
    return error_set(err, ECANCELED, "the watch was not in place after %d s",
                     GUEST_ANSWER_MS / 1000);
}

static int watch_open(struct sandbox *sandbox, const struct behalf *who, const json_t *request,
                      struct watch **ret, struct error *err)
{
    cleanup(watch_done) struct watch *watch = malloc(sizeof(*watch));
    if (!watch)
        return error_memory(err);
    *watch = (struct watch){ GUEST_CALL_NONE, json_array() };
    const struct tool *tool = tool_named("watch");
    cleanup(json_done) json_t *checked = NULL;
    if (tool_check(tool, request, &checked, err) < 0 ||
        builtin_begin(sandbox, who, tool, checked, &watch->call, err) < 0 ||
        await_watching(watch, tool, err) < 0)
        return error_code(err);
    *ret = take_ptr(&watch);
    return 0;
}

int watch_start(struct sandbox *sandbox, const json_t *request, struct watch **ret,
                struct error *err)
{
    return watch_open(sandbox, NULL, request, ret, err);
}

int files_watch(const struct behalf *who, const json_t *request, struct watch **ret,
                struct error *err)
{
    return watch_open(who->sandbox, who, request, ret, err);
}

int watch_catch_up(struct watch *watch, struct error *err)
{
    /* Not guest_send(), which on a failure would drop the events that came before it. */
    int r = channel_send(&watch->call.channel, GUEST_CATCH_UP, NULL, 0,
                         clock_ms() + GUEST_ANSWER_MS, err);
    return r == -EPIPE || r == -ECONNRESET ? 0 : r;
}

void watch_adopt(struct watch *watch, struct sandbox *sandbox)
{
    watch->call.sandbox = sandbox;
}

int watch_next(struct watch *watch, int64_t deadline, const char **ret_name, json_t **ret,
               struct error *err)
{
    cleanup(json_done) json_t *event = json_incref(json_array_get(watch->early, 0));
    if (event)
        json_array_remove(watch->early, 0);
    else if (receive_object(&watch->call, deadline, EVENT_MAX, &event, err) < 0)
        return error_code(err);
    const char *name = event_name(event);
    if (!name)
        return guest_nonsense(err);
    json_object_del(event, "event");
    *ret_name = name;
    *ret = take_ptr(&event);
    return 0;
}

int watch_fd(const struct watch *watch)
{
    return watch->call.channel.fd;
}

void watch_done(struct watch **watch)
{
    if (*watch) {
        guest_call_done(&(*watch)->call);
        json_decref((*watch)->early);
    }
    mem_done(watch);
}
