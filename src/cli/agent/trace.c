#include "cli/agent/trace.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/agent/trace_print.h"
#include "cli/client/events.h"
#include "cli/command.h"
#include "cli/output.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#define URL_MAX (4 * KIB)
#define OUTAGE_MAX_MS 60000
#define RETRY_MS 250

struct follower {
    const struct following *asked;
    struct printer printer;
    int64_t after;
    int64_t lost_at; /* 0 while the server answers */
    bool has_stopped;
    json_t *outcome;
};

static void follower_done(struct follower *f)
{
    printer_end_line(&f->printer);
    json_done(&f->outcome);
}

static volatile sig_atomic_t interrupted, stream_fd = -1;

/* Cutting the stream ends whatever read of it is under way. */
static void on_interrupt(maybe_unused int number)
{
    int saved = errno;
    interrupted = true;
    if (stream_fd >= 0)
        shutdown(stream_fd, SHUT_RDWR);
    errno = saved;
}

static struct buf url_of(const char *agent, const char *route)
{
    struct buf url = { .limit = URL_MAX };
    buf_adds(&url, "/v1/agents/");
    text_add_percent_encoded(&url, agent);
    buf_adds(&url, route);
    return url;
}

static int post(const struct follower *f, const struct buf *url, const json_t *body,
                struct error *err)
{
    if (buf_check(url, err) < 0)
        return error_code(err);
    return call_json(f->asked->server, &(struct call_request){ "POST", url->data, body }, NULL,
                     err);
}

/* An event from the past may have had its answer. If the server cannot say, it has not. */
static bool is_answered(const struct follower *f, const char *agent, const char *call)
{
    cleanup(buf_done) struct buf url = url_of(agent, "");
    cleanup(json_done) json_t *description = NULL;
    struct error unused;
    struct call_request request = { "GET", buf_str(&url) };
    if (call_json(f->asked->server, &request, &description, &unused) < 0)
        return false;
    const json_t *pending = json_object_get(description, "pending");
    for (size_t i = 0; i < json_array_size(pending); i++)
        if (streq(json_text(json_array_get(pending, i), "call"), call))
            return false;
    return true;
}

/* All of the arguments are shown: nobody should allow what they have seen a part of. */
static int ask_approval(const struct follower *f, const char *agent, const json_t *data,
                        struct error *err)
{
    const char *call = json_text(data, "call");
    if (is_answered(f, agent, call)) {
        complain("%s needed approval", json_text(data, "tool"));
        return 0;
    }
    complain("%s needs approval, with:", json_text(data, "tool"));
    json_dumpf(json_object_get(data, "arguments"), stderr, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    fputc('\n', stderr);
    char answer[64];
    bool asks = f->asked->attends && isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
    if (asks)
        fputs("Allow it? [y/N] ", stderr);
    if (!asks || !fgets(answer, sizeof(answer), stdin)) {
        complain("to answer: bothy agent approve|deny %s %s", agent, call);
        return 0;
    }
    cleanup(buf_done) struct buf url = url_of(agent, "/approvals/");
    text_add_percent_encoded(&url, call);
    cleanup(json_done) json_t *body =
        json_pack("{s:b}", "allow", !strcasecmp(answer, "y\n") || !strcasecmp(answer, "yes\n"));
    int result = post(f, &url, body, err);
    return result == -ENOENT ? 0 : result; /* somebody else has answered */
}

static int take_event(struct follower *f, const char *type, json_t *data, struct error *err)
{
    const struct following *asked = f->asked;
    if (streq(type, "turn_ended")) {
        json_done(&f->outcome);
        f->outcome = json_incref(data);
    }
    if (asked->as_json) {
        cleanup(json_done) json_t *line = json_pack(
            "{s:I, s:s, s:O}", "number", (json_int_t)f->after, "type", type, "data", data);
        print_json(line);
        return fflush(stdout) == 0 ? 0 : error_sys(err, "write the output");
    }
    if (!streq(type, "text"))
        printer_end_line(&f->printer);
    const json_t *copy = streq(type, "child") ? json_object_get(data, "event") : NULL;
    if (streq(json_text(copy, "type"), "approval_asked"))
        return ask_approval(f, json_text(data, "agent"), json_object_get(copy, "data"), err);
    if (streq(type, "approval_asked"))
        return ask_approval(f, asked->agent, data, err);
    /* Whoever follows one turn has typed its message, and tells its end. */
    if (asked->quiet || (asked->turn && (streq(type, "message") || streq(type, "turn_ended"))))
        return 0;
    if (!asked->tell || !asked->tell(asked->context, type, data))
        printer_tell(&f->printer, type, data);
    return 0;
}

static int read_stream(struct follower *f, struct call *call, struct error *err)
{
    if (call_response(call, err) < 0)
        return error_code(err);
    f->lost_at = 0;
    cleanup(events_done) struct events events = events_of(call);
    int more;
    while ((more = events_next(&events, err)) > 0) {
        cleanup(json_done) json_t *data = NULL;
        if (json_parse(events.data.data, events.data.len, &data, err) < 0)
            return error_set(err, EPROTO, "the server sent an event that is %s", err->message);
        f->after = events.number;
        if (take_event(f, events.name, data, err) < 0)
            return error_code(err);
    }
    return more;
}

static int connect_and_read(struct follower *f, struct error *err)
{
    const struct following *asked = f->asked;
    if (interrupted && !f->has_stopped) {
        cleanup(buf_done) struct buf stop = url_of(asked->agent, "/stop");
        printer_end_line(&f->printer);
        complain("stopping");
        if (post(f, &stop, NULL, err) < 0)
            return error_code(err);
        f->has_stopped = true;
    }
    cleanup(buf_done) struct buf url = url_of(asked->agent, "/events");
    buf_addf(&url, "?after=%jd%s", (intmax_t)f->after, asked->endless ? "&follow=true" : "");
    if (asked->turn)
        buf_addf(&url, "&turn=%jd", (intmax_t)asked->turn);
    cleanup(call_done) struct call *call = NULL;
    struct call_request request = { "GET", url.data, .accept = "text/event-stream" };
    if (buf_check(&url, err) < 0 || call_open(asked->server, &request, &call, err) < 0)
        return error_code(err);
    stream_fd = call_fd(call);
    int result = interrupted && !f->has_stopped ? error_set(err, ECONNRESET, "interrupted")
                                                : read_stream(f, call, err);
    stream_fd = -1;
    return result;
}

/* A proxy answers 502 or 503 while the server behind it restarts. */
static bool is_outage(int result)
{
    return result == -ECONNRESET || result == -ENOTCONN || result == -ETIMEDOUT ||
           result == -EAGAIN || result == -EREMOTEIO;
}

static int follow(struct follower *f, struct error *err)
{
    for (;;) {
        bool was_interrupted = interrupted;
        int result = connect_and_read(f, err);
        if (result == 0 || (f->asked->turn && f->outcome))
            return 0;
        if (interrupted && !was_interrupted)
            continue;
        if (!is_outage(result) || (f->lost_at && clock_ms() - f->lost_at > OUTAGE_MAX_MS))
            return result;
        if (!f->lost_at) {
            printer_end_line(&f->printer);
            complain("lost the server; trying again for %d s", OUTAGE_MAX_MS / 1000);
            f->lost_at = clock_ms();
        }
        sleep_ms(RETRY_MS);
    }
}

int trace_follow(const struct following *following, json_t **ret, struct error *err)
{
    cleanup(follower_done) struct follower f = {
        following,
        .printer.streams = !following->omits_answer,
        .after = following->after,
    };
    /* A second Ctrl-C ends the program. */
    struct sigaction before, once = { .sa_handler = on_interrupt, .sa_flags = SA_RESETHAND };
    sigaction(SIGINT, following->attends ? &once : NULL, &before);
    int result = follow(&f, err);
    sigaction(SIGINT, &before, NULL);
    if (result < 0)
        return result;
    if (following->turn && !f.outcome)
        return error_set(err, ECANCELED, "the agent was cleared or deleted before the turn ended");
    *ret = take_ptr(&f.outcome);
    return 0;
}

void trace_aim(struct following *following, const json_t *answer)
{
    following->agent = json_text(answer, json_object_get(answer, "agent") ? "agent" : "id");
    following->turn = json_int(answer, "turn");
    following->after = json_int(answer, "after");
}
