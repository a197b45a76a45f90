/* app, and its actions. */
#include "cli/app.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/client/connect.h"
#include "cli/commands.h"
#include "cli/output.h"

#include <stdio.h>

#define COMMAND_MAX MIB
#define FOLLOW_MS 250

int set_app_fields(json_t *body, const struct invocation *in, struct error *err)
{
    uint64_t port;
    if (in->values[APP_PORT] && !text_to_u64(in->values[APP_PORT], UINT16_MAX, &port))
        return error_set(err, EINVAL, "--port takes a number from 1 to 65535");
    if (in->values[APP_PORT] && json_object_set_new(body, "port", json_integer((int)port)) < 0)
        return error_memory(err);
    if (set_text(body, "health", in, APP_HEALTH, err) < 0 ||
        set_text(body, "cwd", in, APP_CWD, err) < 0 ||
        set_seconds(body, "start_timeout_s", in, APP_START_TIMEOUT, err) < 0)
        return error_code(err);
    return set_pairs(body, "env", in, APP_ENV, true, err);
}

int print_app_log(const struct endpoint *server, const struct invocation *in, const char *path,
                  json_t **ret, struct error *err)
{
    bool follows = flag_value(in, "--follow"), as_json = flag_value(in, "--json");
    for (long long offset = 0;; sleep_ms(FOLLOW_MS)) {
        char url[REMOTE_URL_MAX];
        cleanup(json_done) json_t *log = NULL;
        text_format(url, sizeof(url), "%s%coffset=%lld", path, strchr(path, '?') ? '&' : '?',
                    offset);
        if (call_json(server, &(struct call_request){ "GET", url }, &log, err) < 0)
            return error_code(err);
        const char *text = json_text(log, "text");
        long long dropped = json_int(log, "dropped");
        offset = json_int(log, "offset");
        if (!as_json && dropped > 0)
            complain("%lld bytes before this are no longer kept", dropped);
        if (!as_json && fd_write_all(STDOUT_FILENO, text, strlen(text), err) < 0)
            return error_code(err);
        if (!follows) {
            *ret = take_ptr(&log);
            return 0;
        }
        if (as_json && *text)
            print_json(log);
        if (fflush(stdout) != 0)
            return error_sys(err, "write");
    }
}

void show_app_errors(const json_t *answer)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "COUNT", "count" }, { "KIND", "kind" },       { "FILE", "file" },
        { "LINE", "line" },   { "MESSAGE", "message" },
    };
    print_table(columns, json_object_get(answer, "errors"));
}

/* Of the sandbox's apps, or if `rest` is given, of something of the second operand's. */
static int path_of(const struct endpoint *server, const struct invocation *in, const char *rest,
                   struct buf *ret, struct error *err)
{
    struct remote sandbox;
    if (remote_find(server, in->operands[0], &sandbox, err) < 0)
        return error_code(err);
    buf_addf(ret, "/v1/sandbox/%s/apps%s", sandbox.id, rest ? "/" : "");
    if (!rest)
        return buf_check(ret, err);
    text_add_percent_encoded(ret, in->operands[1]);
    buf_adds(ret, rest);
    return ret->error || !*in->operands[1] ? error_set(err, EINVAL, "that is not an app's name")
                                           : 0;
}

static int ask_app(const struct endpoint *server, const struct invocation *in,
                   struct call_request request, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf path = { .limit = REMOTE_PATH_SIZE };
    if (path_of(server, in, request.path, &path, err) < 0)
        return error_code(err);
    request.path = path.data;
    if (!streq(request.method, "DELETE"))
        return call_json(server, &request, ret, err);
    *ret = json_pack("{s:b}", "ok", true);
    return call_json(server, &request, NULL, err);
}

/* One word is a line for the shell. Several are a program and its arguments. */
static json_t *command_of(char **words)
{
    if (!words[1])
        return json_string(words[0]);
    cleanup(buf_done) struct buf line = { .limit = COMMAND_MAX };
    for (; *words; words++) {
        buf_adds(&line, line.len ? " '" : "'");
        for (const char *c = *words; *c; c++)
            *c == '\'' ? buf_adds(&line, "'\\''") : buf_addc(&line, *c);
        buf_addc(&line, '\'');
    }
    return line.error ? NULL : json_string(line.data);
}

static int start(const struct endpoint *server, const struct invocation *in, json_t **ret,
                 struct error *err)
{
    cleanup(json_done) json_t *body =
        json_pack("{s:s, s:o, s:b}", "name", in->operands[1], "command",
                  command_of(in->operands + 2), "wait", !flag_value(in, "--no-wait"));
    if (!body)
        return error_set(err, EINVAL, "the name and the command must be UTF-8, and under 1 MiB");
    if (set_app_fields(body, in, err) < 0)
        return error_code(err);
    return ask_app(server, in, (struct call_request){ "POST", NULL, body, .patient = true }, ret,
                   err);
}

static int restart(const struct endpoint *server, const struct invocation *in, json_t **ret,
                   struct error *err)
{
    cleanup(json_done) json_t *body = json_pack("{s:b}", "wait", !flag_value(in, "--no-wait"));
    struct call_request request = { "POST", "/restart", body, .patient = true };
    return ask_app(server, in, request, ret, err);
}

/* Prints its URL, or fails with the reason that it is not up. */
static int bring_up(const struct invocation *in, question *ask)
{
    struct endpoint server;
    struct error err;
    cleanup(json_done) json_t *app = NULL;
    if (connection_find_lasting(&server, &err) < 0 || ask(&server, in, &app, &err) < 0)
        return ask_failed(in, EXIT_FAILURE, &err);
    const char *reason = json_text(app, "reason");
    if (*reason)
        complain("the app is not up (%s): %s", reason,
                 json_text(json_object_get(app, "last_failure"), "message"));
    if (in->values[APP_JSON])
        print_json(app);
    else if (!*reason)
        print_line(json_text(app, "url"));
    return output_finish(*reason ? EXIT_FAILURE : EXIT_SUCCESS);
}

static int start_main(const struct invocation *in)
{
    return bring_up(in, start);
}

static int restart_main(const struct invocation *in)
{
    return bring_up(in, restart);
}

static int list(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    return ask_app(server, in, (struct call_request){ "GET" }, ret, err);
}

static void show_list(const json_t *answer)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "NAME", "name" },         { "STATUS", "status" }, { "REASON", "reason" },
        { "RESTARTS", "restarts" }, { "PORT", "port" },     { "URL", "url" },
    };
    print_table(columns, json_object_get(answer, "apps"));
}

static int ls_main(const struct invocation *in)
{
    return ask_and_show(in, list, show_list);
}

static int get(const struct endpoint *server, const struct invocation *in, json_t **ret,
               struct error *err)
{
    return ask_app(server, in, (struct call_request){ "GET", "" }, ret, err);
}

static void show_status(const json_t *app)
{
    cleanup(json_done) json_t *alone = json_pack("{s:[O]}", "apps", app);
    show_list(alone);
    const json_t *failure = json_object_get(app, "last_failure");
    if (!json_is_object(failure))
        return;
    printf("\nLast failure: ");
    print_line(json_text(failure, "message"));
}

static int status_main(const struct invocation *in)
{
    return ask_and_show(in, get, show_status);
}

static int stop(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    return ask_app(server, in, (struct call_request){ "POST", "/stop" }, ret, err);
}

static int stop_main(const struct invocation *in)
{
    return ask_and_show(in, stop, NULL);
}

static int remove_app(const struct endpoint *server, const struct invocation *in, json_t **ret,
                      struct error *err)
{
    return ask_app(server, in, (struct call_request){ "DELETE", "" }, ret, err);
}

static int rm_main(const struct invocation *in)
{
    return ask_and_show(in, remove_app, NULL);
}

static int logs(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    cleanup(buf_done) struct buf path = { .limit = REMOTE_PATH_SIZE };
    return path_of(server, in, "/logs", &path, err) < 0
               ? error_code(err)
               : print_app_log(server, in, path.data, ret, err);
}

static int logs_main(const struct invocation *in)
{
    return ask_and_show(in, logs, NULL);
}

static int errors(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    const char *method = flag_value(in, "--clear") ? "DELETE" : "GET";
    return ask_app(server, in, (struct call_request){ method, "/errors" }, ret, err);
}

static int errors_main(const struct invocation *in)
{
    return ask_and_show(in, errors, flag_value(in, "--clear") ? NULL : show_app_errors);
}

/* clang-format off */
#define NO_WAIT { "--no-wait", NULL, "return before it is healthy" }
#define ON_AN_APP(action, function)                                                                \
    .name = "app " action, .operands = "SANDBOX NAME", .operands_min = 2, .operands_max = 2,       \
    .details = "Example:\n  bothy app " action " dev web\n", .run = (function)
/* clang-format on */

static const struct command actions[] = {
    {
        .name = "app start",
        .summary = "Make an app, wait until it is healthy, and print its URL",
        .flags = { APP_FLAGS, NO_WAIT },
        .operands = "SANDBOX NAME --port PORT -- COMMAND...",
        .operands_min = 3,
        .operands_max = INT_MAX,
        .details = "A COMMAND of one word is a line for the shell.\n\n"
                   "Examples:\n"
                   "  bothy app start dev web --port 5173 -- npm run dev\n"
                   "  bothy app start dev docs --port 8000 'python3 -m http.server $PORT'\n",
        .run = start_main,
    },
    {
        .name = "app ls",
        .summary = "List a sandbox's apps",
        .flags = { FLAG_FOR_JSON },
        .operands = "SANDBOX",
        .operands_min = 1,
        .operands_max = 1,
        .details = "Example:\n  bothy app ls dev\n",
        .run = ls_main,
    },
    {
        ON_AN_APP("status", status_main),
        .summary = "Say whether an app is up, and why it last failed",
        .flags = { FLAG_FOR_JSON },
    },
    {
        ON_AN_APP("restart", restart_main),
        .summary = "Start an app afresh, wait until it is healthy, and print its URL",
        .flags = { FLAG_FOR_JSON, NO_WAIT },
    },
    {
        ON_AN_APP("stop", stop_main),
        .summary = "End an app until it is restarted",
        .flags = { FLAG_FOR_JSON },
    },
    {
        ON_AN_APP("rm", rm_main),
        .summary = "End an app and forget it",
        .flags = { FLAG_FOR_JSON },
    },
    {
        ON_AN_APP("logs", logs_main),
        .summary = "Print an app's latest output, across its restarts",
        .flags = { FLAG_FOR_JSON, FLAG_FOR_FOLLOW },
    },
    {
        ON_AN_APP("errors", errors_main),
        .summary = "List the errors in an app's output, each once",
        .flags = { FLAG_FOR_JSON, { "--clear", NULL, "forget them instead" } },
    },
};

static int app_main(const struct invocation *in)
{
    return command_dispatch(in, actions, ARRAY_LEN(actions));
}

const struct command command_app = {
    .name = "app",
    .summary = "Keep a server running in a sandbox, behind a preview URL",
    .operands = "start | ls | status | restart | stop | rm | logs | errors ...",
    .operands_min = 1,
    .operands_max = INT_MAX,
    .takes_command = true,
    .details = "'bothy app ACTION --help' describes an action.\n\n"
               "Examples:\n"
               "  bothy app start dev web --port 5173 -- npm run dev\n"
               "  bothy app errors dev web\n",
    .run = app_main,
};
