#include "cli/mcp_bridge.h"

#include "base/io.h"
#include "base/lock.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/client/events.h"

#include <stdatomic.h>

#define MESSAGE_MAX (64 * MIB) /* above the server's limit, so that it is the one to refuse */
#define CALLS_MAX 64
#define HEADERS_SIZE 256
#define READ_SIZE (64 * KIB)
#define GLANCE_MS 20
#define RPC_PARSE (-32700)
#define RPC_INVALID (-32600)
#define RPC_INTERNAL (-32603)

struct bridge {
    const struct endpoint *server;
    struct buf url;
    bool names_sandbox;
    atomic_int calls;
    pthread_mutex_t output_lock;

    pthread_mutex_t lock;       /* for the rest */
    json_t *greeting;           /* the client's `initialize` */
    char headers[HEADERS_SIZE]; /* the session's; empty if there is none */
    bool ended;
};

int bridge_open(const struct endpoint *server, const char *sandbox, const char *image,
                struct bridge **ret, struct error *err)
{
    static struct bridge bridge = {
        .url.limit = REMOTE_URL_MAX,
        .output_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    bridge.server = server;
    bridge.names_sandbox = sandbox;
    buf_adds(&bridge.url, "/mcp");
    query_add(&bridge.url, "sandbox", sandbox);
    query_add(&bridge.url, "image", image);
    *ret = &bridge;
    return buf_check(&bridge.url, err);
}

static void say(struct bridge *bridge, const json_t *message)
{
    cleanup(buf_done) struct buf line = { .limit = MESSAGE_MAX };
    json_write(&line, message, 0);
    buf_addc(&line, '\n');
    struct error err;
    HOLD(&bridge->output_lock);
    if (buf_check(&line, &err) < 0 || fd_write_all(STDOUT_FILENO, line.data, line.len, &err) < 0)
        complain("an answer is lost: %s", err.message);
}

static void say_failure(struct bridge *bridge, json_t *id, int code, const char *text)
{
    cleanup(json_done) json_t *message =
        json_pack("{s:s, s:O?, s:{s:i, s:o}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
                  "message", json_lossy(text, strlen(text)));
    say(bridge, message);
}

static void report(struct bridge *bridge, const json_t *message, const struct error *err)
{
    json_t *id = json_object_get(message, "id");
    if (!id && json_object_get(message, "method"))
        complain("%s: %s", json_text(message, "method"), err->message);
    else
        say_failure(bridge, id, err->code == EINVAL ? RPC_INVALID : RPC_INTERNAL, err->message);
}

static int post(const struct bridge *bridge, const char *headers, const json_t *message,
                struct call **ret, struct error *err)
{
    struct call_request request = {
        .method = "POST",
        .path = bridge->url.data,
        .json = message,
        .accept = "application/json, text/event-stream",
        .headers = headers,
        .patient = true,
    };
    cleanup(call_done) struct call *call = NULL;
    if (call_open(bridge->server, &request, &call, err) < 0 || call_response(call, err) < 0)
        return error_code(err);
    *ret = take_ptr(&call);
    return 0;
}

/* These two need the lock. */
static void end_session(struct bridge *bridge)
{
    struct call_request request = { "DELETE", "/mcp", .headers = bridge->headers };
    struct error err;
    if (*bridge->headers && call_json(bridge->server, &request, NULL, &err) < 0 &&
        err.code != ENOENT)
        complain("end the session: %s", err.message);
    bridge->headers[0] = '\0';
}

static int begin_session(struct bridge *bridge, json_t **ret, struct error *err)
{
    if (bridge->ended)
        return error_set(err, ECANCELED, "the session has ended");
    cleanup(call_done) struct call *call = NULL;
    if (post(bridge, NULL, bridge->greeting, &call, err) < 0 || call_read_json(call, ret, err) < 0)
        return error_code(err);
    const char *id = call_header(call, "Mcp-Session-Id");
    const char *version = json_text(json_object_get(*ret, "result"), "protocolVersion");
    if (!id || !id_valid(id) || version[strspn(version, DIGITS "-")])
        return error_set(err, EPROTO, "the server began no session");
    text_format(bridge->headers, sizeof(bridge->headers),
                "Mcp-Session-Id: %s\r\nMCP-Protocol-Version: %.32s\r\n", id, version);
    return 0;
}

static int greet(struct bridge *bridge, json_t *message, struct error *err)
{
    cleanup(json_done) json_t *reply = NULL;
    HOLD(&bridge->lock);
    end_session(bridge);
    json_done(&bridge->greeting);
    bridge->greeting = json_incref(message);
    if (begin_session(bridge, &reply, err) < 0)
        return error_code(err);
    say(bridge, reply);
    return 0;
}

/* Gives the session's headers. If they are still those in `headers`, which the server has refused,
 * it begins another: a client on stdio would never think to. */
static int join(struct bridge *bridge, char headers[static HEADERS_SIZE], struct error *err)
{
    cleanup(json_done) json_t *reply = NULL;
    HOLD(&bridge->lock);
    if (*headers && streq(headers, bridge->headers) && begin_session(bridge, &reply, err) < 0)
        return error_code(err);
    text_copy(headers, HEADERS_SIZE, bridge->headers);
    return 0;
}

static int relay(struct bridge *bridge, struct call *call, struct error *err)
{
    const char *type = call_header(call, "Content-Type");
    cleanup(json_done) json_t *reply = NULL;
    if (!type)
        return 0;
    if (!text_after(type, "text/event-stream")) {
        if (call_read_json(call, &reply, err) < 0)
            return error_code(err);
        say(bridge, reply);
        return 0;
    }
    cleanup(events_done) struct events events = events_of(call);
    int more;
    while ((more = events_next(&events, err)) > 0) {
        if (json_parse(buf_str(&events.data), events.data.len, &reply, err) < 0)
            return error_code(err);
        say(bridge, reply);
        json_done(&reply);
    }
    return more;
}

static int forward(struct bridge *bridge, const json_t *message, struct error *err)
{
    char headers[HEADERS_SIZE] = "";
    cleanup(call_done) struct call *call = NULL;
    if (join(bridge, headers, err) < 0)
        return error_code(err);
    int r = post(bridge, headers, message, &call, err);
    if (r == -ENOENT && *headers) {
        if (join(bridge, headers, err) < 0)
            return error_code(err);
        if (!bridge->names_sandbox && streq(json_text(message, "method"), "tools/call"))
            return error_set(
                err, EIDRM, "the server has lost the session; the next call gets an empty sandbox");
        r = post(bridge, headers, message, &call, err);
    }
    return r < 0 ? r : relay(bridge, call, err);
}

struct errand {
    struct bridge *bridge;
    json_t *message;
};

static void *run_errand(void *context)
{
    cleanup(mem_done) struct errand *errand = context;
    struct error err;
    if (forward(errand->bridge, errand->message, &err) < 0)
        report(errand->bridge, errand->message, &err);
    json_decref(errand->message);
    errand->bridge->calls--;
    return NULL;
}

static int send_off(struct bridge *bridge, json_t *message, struct error *err)
{
    if (bridge->calls >= CALLS_MAX)
        return error_set(err, EAGAIN, "%d calls are running already", CALLS_MAX);
    struct errand *errand = malloc(sizeof(*errand));
    if (!errand)
        return error_memory(err);
    *errand = (struct errand){ bridge, json_incref(message) };
    bridge->calls++;
    if (thread_start_detached(run_errand, errand, err) == 0)
        return 0;
    bridge->calls--;
    json_decref(message);
    free(errand);
    return error_code(err);
}

/* Only tools take long. The rest keeps its order. */
static void take_line(struct bridge *bridge, const char *line, size_t len)
{
    cleanup(json_done) json_t *message = NULL;
    struct error err;
    if (strspn(line, " \t\r") >= len)
        return;
    if (json_parse(line, len, &message, &err) < 0) {
        say_failure(bridge, NULL, RPC_PARSE, err.message);
        return;
    }
    const char *method = json_text(message, "method");
    int r = streq(method, "initialize") ? greet(bridge, message, &err)
            : streq(method, "tools/call") || json_is_array(message)
                ? send_off(bridge, message, &err)
                : forward(bridge, message, &err);
    if (r < 0)
        report(bridge, message, &err);
}

static void await_calls(const struct bridge *bridge)
{
    struct pollfd output = { STDOUT_FILENO }; /* which tells only of a reader that has gone */
    while (bridge->calls > 0 && poll(&output, 1, GLANCE_MS) <= 0)
        continue;
}

int bridge_run(struct bridge *bridge, struct error *err)
{
    cleanup(buf_done) struct buf input = { .limit = MESSAGE_MAX };
    for (;;) {
        char *room = buf_reserve(&input, READ_SIZE);
        if (!room)
            return error_set(err, EFBIG, "a message is over %zu MiB", MESSAGE_MAX / MIB);
        if (fd_wait(STDIN_FILENO, POLLIN, NEVER, err) < 0)
            return error_code(err);
        ssize_t len = read(STDIN_FILENO, room, READ_SIZE);
        if (len < 0)
            return error_sys(err, "read standard input");
        buf_commit(&input, (size_t)len);
        if (len == 0)
            break;
        const char *line = input.data, *end = room + len;
        for (char *newline; (newline = memchr(room, '\n', (size_t)(end - room)));) {
            take_line(bridge, line, (size_t)(newline - line));
            line = room = newline + 1;
        }
        if (line > input.data)
            buf_drop(&input, (size_t)(line - input.data));
    }
    take_line(bridge, buf_str(&input), input.len);
    await_calls(bridge);
    return 0;
}

void bridge_end(struct bridge *bridge)
{
    HOLD(&bridge->lock);
    bridge->ended = true;
    end_session(bridge);
}
