/* Waits for a process to exit, to open a port, or to print a line. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include "api/fields.h"
#include "api/handlers/command.h"
#include "api/route.h"

#include <pcre2.h>

#define PROBE_FIRST_MS 5
#define PROBE_SLOWEST_MS 200
#define LOG_LINE_MAX (64 * KIB) /* a longer line is searched in pieces */
#define MATCH_STEPS_MAX 1000000 /* from each place in a line, so a search can still take hours */
#define STEPS_PER_LOOK 256
#define LOOK_MS 100 /* between looks at whether the client is there */
#define MATCH_HEAP_KIB 8192

struct wait {
    struct call *call;
    struct sandbox *sandbox;
    struct process *process;
    int64_t deadline;

    uint64_t port;
    const char *path;

    pcre2_code *pattern;
    pcre2_match_data *match;
    pcre2_match_context *bounds;
    unsigned steps;
    int64_t look_at;
    struct error given_up;             /* why a search was cut short */
    struct buf lines[PROCESS_STREAMS]; /* the unfinished one of each */

    json_t *found; /* joins the reply */
};

static void wait_done(struct wait *wait)
{
    process_done(&wait->process);
    sandbox_done(&wait->sandbox);
    pcre2_code_free(wait->pattern);
    pcre2_match_data_free(wait->match);
    pcre2_match_context_free(wait->bounds);
    for (int i = 0; i < PROCESS_STREAMS; i++)
        buf_done(&wait->lines[i]);
    json_decref(wait->found);
}

static int check_wanted(struct wait *wait, struct error *err)
{
    int64_t now = clock_ms();
    if (now >= wait->deadline)
        return error_set(err, ETIMEDOUT, "timed out");
    if (now < wait->look_at)
        return 0;
    wait->look_at = now + LOOK_MS;
    int r = http_wait(wait->call->request, -1, 0, err);
    return r == -ETIMEDOUT ? 0 : r;
}

static int on_step(maybe_unused pcre2_callout_block *step, void *context)
{
    struct wait *wait = context;
    bool gives_up = ++wait->steps % STEPS_PER_LOOK == 0 && check_wanted(wait, &wait->given_up) < 0;
    return gives_up ? PCRE2_ERROR_CALLOUT : 0;
}

static int compile(struct wait *wait, const char *text, bool regex, struct error *err)
{
    int why;
    PCRE2_SIZE at;
    uint32_t options =
        PCRE2_AUTO_CALLOUT | (regex ? PCRE2_UTF | PCRE2_MATCH_INVALID_UTF : PCRE2_LITERAL);
    wait->pattern =
        pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, options, &why, &at, NULL);
    if (!wait->pattern) {
        PCRE2_UCHAR message[256];
        pcre2_get_error_message(why, message, sizeof(message));
        return error_set(err, EINVAL, "regex: %s at offset %zu", (char *)message, at);
    }
    wait->match = pcre2_match_data_create(1, NULL);
    wait->bounds = pcre2_match_context_create(NULL);
    if (!wait->match || !wait->bounds)
        return error_memory(err);
    pcre2_set_match_limit(wait->bounds, MATCH_STEPS_MAX);
    pcre2_set_heap_limit(wait->bounds, MATCH_HEAP_KIB);
    pcre2_set_callout(wait->bounds, on_step, wait);
    return 0;
}

static bool is_request_path(const char *path)
{
    for (const char *c = path; *c; c++)
        if (*c <= ' ' || *c > '~')
            return false;
    return *path == '/';
}

static int read_condition(struct wait *wait, const json_t *body, struct error *err)
{
    const char *log = NULL, *regex = NULL;
    uint64_t timeout_ms = 0;
    if (field_count(body, "timeout_ms", TIMEOUT_MS_MAX, &timeout_ms, err) < 0 ||
        field_count(body, "port", UINT16_MAX, &wait->port, err) < 0 ||
        field_text(body, "path", &wait->path, err) < 0 || field_text(body, "log", &log, err) < 0 ||
        field_text(body, "regex", &regex, err) < 0)
        return error_code(err);
    if (json_is_number(json_object_get(body, "port")) && wait->port == 0)
        return error_set(err, EINVAL, "port must be from 1 to 65535");
    if ((wait->port != 0) + (log != NULL) + (regex != NULL) > 1)
        return error_set(err, EINVAL, "give one of port, log and regex, or none for its exit");
    if (wait->path && (!wait->port || !is_request_path(wait->path)))
        return error_set(err, EINVAL, "path needs a port, and must be a URL's path, such as \"/\"");
    wait->deadline = timeout_ms ? clock_ms() + (int64_t)timeout_ms : NEVER;
    return log || regex ? compile(wait, log ? log : regex, regex, err) : 0;
}

static int search(struct wait *wait, const char *line, size_t len, struct error *err)
{
    if (wait->found)
        return 0;
    if (check_wanted(wait, err) < 0)
        return error_code(err);
    len -= len > 0 && line[len - 1] == '\r';
    int r = pcre2_match(wait->pattern, (PCRE2_SPTR)line, len, 0, 0, wait->match, wait->bounds);
    if (r == PCRE2_ERROR_CALLOUT)
        return error_set(err, wait->given_up.code, "%s", wait->given_up.message);
    if (r < 0)
        return r == PCRE2_ERROR_NOMATCH ? 0 : error_set(err, EINVAL, "regex takes too many steps");
    const PCRE2_SIZE *span = pcre2_get_ovector_pointer(wait->match);
    wait->found = json_pack("{s:o, s:o}", "line", json_lossy(line, len), "match",
                            json_lossy(line + span[0], span[1] - MIN(span[0], span[1])));
    return wait->found ? 0 : error_memory(err);
}

static int search_output(struct wait *wait, const struct process_event *event, struct error *err)
{
    struct buf *pending = &wait->lines[event->kind];
    buf_add(pending, event->data, event->len);
    if (buf_check(pending, err) < 0)
        return error_code(err);
    const char *line = pending->data, *end = line + pending->len;
    for (const char *eol; (eol = memchr(line, '\n', (size_t)(end - line))); line = eol + 1)
        if (search(wait, line, (size_t)(eol - line), err) < 0)
            return error_code(err);
    /* A prompt has no end of line, and must be found too. */
    if (line < end && search(wait, line, (size_t)(end - line), err) < 0)
        return error_code(err);
    buf_drop(pending, (size_t)(line - pending->data));
    buf_drop(pending, pending->len - MIN(pending->len, LOG_LINE_MAX));
    return 0;
}

static int next_event(struct wait *wait, int64_t deadline, struct process_event *ret,
                      struct error *err)
{
    int64_t past = clock_ms() < deadline ? 0 : deadline; /* output may never pause */
    int r;
    while ((r = process_next(wait->process, past, ret, err)) == -ETIMEDOUT && !past)
        if (http_wait(wait->call->request, process_fd(wait->process), deadline, err) < 0)
            return error_code(err);
    return r;
}

static int exited_first(const struct process_event *event, struct error *err)
{
    return error_set(err, ECHILD, "the process exited with code %d first", event->exit.code);
}

static int for_line(struct wait *wait, struct error *err)
{
    while (!wait->found) {
        struct process_event event;
        if (next_event(wait, wait->deadline, &event, err) < 0)
            return error_code(err);
        if (event.kind == PROCESS_EXIT)
            return exited_first(&event, err);
        if (event.kind != PROCESS_DROPPED && search_output(wait, &event, err) < 0)
            return error_code(err);
    }
    return 0;
}

static int for_port(struct wait *wait, struct error *err)
{
    for (int pause_ms = PROBE_FIRST_MS;; pause_ms = MIN(pause_ms * 2, PROBE_SLOWEST_MS)) {
        int r = sandbox_port_ready(wait->sandbox, (uint16_t)wait->port, wait->path, err);
        if (r != 0)
            return MIN(r, 0);
        struct process_event event;
        r = next_event(wait, MIN(clock_ms() + pause_ms, wait->deadline), &event, err);
        if (r == 0)
            return exited_first(&event, err);
        if (r != -ETIMEDOUT || clock_ms() >= wait->deadline)
            return r;
    }
}

int handle_process_wait(struct call *call, struct error *err)
{
    size_t line_limit = LOG_LINE_MAX + PROCESS_CHUNK_MAX;
    cleanup(json_done) json_t *body = NULL;
    cleanup(wait_done) struct wait wait = {
        .call = call,
        .lines = { { .limit = line_limit }, { .limit = line_limit } },
    };
    if (call_read_object(call, &body, err) < 0 || read_condition(&wait, body, err) < 0 ||
        call_find_sandbox(call, &wait.sandbox, err) < 0)
        return error_code(err);
    struct process_watch watch = { .follow = true, .quiet = !wait.pattern };
    if (process_watch(wait.sandbox, call_param(call, "process"), &watch, &wait.process, err) < 0)
        return error_code(err);

    struct process_event exit;
    int r = wait.pattern ? for_line(&wait, err)
            : wait.port  ? for_port(&wait, err)
                         : next_event(&wait, wait.deadline, &exit, err);
    if (r < 0)
        return r == -ETIMEDOUT ? error_set(err, ETIMEDOUT, "that did not happen within timeout_ms")
                               : r;
    json_t *reply = describe_process(process_record(wait.process));
    if (wait.found)
        json_object_update(reply, wait.found);
    http_respond_json(call->request, 200, reply);
    return 0;
}
