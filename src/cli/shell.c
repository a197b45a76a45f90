#include "base/io.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/client/websocket.h"
#include "cli/commands.h"
#include "cli/foreground.h"
#include "cli/output.h"
#include "cli/raw_mode.h"

#include <sys/ioctl.h>
#include <sys/signalfd.h>

/* Small enough to fit a socket that polls as writable, so that input never holds up output. */
#define KEYS_SIZE (4 * KIB)

enum {
    FLAG_SESSION,
    FLAG_USER,
    FLAG_SHELL,
    FLAG_JSON
};

struct shell {
    struct call *call;
    struct websocket *socket;
    int signals;
    bool ready, ended, detached;
    bool mid_line, after_tilde;
    struct ending ending;
};

static void shell_done(struct shell *s)
{
    websocket_done(&s->socket);
    call_done(&s->call);
    fd_done(&s->signals);
}

static struct winsize window_size(void)
{
    struct winsize size;
    bool known = ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col && size.ws_row;
    return known ? size : (struct winsize){ .ws_col = 80, .ws_row = 24 };
}

static int take_message(void *context, bool is_text, const char *data, size_t len,
                        struct error *err)
{
    struct shell *s = context;
    if (!is_text)
        return fd_write_all(STDOUT_FILENO, data, len, err);
    cleanup(json_done) json_t *message = NULL;
    if (json_parse(data, len, &message, err) < 0)
        return error_set(err, EPROTO, "the server's message: %s", err->message);
    const char *type = json_text(message, "type");
    if (streq(type, "error"))
        return error_set(err, EREMOTEIO, "%s", json_text(message, "message"));
    s->ready = s->ready || streq(type, "ready");
    if (!streq(type, "exit"))
        return 0;
    json_int_t code;
    if (json_unpack(message, "{s:I}", "code", &code) < 0 || code < 0 || code > UINT8_MAX)
        return error_set(err, EPROTO, "the server's exit message has no valid code");
    s->ending.exit_code = (int)code;
    text_copy(s->ending.signal, sizeof(s->ending.signal), json_text(message, "signal"));
    s->ended = true;
    return 0;
}

/* As in ssh: at the start of a line "~." leaves, and "~~" is one tilde. Returns the new length. */
static size_t apply_escapes(struct shell *s, const char *keys, size_t count, char *ret)
{
    size_t len = 0;
    for (size_t i = 0; i < count; i++) {
        bool escaped = s->after_tilde;
        s->after_tilde = !s->mid_line && keys[i] == '~';
        s->mid_line = keys[i] != '\r' && keys[i] != '\n';
        if (escaped && keys[i] == '.') {
            s->detached = true;
            break;
        }
        if (escaped && keys[i] != '~')
            ret[len++] = '~';
        if (!s->after_tilde)
            ret[len++] = keys[i];
    }
    return len;
}

static int pass_keys(struct shell *s, struct error *err)
{
    char keys[KEYS_SIZE], sent[KEYS_SIZE + 1];
    ssize_t n = read(STDIN_FILENO, keys, sizeof(keys));
    if (n < 0 && (errno == EINTR || errno == EAGAIN))
        return 0;
    if (n <= 0)
        return error_set(err, EIO, "the terminal has hung up");
    size_t len = apply_escapes(s, keys, (size_t)n, sent);
    return len ? websocket_send(s->socket, false, sent, len, err) : 0;
}

/* After SIGCONT too, since the window may have changed meanwhile. */
static int pass_size(struct shell *s, struct error *err)
{
    struct signalfd_siginfo info;
    if (read(s->signals, &info, sizeof(info)) < 0)
        return error_sys(err, "read a signal");
    if (info.ssi_signo == SIGCONT && raw_mode_enter(err) < 0)
        return error_code(err);
    struct winsize size = window_size();
    char text[64];
    text_format(text, sizeof(text), "{\"type\":\"resize\",\"cols\":%u,\"rows\":%u}", size.ws_col,
                size.ws_row);
    return websocket_send(s->socket, true, text, strlen(text), err);
}

static int step(struct shell *s, struct error *err)
{
    if (call_has_unread(s->call))
        return websocket_receive(s->socket, err);
    struct pollfd room = { call_fd(s->call), POLLOUT };
    bool has_room = poll(&room, 1, 0) > 0, may_send = s->ready && has_room;
    struct pollfd fds[] = {
        { room.fd, has_room ? POLLIN : POLLIN | POLLOUT },
        { may_send ? s->signals : -1, POLLIN },
        { may_send ? STDIN_FILENO : -1, POLLIN },
    };
    if (poll(fds, ARRAY_LEN(fds), -1) < 0)
        return errno == EINTR ? 0 : error_sys(err, "poll");
    if (((fds[0].revents & ~POLLOUT) && websocket_receive(s->socket, err) < 0) ||
        (fds[1].revents && pass_size(s, err) < 0))
        return error_code(err);
    return fds[2].revents ? pass_keys(s, err) : 0;
}

static int open_terminal(struct shell *s, const struct invocation *in, struct error *err)
{
    sigset_t changes;
    sigemptyset(&changes);
    sigaddset(&changes, SIGWINCH);
    sigaddset(&changes, SIGCONT);
    sigprocmask(SIG_BLOCK, &changes, NULL);
    if ((s->signals = signalfd(-1, &changes, SFD_CLOEXEC)) < 0)
        return error_sys(err, "signalfd");

    struct winsize size = window_size();
    cleanup(buf_done) struct buf url = { .limit = REMOTE_URL_MAX };
    buf_addf(&url, "/pty?cols=%u&rows=%u", size.ws_col, size.ws_row);
    query_add(&url, "user", in->values[FLAG_USER]);
    query_add(&url, "shell", in->values[FLAG_SHELL]);
    struct call_request request = { "GET", url.data, .session = in->values[FLAG_SESSION],
                                    .upgrades = true, .patient = true };
    struct endpoint server;
    struct remote sandbox;
    if (buf_check(&url, err) < 0 || ask_for_sandbox(in, &server, &sandbox, err) < 0 ||
        remote_open(&sandbox, request, &s->call, err) < 0 || call_response(s->call, err) < 0)
        return error_code(err);
    return websocket_open(s->call, take_message, s, &s->socket, err);
}

static int shell_main(const struct invocation *in)
{
    if (!isatty(STDIN_FILENO))
        return usage_error(in->command, "shell needs a terminal; a script can use `bothy exec`");
    struct error err;
    cleanup(shell_done) struct shell s = { .signals = -1 };
    if (open_terminal(&s, in, &err) < 0)
        return ask_failed(in, EXIT_RUN_FAILED, &err);
    int r = raw_mode_enter(&err);
    while (r == 0 && !s.ended && !s.detached)
        r = step(&s, &err);
    raw_mode_leave();
    if (!s.ended && !s.detached)
        return command_failed(EXIT_RUN_FAILED, err.message);
    cleanup(json_done) json_t *result =
        s.ended ? ending_json(&s.ending) : json_pack("{s:n}", "exit_code");
    if (in->values[FLAG_JSON])
        print_json(result);
    return output_finish(s.ending.exit_code);
}

const struct command command_shell = {
    .name = "shell",
    .summary = "Open a terminal in a sandbox",
    .flags = {
        [FLAG_SESSION] = { "--session", "ID", "a terminal that lasts, and that others may join" },
        [FLAG_USER] = { "--user", "USER", "whose shell it is" },
        [FLAG_SHELL] = { "--shell", "PROGRAM", "what to run (bash, or else sh)" },
        [FLAG_JSON] = { "--json", NULL, "print how it ended, or the error, as JSON" },
    },
    .operands = "SANDBOX",
    .operands_min = 1,
    .operands_max = 1,
    .details = "The exit status is the shell's, or 125 if bothy failed. To leave without ending a\n"
               "session's shell, type ~. at the start of a line.\n\n"
               "Examples:\n"
               "  bothy shell dev\n"
               "  bothy shell dev --session main\n",
    .run = shell_main,
};
