#include "agent/build/devtools.h"

#include "base/text.h"
#include "sandbox/process.h"
#include "sandbox/transfer.h"

#define START_MS 60000
#define MESSAGE_MAX (8 * MIB)
#define LAST_WORDS_MAX 300

/* A headless shell comes first, since it draws no window around the page. Debian's own wrappers
 * need files of /etc that the image `host` lacks. The sandbox is the browser's sandbox. It reads
 * descriptor 3 and writes 4, with a NUL after each message. */
static const char launch[] =
    "for browser in /usr/lib/chromium/chromium-headless-shell chrome-headless-shell"
    " /usr/lib/chromium/chromium chromium chromium-browser google-chrome; do"
    " command -v $browser >/dev/null && exec $browser --headless --no-sandbox --no-zygote"
    " --disable-gpu --disable-dev-shm-usage --disable-crash-reporter --no-first-run"
    " --disable-background-networking --disable-component-update --disable-extensions"
    " --disable-sync --user-data-dir=\"$(mktemp -d)\" --remote-debugging-pipe"
    " 3<&0 4>&1 </dev/null >&2;"
    " done; exit 127";

struct devtools {
    struct turn *turn;
    struct sandbox *sandbox;
    struct process *process;
    struct buf unread;
    size_t searched; /* of `unread`, for the end of a message */
    char last_words[LAST_WORDS_MAX];

    char session[128]; /* the tab's */
    json_int_t calls;
    devtools_listener *hear;
    void *context;
};

void devtools_done(struct devtools **pointer)
{
    cleanup(mem_done) struct devtools *devtools = take_ptr(pointer);
    if (!devtools)
        return;
    process_done(&devtools->process);
    buf_done(&devtools->unread);
}

static int next_event(struct devtools *devtools, int64_t deadline, struct process_event *ret,
                      struct error *err)
{
    /* A page that never stops logging must outlast neither the turn nor the deadline. */
    if (turn_wait(devtools->turn, -1, 0, err) == -ECANCELED)
        return -ECANCELED;
    if (clock_ms() >= deadline)
        return error_set(err, ETIMEDOUT, "there was no answer in time");
    int r;
    while ((r = process_next(devtools->process, 0, ret, err)) == -ETIMEDOUT)
        if (turn_wait(devtools->turn, process_fd(devtools->process), deadline, err) < 0)
            return error_code(err);
    return r;
}

static int read_more(struct devtools *devtools, int64_t deadline, struct error *err)
{
    struct process_event event;
    if (next_event(devtools, deadline, &event, err) < 0)
        return error_code(err);
    if (event.kind == PROCESS_STDOUT)
        buf_add(&devtools->unread, event.data, event.len);
    if (event.kind == PROCESS_STDERR) {
        size_t len = MIN(event.len, LAST_WORDS_MAX - 1);
        text_format(devtools->last_words, LAST_WORDS_MAX, "%.*s", (int)len,
                    event.data + event.len - len);
    }
    if (event.kind != PROCESS_EXIT)
        return buf_check(&devtools->unread, err);
    if (event.exit.how == PROCESS_OUT_OF_MEMORY)
        return error_set(err, ENOMEM, "the browser ran out of memory");
    if (event.exit.code == EXIT_NOT_FOUND && !*devtools->last_words)
        return error_set(err, ENOPKG, "the sandbox has no Chromium");
    return error_set(err, EPIPE, "the browser exited with %d: %s", event.exit.code,
                     devtools->last_words);
}

static int receive(struct devtools *devtools, int64_t deadline, json_t **ret, struct error *err)
{
    struct buf *unread = &devtools->unread;
    while ((devtools->searched += strlen(buf_str(unread) + devtools->searched)) == unread->len)
        if (read_more(devtools, deadline, err) < 0)
            return error_code(err);
    /* A page's text may hold half a surrogate pair, which is no JSON to jansson. */
    cleanup(json_done) json_t *message = NULL;
    if (json_parse(unread->data, devtools->searched, &message, err) < 0) {
        for (char *at = unread->data; (at = strcasestr(at, "\\ud")); at++)
            at[2] = '2';
        if (json_parse(unread->data, devtools->searched, &message, err) < 0)
            return error_wrap(err, "read the browser's message");
    }
    buf_drop(unread, devtools->searched + 1);
    devtools->searched = 0;
    if (*json_text(message, "method"))
        devtools->hear(devtools->context, json_text(message, "method"),
                       json_object_get(message, "params"));
    *ret = take_ptr(&message);
    return 0;
}

int devtools_listen(struct devtools *devtools, int64_t deadline, struct error *err)
{
    cleanup(json_done) json_t *message = NULL;
    return receive(devtools, deadline, &message, err);
}

struct patience {
    struct turn *turn;
    int64_t deadline;
};

static int still_wanted(void *context, struct error *err)
{
    const struct patience *patience = context;
    if (turn_wait(patience->turn, -1, 0, err) == -ECANCELED)
        return -ECANCELED;
    return clock_ms() < patience->deadline ? 0 : error_set(err, ETIMEDOUT, "it does not read");
}

static int send_message(struct devtools *devtools, const json_t *message, int64_t deadline,
                        struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = MESSAGE_MAX };
    cleanup(transfer_done) struct transfer *input = NULL;
    struct patience patience = { devtools->turn, deadline };
    json_write(&text, message, 0);
    if (buf_check(&text, err) < 0)
        return error_code(err);
    int r = transfer_to_stdin(devtools->sandbox, process_record(devtools->process)->id, false,
                              &input, err);
    if (r == 0) {
        transfer_only_while(input, still_wanted, &patience);
        r = transfer_write(input, text.data, text.len + 1, err);
    }
    if (r == 0)
        r = transfer_finish(input, err);
    return r == -EPIPE || r == -ESRCH ? 0 : r; /* it has ended, and its output will say how */
}

int devtools_call(struct devtools *devtools, const char *method, json_t *params, int64_t deadline,
                  json_t **ret, struct error *err)
{
    json_int_t id = ++devtools->calls;
    cleanup(json_done) json_t *call =
        json_pack("{s:I, s:s, s:o, s:s*}", "id", id, "method", method, "params", params,
                  "sessionId", *devtools->session ? devtools->session : NULL);
    if (send_message(devtools, call, deadline, err) < 0)
        return error_code(err);
    for (;;) {
        cleanup(json_done) json_t *message = NULL;
        if (receive(devtools, deadline, &message, err) < 0)
            return error_code(err);
        if (json_int(message, "id") != id)
            continue;
        json_t *result = json_object_get(message, "result");
        if (!result)
            return error_set(err, EPROTO, "%s: %.200s", method,
                             json_text(json_object_get(message, "error"), "message"));
        if (ret)
            *ret = json_incref(result);
        return 0;
    }
}

static int open_tab(struct devtools *devtools, struct error *err)
{
    static const char *const enablers[] = { "Runtime.enable", "Log.enable", "Network.enable",
                                            "Page.enable", "Inspector.enable" };
    int64_t deadline = clock_ms() + START_MS;
    cleanup(json_done) json_t *tab = NULL, *session = NULL;
    if (devtools_call(devtools, "Target.createTarget", json_pack("{s:s}", "url", "about:blank"),
                      deadline, &tab, err) < 0 ||
        devtools_call(devtools, "Target.attachToTarget",
                      json_pack("{s:s, s:b}", "targetId", json_text(tab, "targetId"), "flatten", 1),
                      deadline, &session, err) < 0)
        return error_code(err);
    text_copy(devtools->session, sizeof(devtools->session), json_text(session, "sessionId"));
    for (size_t i = 0; i < ARRAY_LEN(enablers); i++)
        if (devtools_call(devtools, enablers[i], json_object(), deadline, NULL, err) < 0)
            return error_code(err);
    return 0;
}

int devtools_open(struct turn *turn, struct sandbox *sandbox, devtools_listener *hear,
                  void *context, struct devtools **ret, struct error *err)
{
    cleanup(devtools_done) struct devtools *devtools = malloc(sizeof(*devtools));
    if (!devtools)
        return error_memory(err);
    *devtools = (struct devtools){
        turn, sandbox, .unread.limit = MESSAGE_MAX, .hear = hear, .context = context,
    };
    const struct process_spec spec = {
        .argv = (const char *[]){ "sh", "-c", launch, NULL },
        .label = "chromium",
        .keep_stdin = true,
        .kill_on_close = true,
    };
    if (process_start(sandbox, &spec, &devtools->process, err) < 0)
        return error_code(err);
    int r = open_tab(devtools, err);
    if (r == -EPIPE)
        err->code = ENOPKG;
    if (r < 0)
        return r == -ENOPKG ? r : error_wrap(err, "start Chromium");
    *ret = take_ptr(&devtools);
    return 0;
}
