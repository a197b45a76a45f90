/* WatchDir, which streams, and the three calls of a watcher, which is polled. */
#include "api/e2b/files.h"
#include "api/fields.h"
#include "base/text.h"
#include "sandbox/watcher.h"

static const struct {
    const char *change, *type;
} types[] = {
    { "create", "EVENT_TYPE_CREATE" }, { "move_to", "EVENT_TYPE_CREATE" },
    { "modify", "EVENT_TYPE_WRITE" },  { "delete", "EVENT_TYPE_REMOVE" },
    { "attrib", "EVENT_TYPE_CHMOD" },  { "move_from", "EVENT_TYPE_RENAME" },
};

/* The watch tool's request for a message of either kind. */
static int read_request(struct call *call, const json_t *message, json_t **ret, struct error *err)
{
    const char *path;
    bool recursive = false, entries = false, remote = false;
    if (message_path(call, message, "path", &path, err) < 0 ||
        field_bool(message, "recursive", &recursive, err) < 0 ||
        field_bool(message, "includeEntry", &entries, err) < 0 ||
        field_bool(message, "allowNetworkMounts", &remote, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:s, s:b, s:b, s:b, s:[]}", "path", path, "recursive", recursive, "details",
                     entries, "local_only", !remote, "exclude");
    return *ret ? 0 : error_memory(err);
}

/* For the names that a watcher_visitor gets. */
static int translate(const char *name, const json_t *event, json_t **ret, struct error *err)
{
    if (streq(name, "overflow"))
        return error_set(err, EOVERFLOW,
                         "changes came faster than they were read, and some were "
                         "lost: list the directory again");
    bool gone = streq(name, "gone");
    const char *type = NULL, *change = gone ? "delete" : json_text(event, "type");
    for (size_t i = 0; i < ARRAY_LEN(types); i++)
        if (streq(types[i].change, change))
            type = types[i].type;
    const json_t *entry = json_object_get(event, "entry");
    *ret = json_pack("{s:s, s:s*, s:o*}", "name", gone ? "." : json_text(event, "relative_path"),
                     "type", type, "entry", entry ? e2b_entry(entry) : NULL);
    return 0;
}

static int send_event(struct connect_stream *stream, const char *name, const json_t *event,
                      struct error *err)
{
    json_t *value = NULL;
    if (translate(name, event, &value, err) < 0)
        return error_code(err);
    return connect_send(stream, json_pack("{s:o}", "filesystem", value), err);
}

/* Returns 0 once the directory has gone. */
static int relay(struct connect_stream *stream, struct watch *watch, struct error *err)
{
    for (;;) {
        const char *name;
        cleanup(json_done) json_t *event = NULL;
        int r = watch_next(watch, 0, &name, &event, err);
        if (r == -ENOENT)
            return send_event(stream, "gone", NULL, err);
        if (r == -ETIMEDOUT)
            r = connect_wait(stream, watch_fd(watch), err);
        else if (r == 0 && (streq(name, "change") || streq(name, "overflow")))
            r = send_event(stream, name, event, err);
        if (r < 0)
            return r;
    }
}

static int stream_changes(struct connect_stream *stream, const json_t *message, struct error *err)
{
    struct actor actor;
    cleanup(json_done) json_t *request = NULL;
    cleanup(watch_done) struct watch *watch = NULL;
    if (actor_read(stream->call, &actor, err) < 0 ||
        read_request(stream->call, message, &request, err) < 0 ||
        files_watch(&actor.who, request, &watch, err) < 0 ||
        connect_send(stream, json_pack("{s:{}}", "start"), err) < 0)
        return error_code(err);
    stream->keepalive = "{\"keepalive\":{}}";
    if (relay(stream, watch, err) < 0)
        return error_code(err);
    /* E2B's watch outlasts its directory, in silence. */
    return connect_wait(stream, -1, err);
}

int handle_e2b_watch_dir(struct call *call, struct error *err)
{
    return connect_serve(call, stream_changes, err);
}

int handle_e2b_watcher_create(struct call *call, struct error *err)
{
    char id[ID_SIZE];
    struct actor actor;
    cleanup(json_done) json_t *message = NULL;
    cleanup(json_done) json_t *request = NULL;
    if (actor_read(call, &actor, err) < 0 || call_read_object(call, &message, err) < 0 ||
        read_request(call, message, &request, err) < 0 ||
        watcher_create(&actor.who, request, id, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{s:s}", "watcherId", id));
    return 0;
}

static int add_event(void *list, const char *name, const json_t *event, struct error *err)
{
    json_t *value = NULL;
    return translate(name, event, &value, err) < 0 ? error_code(err) : list_add(list, value, err);
}

int handle_e2b_watcher_events(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *message = NULL;
    cleanup(buf_done) struct buf list = list_begin("events");
    if (call_read_object(call, &message, err) < 0 ||
        watcher_collect(call->sandbox, json_text(message, "watcherId"), add_event, &list, err) < 0)
        return error_code(err);
    return list_respond(call, &list, err);
}

int handle_e2b_watcher_remove(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *message = NULL;
    if (call_read_object(call, &message, err) < 0 ||
        watcher_remove(call->sandbox, json_text(message, "watcherId"), err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_object());
    return 0;
}
