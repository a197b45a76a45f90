/* A terminal over a WebSocket. */
#include "api/handlers/command.h"
#include "api/handlers/output.h"
#include "api/handlers/typed_command.h"
#include "api/route.h"
#include "base/text.h"
#include "http/url.h"
#include "http/websocket.h"

#include <limits.h>

/* The first prompt waits this long for the first input, so that a typed command's output is not
 * mixed with the prompt of a shell that it never uses. It must outlast a slow round trip. */
#define PROMPT_HOLD_MS 500

struct terminal {
    struct call *call;
    struct sandbox *sandbox;
    struct process *process;
    struct websocket *socket;
    struct process_spec spec;
    struct buf shell, session, user;
    struct characters output;
    uint64_t replay_left; /* of the output that comes before `ready` */
    bool ready, has_had_input, ended;
    int64_t hold_until;
};

static void terminal_done(struct terminal *t)
{
    process_done(&t->process);
    websocket_done(&t->socket);
    sandbox_done(&t->sandbox);
    buf_done(&t->shell);
    buf_done(&t->session);
    buf_done(&t->user);
    characters_done(&t->output);
}

static int read_options(struct terminal *t, struct error *err)
{
    struct call *call = t->call;
    const char *query = call->request->query;
    uint64_t columns = 80, rows = 24;
    t->shell.limit = t->session.limit = t->user.limit = HTTP_HEAD_MAX;
    if (websocket_check(call->request, err) < 0 || call_session(call, &t->spec.session, err) < 0 ||
        call_query_count(call, "cols", UINT16_MAX, &columns, err) < 0 ||
        call_query_count(call, "rows", UINT16_MAX, &rows, err) < 0 ||
        call_query_flag(call, "if_running", &call->must_not_wake, err) < 0 ||
        url_query_get(query, "shell", &t->shell, err) < 0 ||
        url_query_get(query, "session", &t->session, err) < 0 ||
        url_query_get(query, "user", &t->user, err) < 0)
        return error_code(err);
    if (columns == 0 || rows == 0)
        return error_set(err, EINVAL, "cols and rows must be at least 1");
    if (!t->spec.session && t->session.len > 0) {
        t->spec.session = t->session.data;
        if (check_id("session", t->spec.session, err) < 0)
            return error_code(err);
    }
    t->spec.terminal = (struct terminal_size){ (uint16_t)columns, (uint16_t)rows };
    t->spec.user = t->user.len ? t->user.data : NULL;
    t->spec.kill_on_close = !t->spec.session;
    return 0;
}

/* With a `script`, job control keeps what it leaves in the background from the final hang-up. */
static int start_shell(struct terminal *t, const char *script, struct error *err)
{
    const char *argv[] = { t->shell.len ? t->shell.data : "bash", script ? "-mc" : NULL, script,
                           NULL };
    struct process_spec spec = t->spec;
    spec.argv = argv;
    process_done(&t->process);
    int r = process_start(t->sandbox, &spec, &t->process, err);
    if (r != -EINVAL || t->shell.len)
        return r;
    argv[0] = "sh"; /* the image has no bash */
    return process_start(t->sandbox, &spec, &t->process, err);
}

static int send_error(struct terminal *t, const char *message, struct error *err)
{
    json_t *text = json_lossy(message, strlen(message));
    return websocket_send_json(t->socket, json_pack("{s:s, s:o}", "type", "error", "message", text),
                               err);
}

static int take_control(struct terminal *t, const struct websocket_message *message,
                        struct error *err)
{
    cleanup(json_done) json_t *value = NULL;
    if (json_parse(message->data, message->len, &value, err) < 0)
        return send_error(t, err->message, err);
    const char *type = json_string_value(json_object_get(value, "type"));
    if (!type || !streq(type, "resize"))
        return 0;
    double columns = json_number_value(json_object_get(value, "cols"));
    double rows = json_number_value(json_object_get(value, "rows"));
    if (columns < 1 || rows < 1 || columns > UINT16_MAX || rows > UINT16_MAX)
        return send_error(t, "cols and rows must be numbers from 1 to 65535", err);
    t->spec.terminal = (struct terminal_size){ (uint16_t)columns, (uint16_t)rows };
    return process_resize(t->process, t->spec.terminal, err);
}

static int take_input(struct terminal *t, const struct websocket_message *message,
                      struct error *err)
{
    bool first = !t->has_had_input && !t->spec.session;
    t->has_had_input = true;
    t->hold_until = 0;
    if (!first || !is_typed_command(message->data, message->len))
        return process_type(t->process, message->data, message->len, err);

    /* Run, not typed: no echo, no line editing, and its exit is the terminal's. */
    cleanup(buf_done) struct buf script = { .limit = 2 * WEBSOCKET_MESSAGE_MAX };
    buf_add(&script, message->data, message->len);
    buf_adds(&script, "exit");
    return buf_check(&script, err) < 0 ? error_code(err) : start_shell(t, script.data, err);
}

static int send_output(struct terminal *t, const char *data, size_t len, struct error *err)
{
    struct iovec whole;
    if (characters_next(&t->output, data, len, &whole, err) < 0)
        return error_code(err);
    /* The JavaScript client takes a frame that is one JSON object for a control message. */
    const char *bytes = whole.iov_base;
    size_t head = whole.iov_len > 1 && bytes[0] == '{';
    if (head && websocket_send(t->socket, bytes, head, err) < 0)
        return error_code(err);
    return whole.iov_len ? websocket_send(t->socket, bytes + head, whole.iov_len - head, err) : 0;
}

static int send_exit(struct terminal *t, const struct process_exit *exit, struct error *err)
{
    t->ended = true;
    t->call->exit_code = exit->code;
    if (send_output(t, NULL, 0, err) < 0)
        return error_code(err);
    json_t *signal = exit->signal ? signal_name(exit->signal) : NULL;
    return websocket_send_json(
        t->socket,
        json_pack("{s:s, s:i, s:o*}", "type", "exit", "code", exit->code, "signal", signal), err);
}

/* These two return 1 if there was something to pass on. */

static int pass_output(struct terminal *t, struct error *err)
{
    if (!t->ready && t->replay_left == 0) {
        t->ready = true;
        return websocket_send_json(t->socket, json_pack("{s:s}", "type", "ready"), err) < 0
                   ? error_code(err)
                   : 1;
    }
    struct process_event event;
    int r = clock_ms() < t->hold_until ? -ETIMEDOUT : process_next(t->process, 0, &event, err);
    if (r < 0)
        return r == -ETIMEDOUT ? 0 : r;
    t->replay_left -= MIN(t->replay_left, event.len + event.dropped[PROCESS_STDOUT]);
    if (event.kind == PROCESS_EXIT)
        r = send_exit(t, &event.exit, err);
    else if (event.kind == PROCESS_STDOUT)
        r = send_output(t, event.data, event.len, err);
    return r < 0 ? r : 1;
}

static int pass_input(struct terminal *t, struct error *err)
{
    struct websocket_message message;
    int r = websocket_receive(t->socket, &message, err);
    if (r <= 0)
        return r;
    return (message.text ? take_control : take_input)(t, &message, err) < 0 ? error_code(err) : 1;
}

static int converse(struct terminal *t, struct error *err)
{
    if (start_shell(t, NULL, err) < 0)
        return error_code(err);
    t->replay_left = MIN(process_record(t->process)->written[PROCESS_STDOUT], TERMINAL_REPLAY_MAX);
    t->hold_until = t->spec.session ? 0 : clock_ms() + PROMPT_HOLD_MS;
    for (;;) {
        int sent = pass_output(t, err);
        if (sent < 0 || t->ended)
            return MIN(sent, 0);
        int received = pass_input(t, err);
        if (received < 0)
            return received;
        bool holding = clock_ms() < t->hold_until;
        if (!holding && t->hold_until) { /* look once more: its output may be read already */
            t->hold_until = 0;
            continue;
        }
        if (sent + received == 0 && websocket_wait(t->socket, holding ? -1 : process_fd(t->process),
                                                   holding ? t->hold_until : NEVER, err) < 0)
            return error_code(err);
    }
}

int handle_terminal(struct call *call, struct error *err)
{
    cleanup(terminal_done) struct terminal t = { .call = call };
    if (read_options(&t, err) < 0 || call_ensure_sandbox(call, &t.sandbox, err) < 0)
        return error_code(err);
    /* A browser that offers subprotocols, as it must to show a key, needs one to be chosen. */
    if (call_header_has(call, "Sec-WebSocket-Protocol", "bearer."))
        http_add_header(call->request, "Sec-WebSocket-Protocol", "bothy");
    if (websocket_accept(call->request, &t.socket, err) < 0)
        return error_code(err);
    if (t.spec.session)
        call_note(call, "%s", t.spec.session);

    int r = converse(&t, err);
    if (r == -ECONNABORTED)
        return 0; /* which is how most terminals end */
    if (r < 0)
        call->failure = "exec_transport_error";
    if (r == 0 || send_error(&t, err->message, err) == 0)
        websocket_close(t.socket, r == 0 ? WEBSOCKET_NORMAL : WEBSOCKET_FAILED);
    return 0;
}
