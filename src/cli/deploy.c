/* deploy, its actions, and rollback. */
#include "base/text.h"
#include "cli/app.h"
#include "cli/commands.h"
#include "cli/output.h"

#include <limits.h>

#define DEPLOYS "/v1/deploys"

enum {
    DEPLOY_CHECKPOINT = APP_FLAGS_END,
    DEPLOY_APP,
    DEPLOY_COMMAND,
    DEPLOY_IDLE,
    DEPLOY_DRAIN,
    DEPLOY_KEEP_HOST
};

static int path_of(const struct invocation *in, const char *rest, struct buf *ret,
                   struct error *err)
{
    buf_adds(ret, DEPLOYS "/");
    text_add_percent_encoded(ret, in->operands[0]);
    buf_adds(ret, rest);
    query_add(ret, "release", flag_value(in, "--release"));
    return ret->error || !*in->operands[0] ? error_set(err, EINVAL, "that is not a deploy's name")
                                           : 0;
}

static int ask_deploy(const struct endpoint *server, const struct invocation *in,
                      struct call_request request, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf path = { .limit = REMOTE_PATH_SIZE };
    if (path_of(in, request.path, &path, err) < 0)
        return error_code(err);
    request.path = path.data;
    return call_json(server, &request, ret, err);
}

int release_result(int result, struct error *err)
{
    if (result == -EINVAL && text_after(err->message, "release "))
        err->code = ENOEXEC;
    return result < 0 ? error_code(err) : 0;
}

static int create(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    cleanup(json_done) json_t *body =
        json_pack("{s:s, s:s, s:o*}", "sandbox", in->operands[0], "name", in->operands[1],
                  "keep_host", in->values[DEPLOY_KEEP_HOST] ? json_true() : NULL);
    if (!body)
        return error_set(err, EINVAL, "names must be UTF-8");
    if (set_app_fields(body, in, err) < 0 ||
        set_text(body, "checkpoint", in, DEPLOY_CHECKPOINT, err) < 0 ||
        set_text(body, "app", in, DEPLOY_APP, err) < 0 ||
        set_text(body, "command", in, DEPLOY_COMMAND, err) < 0 ||
        set_seconds(body, "idle_s", in, DEPLOY_IDLE, err) < 0 ||
        set_seconds(body, "drain_s", in, DEPLOY_DRAIN, err) < 0)
        return error_code(err);
    struct call_request request = { "POST", DEPLOYS, body, .patient = true };
    return release_result(call_json(server, &request, ret, err), err);
}

void show_address(const json_t *deploy)
{
    size_t i;
    const json_t *warning;
    json_array_foreach(json_object_get(deploy, "warnings"), i, warning)
        complain("warning: %s", json_string_value(warning));
    print_line(json_text(deploy, "url"));
}

static int create_main(const struct invocation *in)
{
    return ask_and_show(in, create, show_address);
}

static int list(const struct endpoint *server, maybe_unused const struct invocation *in,
                json_t **ret, struct error *err)
{
    return call_json(server, &(struct call_request){ "GET", DEPLOYS }, ret, err);
}

static void show_list(const json_t *answer)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "NAME", "name" },
        { "STATUS", "status" },
        { "RELEASE", "release" },
        { "URL", "url" },
    };
    print_table(columns, json_object_get(answer, "deploys"));
}

static int ls_main(const struct invocation *in)
{
    return ask_and_show(in, list, show_list);
}

static int get(const struct endpoint *server, const struct invocation *in, json_t **ret,
               struct error *err)
{
    return ask_deploy(server, in, (struct call_request){ "GET", "" }, ret, err);
}

static void show_history(const json_t *deploy)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "RELEASE", "number" },     { "STATUS", "status" },   { "ROLLBACK TO", "rollback_to" },
        { "CREATED", "created_at" }, { "COMMAND", "command" }, { "FAILURE", "message" },
    };
    size_t i;
    json_t *release, *releases = json_object_get(deploy, "releases");
    json_array_foreach(releases, i, release)
        json_object_update_missing(release, json_object_get(release, "failure"));
    print_table(columns, releases);
}

static int history_main(const struct invocation *in)
{
    return ask_and_show(in, get, show_history);
}

static int logs(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    cleanup(buf_done) struct buf path = { .limit = REMOTE_PATH_SIZE };
    return path_of(in, "/logs", &path, err) < 0 ? error_code(err)
                                                : print_app_log(server, in, path.data, ret, err);
}

static int logs_main(const struct invocation *in)
{
    return ask_and_show(in, logs, NULL);
}

static int errors(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    return ask_deploy(server, in, (struct call_request){ "GET", "/errors" }, ret, err);
}

static int errors_main(const struct invocation *in)
{
    return ask_and_show(in, errors, show_app_errors);
}

static int remove_deploy(const struct endpoint *server, const struct invocation *in, json_t **ret,
                         struct error *err)
{
    if (ask_deploy(server, in, (struct call_request){ "DELETE", "" }, NULL, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:[s]}", "deleted", in->operands[0]);
    return *ret ? 0 : error_memory(err);
}

static int rm_main(const struct invocation *in)
{
    return ask_and_show(in, remove_deploy, show_deleted);
}

/* clang-format off */
#define DRAIN { "--drain", "SECONDS", "the longest that the old release's requests may go on" }
#define RELEASE { "--release", "NUMBER", "of this release, and not the live one" }
#define CREATE_FLAGS {                                                                             \
    APP_FLAGS,                                                                                     \
    [DEPLOY_CHECKPOINT] = { "--checkpoint", "CHECKPOINT", "this one, and not the files of now" },  \
    [DEPLOY_APP] = { "--app", "NAME", "which of the sandbox's apps to run" },                      \
    [DEPLOY_COMMAND] = { "--command", "LINE", "run this instead of the app's command" },           \
    [DEPLOY_IDLE] = { "--idle", "SECONDS", "sleep after this long without a request; 0 for never" }, \
    [DEPLOY_DRAIN] = DRAIN,                                                                        \
    [DEPLOY_KEEP_HOST] = { "--keep-host", NULL, "let the app see the public Host header" },        \
}
#define ON_A_DEPLOY(action, function)                                                              \
    .name = "deploy " action, .operands = "NAME", .operands_min = 1, .operands_max = 1,            \
    .details = "Example:\n  bothy deploy " action " shop\n", .run = (function)
/* clang-format on */

static const struct command actions[] = {
    {
        .name = "deploy create",
        .summary = "Serve a sandbox's files and app at a lasting address, and print that",
        .flags = CREATE_FLAGS,
        .operands = "SANDBOX NAME",
        .operands_min = 2,
        .operands_max = 2,
        .details = "Example:\n  bothy deploy dev shop\n",
        .run = create_main,
    },
    {
        .name = "deploy ls",
        .summary = "List the deploys",
        .flags = { FLAG_FOR_JSON },
        .operands = "",
        .details = "Example:\n  bothy deploy ls\n",
        .run = ls_main,
    },
    {
        ON_A_DEPLOY("history", history_main),
        .summary = "List a deploy's releases, newest first",
        .flags = { FLAG_FOR_JSON },
    },
    {
        ON_A_DEPLOY("logs", logs_main),
        .summary = "Print a release's latest output",
        .flags = { FLAG_FOR_JSON, RELEASE, FLAG_FOR_FOLLOW },
    },
    {
        ON_A_DEPLOY("errors", errors_main),
        .summary = "List the errors in a release's output, each once",
        .flags = { FLAG_FOR_JSON, RELEASE },
    },
    {
        ON_A_DEPLOY("rm", rm_main),
        .summary = "Remove a deploy and its releases, and free its name",
        .flags = { FLAG_FOR_JSON },
    },
};

static int deploy_main(const struct invocation *in)
{
    return in->operand_count ? command_dispatch_or_first(in, actions, ARRAY_LEN(actions))
                             : ls_main(in);
}

const struct command command_deploy = {
    .name = "deploy",
    .summary = "Serve a sandbox's app at a lasting address; list and remove deploys",
    .flags = CREATE_FLAGS,
    .operands = "[create] SANDBOX NAME | [ls] | history | logs | errors | rm ...",
    .operands_max = INT_MAX,
    .takes_command = true,
    .details =
        "A checkpoint of the sandbox runs in a sandbox of its own, and gets the traffic once\n"
        "it is healthy. 'bothy deploy ACTION --help' describes an action.\n\n"
        "Examples:\n"
        "  bothy deploy dev shop\n"
        "  bothy deploy dev shop --command 'npm start' --port 3000 --health /\n"
        "  bothy deploy history shop\n",
    .run = deploy_main,
};

enum {
    ROLLBACK_RELEASE,
    ROLLBACK_DRAIN,
    ROLLBACK_JSON
};

static int roll_back(const struct endpoint *server, const struct invocation *in, json_t **ret,
                     struct error *err)
{
    uint64_t number = 0;
    const char *to = in->values[ROLLBACK_RELEASE];
    if (to && (!text_to_u64(to, INT32_MAX, &number) || number == 0))
        return error_set(err, EINVAL, "--release takes a number from `bothy deploy history`");
    cleanup(json_done) json_t *body = json_pack("{s:i}", "release", (int)number);
    if (set_seconds(body, "drain_s", in, ROLLBACK_DRAIN, err) < 0)
        return error_code(err);
    struct call_request request = { "POST", "/rollback", body, .patient = true };
    return release_result(ask_deploy(server, in, request, ret, err), err);
}

static int rollback_main(const struct invocation *in)
{
    return ask_and_show(in, roll_back, show_address);
}

const struct command command_rollback = {
    .name = "rollback",
    .summary = "Serve a deploy's earlier release again",
    .flags = {
        [ROLLBACK_RELEASE] = { "--release", "NUMBER", "this one, not the one before", .former = "--to" },
        [ROLLBACK_DRAIN] = DRAIN,
        [ROLLBACK_JSON] = FLAG_FOR_JSON,
    },
    .operands = "NAME",
    .operands_min = 1,
    .operands_max = 1,
    .details = "Examples:\n"
               "  bothy rollback shop\n"
               "  bothy rollback shop --release 3\n",
    .run = rollback_main,
};
