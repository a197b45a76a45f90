#include "cli/client/remote.h"

#include "base/base64.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/client/events.h"
#include "cli/command.h"

#define OUTPUT_MAX (64 * MIB) /* in one event */
#define FEED_SIZE (64 * KIB)
#define FEED_PAUSE_MS 250

/* Ids go into paths, so they are checked even though the server chose them. */
static bool copy_id(char ret[static REMOTE_ID_SIZE], const char *id)
{
    static const char allowed[] = ALPHANUMERIC "_-";
    return id && *id && !id[strspn(id, allowed)] && strlen(id) < REMOTE_ID_SIZE &&
           text_copy(ret, REMOTE_ID_SIZE, id);
}

int remote_from_json(const struct endpoint *server, const json_t *description, struct remote *ret,
                     struct error *err)
{
    struct remote made = { server };
    if (!copy_id(made.id, json_text(description, "id")))
        return error_set(err, EPROTO, "the server gave no sandbox id");
    *ret = made;
    return 0;
}

int remote_find(const struct endpoint *server, const char *name, struct remote *ret,
                struct error *err)
{
    cleanup(buf_done) struct buf path = { .limit = REMOTE_URL_MAX };
    cleanup(json_done) json_t *answer = NULL;
    buf_adds(&path, "/v1/sandbox/");
    text_add_percent_encoded(&path, name);
    int r = -ENOENT;
    if (*name && !path.error)
        r = call_json(server, &(struct call_request){ "GET", path.data }, &answer, err);
    if (r == -ENOENT || r == -EINVAL)
        return error_set(err, ENOENT, "there is no sandbox %s; `bothy ls` lists them", name);
    return r < 0 ? r : remote_from_json(server, answer, ret, err);
}

int remote_open(const struct remote *sandbox, struct call_request request, struct call **ret,
                struct error *err)
{
    cleanup(buf_done) struct buf path = { .limit = REMOTE_URL_MAX };
    buf_addf(&path, "/v1/sandbox/%s%s", sandbox->id, request.path);
    if (buf_check(&path, err) < 0)
        return error_wrap(err, "the request's path");
    request.path = path.data;
    return call_open(sandbox->server, &request, ret, err);
}

int remote_json(const struct remote *sandbox, struct call_request request, json_t **ret,
                struct error *err)
{
    cleanup(call_done) struct call *call = NULL;
    if (remote_open(sandbox, request, &call, err) < 0 || call_response(call, err) < 0)
        return error_code(err);
    return ret ? call_read_json(call, ret, err) : 0;
}

int remote_create(const struct endpoint *server, json_t *fields, struct remote *ret,
                  struct error *err)
{
    cleanup(json_done) json_t *body = json_pack("{s:b}", "ephemeral", true);
    if (!body || (fields && json_object_update(body, fields) < 0))
        return error_memory(err);
    cleanup(json_done) json_t *answer = NULL;
    struct call_request request = { "POST", "/v1/sandbox", .json = body };
    if (call_json(server, &request, &answer, err) < 0)
        return error_wrap(err, "create a sandbox");
    return remote_from_json(server, answer, ret, err);
}

int remote_delete(const struct remote *sandbox, struct error *err)
{
    if (!sandbox->id[0])
        return 0;
    struct call_request request = { "DELETE", "" };
    if (remote_json(sandbox, request, NULL, err) < 0)
        return error_wrap(err, "delete the sandbox %s", sandbox->id);
    return 0;
}

int remote_upload(const struct remote *sandbox, int dir_fd, const struct tar_options *options,
                  struct error *err)
{
    struct call_request request = { "POST", "/hydrate", .streams = "application/x-tar" };
    cleanup(call_done) struct call *call = NULL;
    if (remote_open(sandbox, request, &call, err) < 0 ||
        tar_pack(dir_fd, options, call_write, call, err) < 0)
        return error_code(err);
    return call_response(call, err);
}

int remote_exec(const struct remote *sandbox, const json_t *request, struct call **ret,
                struct error *err)
{
    struct call_request exec = { "POST", "/exec", request, .session = sandbox->session,
                                 .patient = true };
    cleanup(call_done) struct call *call = NULL;
    if (remote_open(sandbox, exec, &call, err) < 0 || call_response(call, err) < 0)
        return error_wrap(err, "start the command");
    *ret = take_ptr(&call);
    return 0;
}

static int parse_last_event(const struct events *event, struct ending *ret, struct error *err)
{
    cleanup(json_done) json_t *payload = NULL;
    if (json_parse(buf_str(&event->data), event->data.len, &payload, err) < 0)
        return error_set(err, EPROTO, "the server's %s event: %s", event->name, err->message);
    if (streq(event->name, "error")) {
        const char *text = json_string_value(json_object_get(payload, "error"));
        return error_set(err, EREMOTEIO, "%s", text ? text : "the server reported an error");
    }
    json_int_t code;
    if (json_unpack(payload, "{s:I}", "exit_code", &code) < 0 || code < 0 || code > UINT8_MAX)
        return error_set(err, EPROTO, "the server's exit event has no valid exit code");
    const char *name = json_string_value(json_object_get(payload, "signal"));
    ret->exit_code = (int)code;
    text_copy(ret->signal, sizeof(ret->signal), name ? name : "");
    return 0;
}

int remote_watch(struct call *exec, output_sink *sink, void *context, struct ending *ret,
                 struct error *err)
{
    cleanup(events_done) struct events events = events_of(exec);
    cleanup(buf_done) struct buf output = { .limit = OUTPUT_MAX };
    int r;
    while ((r = events_next(&events, err)) > 0) {
        if (streq(events.name, "exit") || streq(events.name, "error"))
            return parse_last_event(&events, ret, err);
        if (streq(events.name, "dropped"))
            complain("some output is no longer kept: %s", buf_str(&events.data));
        if (!streq(events.name, "stdout") && !streq(events.name, "stderr"))
            continue;
        buf_clear(&output);
        if (base64_decode(&output, buf_str(&events.data), events.data.len, err) < 0 ||
            sink(context, events.name, &output, err) < 0)
            return error_wrap(err, "the command's %s", events.name);
    }
    return error_set(err, ECONNRESET, "the command's exit status was lost: %s",
                     r < 0 ? err->message : "the server ended the stream");
}

static int write_output(void *fds, const char *stream, const struct buf *data, struct error *err)
{
    return fd_write_all(((int *)fds)[streq(stream, "stderr")], data->data, data->len, err);
}

int remote_follow(struct call *exec, int out_fd, int err_fd, struct ending *ret, struct error *err)
{
    return remote_watch(exec, write_output, (int[]){ out_fd, err_fd }, ret, err);
}

json_t *ending_json(const struct ending *ending)
{
    json_t *signal = ending->signal[0] ? json_lossy(ending->signal, strlen(ending->signal)) : NULL;
    return json_pack("{s:i, s:o*}", "exit_code", ending->exit_code, "signal", signal);
}

int remote_process_id(const struct call *exec, char ret[static REMOTE_ID_SIZE], struct error *err)
{
    if (!copy_id(ret, call_header(exec, "Process-Id")))
        return error_set(err, EPROTO, "the server gave no process id");
    return 0;
}

struct feed {
    const struct remote *sandbox;
    const char *process_id;
    int fd;
    bool unreadable, ended;
    char data[FEED_SIZE];
    size_t len;
};

/* Leaves `len` 0 at the end of the input, and when nothing came by the deadline. */
static int feed_read(struct feed *feed, int64_t deadline, struct error *err)
{
    feed->len = 0;
    while (fd_wait(feed->fd, POLLIN, deadline, err) != -ETIMEDOUT) {
        ssize_t n = read(feed->fd, feed->data, sizeof(feed->data));
        if (n < 0 && (errno == EAGAIN || errno == EINTR))
            continue;
        /* No input for us: a terminal that belongs to another job, or nohup's write-only stdin. */
        if (n < 0 && (errno == EBADF || (errno == EIO && isatty(feed->fd))))
            n = 0;
        feed->unreadable = n < 0;
        if (n < 0)
            return error_sys(err, "read");
        feed->len = (size_t)n;
        feed->ended = n == 0;
        break;
    }
    return 0;
}

/* One request: what is in `data`, and all that follows without a pause. Ending it at a pause keeps
 * a person's silence from running into a server's timeout, or a line from waiting in a proxy. */
static int feed_request(struct feed *feed, const char *query, struct error *err)
{
    char rest[REMOTE_PATH_SIZE];
    text_format(rest, sizeof(rest), "/processes/%s/stdin%s", feed->process_id, query);
    struct call_request request = { "POST", rest, .streams = "application/octet-stream",
                                    .patient = true };
    cleanup(call_done) struct call *call = NULL;
    if (remote_open(feed->sandbox, request, &call, err) < 0)
        return error_code(err);
    while (feed->len > 0)
        if (call_write(call, feed->data, feed->len, err) < 0 ||
            feed_read(feed, clock_ms() + FEED_PAUSE_MS, err) < 0)
            return error_code(err);
    return call_response(call, err);
}

int remote_feed(const struct remote *sandbox, const char *process_id, int fd, struct error *err)
{
    struct feed feed = { .sandbox = sandbox, .process_id = process_id, .fd = fd };
    int r = 0;
    while (r == 0 && !feed.ended && (r = feed_read(&feed, NEVER, err)) == 0)
        if (feed.len > 0)
            r = feed_request(&feed, "", err);
    if (r == 0)
        r = feed_request(&feed, "?close=true", err);
    bool stopped_reading = !feed.unreadable && (r == -ENOENT || r == -EBUSY);
    return r == 0 || stopped_reading ? 0 : error_wrap(err, "the command's input");
}
