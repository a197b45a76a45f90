/* Pages in a real browser: what they throw, log and fail to load, and whether they show anything.
 */
#include "agent/build/devtools.h"
#include "agent/build/internal.h"
#include "base/text.h"

#define PAGE_MS 30000  /* to load, to run its script, and to answer */
#define QUIET_MS 300   /* with no request under way, after which a page has settled */
#define SETTLE_MS 5000 /* some never do */
#define URL_SIZE 2048
#define TEXT_MAX (4 * KIB)
#define FRAMES_MAX 5
#define UNDER_WAY_MAX 10000
#define REQUEST_ID_SIZE 128

static const char shows_something[] =
    "!!(document.body?.innerText.trim() || document.contentType != 'text/html' ||"
    " document.querySelector('img, svg, canvas, video, iframe, input, button, textarea, select') ||"
    " [...document.body?.querySelectorAll('*') ?? []].some((e) => e.shadowRoot || e.offsetHeight))";

struct visit {
    struct findings *findings;
    struct devtools *devtools;
    const char *path;
    json_t *requests; /* under way, by id */
    int64_t busy_ms;  /* when one last ended */
    unsigned complaints;
    bool loaded, crashed;
};

static void visit_done(struct visit *visit)
{
    devtools_done(&visit->devtools);
    json_done(&visit->requests);
}

/* The first line is the message. */
static void complain(struct visit *visit, const char *text)
{
    size_t len = strcspn(text, "\n");
    visit->complaints++;
    findings_error(visit->findings, "browser", text + len + (text[len] == '\n'), "On %s: %.*s",
                   visit->path, (int)MIN(len, ERROR_MESSAGE_MAX), text);
}

static void write_value(const json_t *remote, struct buf *out)
{
    const char *text = json_string_value(json_object_get(remote, "description"))
                           ?: json_string_value(json_object_get(remote, "value"))
                           ?: json_text(remote, "type");
    buf_add(out, text, strnlen(text, out->limit - out->len));
}

static void write_place(const json_t *place, struct buf *out)
{
    if (*json_text(place, "url"))
        buf_addf(out, "\n    at %.300s:%ju", json_text(place, "url"),
                 (uintmax_t)json_int(place, "lineNumber") + 1);
}

static void hear_exception(struct visit *visit, const json_t *details)
{
    cleanup(buf_done) struct buf text = { .limit = TEXT_MAX };
    buf_adds(&text, "uncaught ");
    write_value(json_object_get(details, "exception"), &text);
    if (!strstr(buf_str(&text), "\n    at "))
        write_place(details, &text);
    complain(visit, buf_str(&text));
}

static void hear_console(struct visit *visit, const json_t *params)
{
    if (!streq(json_text(params, "type"), "error") && !streq(json_text(params, "type"), "assert"))
        return;
    cleanup(buf_done) struct buf text = { .limit = TEXT_MAX };
    size_t i;
    const json_t *value;
    buf_addf(&text, "console.%s:", json_text(params, "type"));
    json_array_foreach(json_object_get(params, "args"), i, value) {
        buf_addc(&text, ' ');
        write_value(value, &text);
    }
    const json_t *frames = json_object_get(json_object_get(params, "stackTrace"), "callFrames");
    for (i = 0; i < FRAMES_MAX; i++)
        write_place(json_array_get(frames, i), &text);
    complain(visit, buf_str(&text));
}

/* A page may well expect a refusal such as 401, and no page asked for the icon. */
static void hear_log(struct visit *visit, const json_t *entry)
{
    const char *said = json_text(entry, "text"), *url = json_text(entry, "url");
    bool is_refusal = strstr(said, "a status of 4") && !strstr(said, "a status of 404");
    if (!streq(json_text(entry, "level"), "error") || is_refusal ||
        text_ends_with(url, "/favicon.ico"))
        return;
    char text[TEXT_MAX];
    text_format(text, sizeof(text), "%.300s: %s", url, said);
    complain(visit, text);
}

/* The browser is the sandbox's, so neither the ids nor their number can be trusted. */
static void hear_request(struct visit *visit, const json_t *params, bool begins)
{
    char id[REQUEST_ID_SIZE];
    text_copy(id, sizeof(id), json_text(params, "requestId"));
    if (!begins) {
        json_object_del(visit->requests, id);
    } else if (json_object_size(visit->requests) < UNDER_WAY_MAX) {
        json_object_set_new_nocheck(visit->requests, id, json_true());
    } else {
        char text[64];
        text_format(text, sizeof(text), "more than %d requests are under way", UNDER_WAY_MAX);
        complain(visit, text);
    }
}

static void hear(void *context, const char *event, const json_t *params)
{
    struct visit *visit = context;
    if (streq(event, "Runtime.exceptionThrown")) {
        hear_exception(visit, json_object_get(params, "exceptionDetails"));
    } else if (streq(event, "Runtime.consoleAPICalled")) {
        hear_console(visit, params);
    } else if (streq(event, "Log.entryAdded")) {
        hear_log(visit, json_object_get(params, "entry"));
    } else if (streq(event, "Network.requestWillBeSent")) {
        hear_request(visit, params, true);
    } else if (streq(event, "Network.loadingFinished") || streq(event, "Network.loadingFailed")) {
        hear_request(visit, params, false);
        visit->busy_ms = clock_ms();
    }
    visit->loaded |= streq(event, "Page.loadEventFired");
    visit->crashed |= streq(event, "Inspector.targetCrashed");
}

static int settle(struct visit *visit, struct error *err)
{
    int64_t latest = clock_ms() + SETTLE_MS;
    visit->busy_ms = clock_ms();
    for (;;) {
        bool is_busy = json_object_size(visit->requests) > 0;
        int r = devtools_listen(visit->devtools,
                                is_busy ? latest : MIN(latest, visit->busy_ms + QUIET_MS), err);
        if (r < 0)
            return r == -ETIMEDOUT ? 0 : r;
    }
}

/* Returns whether the code gave true. -EPROTO if the page left for another before it ended. */
static int evaluate(struct visit *visit, const char *code, struct error *err)
{
    cleanup(json_done) json_t *answer = NULL;
    json_t *params =
        json_pack("{s:s, s:b, s:b}", "expression", code, "awaitPromise", true, "userGesture", true);
    int r = devtools_call(visit->devtools, "Runtime.evaluate", params, clock_ms() + PAGE_MS,
                          &answer, err);
    if (r < 0)
        return r;
    const json_t *thrown = json_object_get(answer, "exceptionDetails");
    if (thrown)
        hear_exception(visit, thrown);
    return json_flag(json_object_get(answer, "result"), "value");
}

static int run_script(struct visit *visit, const char *script, struct error *err)
{
    cleanup(json_done) json_t *code =
        json_sprintf("(async () => { %s\n})()\n//# sourceURL=" CHECKS_FILE, script);
    if (!code)
        return error_memory(err);
    int r = evaluate(visit, json_string_value(code), err);
    if (r == -EPROTO)
        complain(visit, "the page was left before its script ended, so the rest did not run\n"
                        "A step that loads another page must be the script's last.");
    return r < 0 && r != -EPROTO ? r : settle(visit, err);
}

/* A page that leaves as it is looked at is judged by the one that takes its place. */
static int look(struct visit *visit, struct error *err)
{
    int shown = evaluate(visit, shows_something, err);
    if (shown == -EPROTO)
        shown = settle(visit, err) ?: evaluate(visit, shows_something, err);
    if (shown == -EPROTO)
        complain(visit, "the page keeps leaving for another");
    else if (shown == 0 && visit->complaints == 0)
        complain(visit, "the page is blank");
    return shown == -EPROTO ? 0 : shown;
}

static int open_page(struct visit *visit, const char *script, struct error *err)
{
    char url[URL_SIZE];
    text_format(url, sizeof(url), "http://localhost:%d%s", BUILD_PORT, visit->path);
    int64_t deadline = clock_ms() + PAGE_MS;
    cleanup(json_done) json_t *answer = NULL;
    json_object_clear(visit->requests);
    if (devtools_call(visit->devtools, "Page.navigate", json_pack("{s:s}", "url", url), deadline,
                      &answer, err) < 0)
        return error_code(err);
    if (*json_text(answer, "errorText")) {
        complain(visit, json_text(answer, "errorText"));
        return 0;
    }
    /* Only a new document has a loader, and is loaded after this answer. */
    for (visit->loaded = !*json_text(answer, "loaderId"); !visit->loaded && !visit->crashed;)
        if (devtools_listen(visit->devtools, deadline, err) < 0)
            return error_code(err);
    if (settle(visit, err) < 0 || (*script && run_script(visit, script, err) < 0))
        return error_code(err);
    return look(visit, err);
}

/* A dialog would stop the page until somebody answered it. */
static int answer_dialogs(struct visit *visit, struct error *err)
{
    json_t *params =
        json_pack("{s:s}", "source",
                  "alert = () => {}; confirm = () => true; prompt = (_, text) => text ?? ''");
    return devtools_call(visit->devtools, "Page.addScriptToEvaluateOnNewDocument", params,
                         clock_ms() + PAGE_MS, NULL, err);
}

int pages_check(struct turn *turn, struct sandbox *sandbox, const json_t *pages,
                struct findings *findings, struct error *err)
{
    cleanup(visit_done) struct visit visit = { findings, .path = "/", .requests = json_object() };
    int r = devtools_open(turn, sandbox, hear, &visit, &visit.devtools, err);
    if (r == -ENOPKG) {
        findings_unchecked(findings, "pages in a browser: %s", err->message);
        return 0;
    }
    if (r < 0 || answer_dialogs(&visit, err) < 0)
        return error_code(err);
    size_t i;
    const json_t *page;
    json_array_foreach(pages, i, page) {
        const char *script = json_text(page, "script");
        visit.path = json_text(page, "path");
        visit.complaints = 0;
        r = open_page(&visit, script, err);
        if (visit.crashed && r != -ECANCELED)
            return error_set(err, EPIPE, "the browser's tab crashed on %s", visit.path);
        if (r == -ETIMEDOUT) {
            complain(&visit, "the page hangs: it does not load, or its script does not end");
            findings_unchecked(findings, "any page after %s", visit.path);
            break;
        }
        if (r < 0)
            return error_wrap(err, "open %s", visit.path);
        if (visit.complaints == 0)
            findings_checked(findings, "%s shows in Chromium%s with no error", visit.path,
                             *script ? " and runs its script" : "");
    }
    return 0;
}
