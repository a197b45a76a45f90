/* build, and its actions. */
#include "base/text.h"
#include "cli/agent/agent.h"
#include "cli/agent/trace.h"
#include "cli/app.h"
#include "cli/client/connect.h"
#include "cli/commands.h"
#include "cli/output.h"

#include <limits.h>

#define BUILDS "/v1/builds"
#define EXIT_FAULT 3

enum {
    BUILD_JSON,
    BUILD_MODEL,
    BUILD_ATTACH,
    BUILD_DEPLOY,
    BUILD_NAME,
    BUILD_STARTER,
    BUILD_FIXES,
    BUILD_WATCH,
    BUILD_NO_BROWSER,
    BUILD_MAX_STEPS,
    BUILD_MAX_TOKENS,
    BUILD_TIMEOUT,
    BUILD_IMAGE,
    BUILD_TYPE,
    BUILD_ENV,
    BUILD_SERVICE,
    BUILD_NETWORK
};

static int ask_build(const struct endpoint *server, const char *build, struct call_request request,
                     json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf path = { .limit = REMOTE_PATH_SIZE };
    buf_adds(&path, BUILDS "/");
    text_add_percent_encoded(&path, build);
    buf_adds(&path, request.path);
    if (path.error || !*build)
        return error_set(err, EINVAL, "that is not a build's name");
    request.path = path.data;
    return call_json(server, &request, ret, err);
}

static int promote(const struct endpoint *server, const char *build, const char *name, json_t **ret,
                   struct error *err)
{
    cleanup(json_done) json_t *body = json_pack("{s:s}", "name", name);
    if (!body)
        return error_set(err, EINVAL, "names must be UTF-8");
    struct call_request request = { "POST", "/deploy", body, .patient = true };
    return release_result(ask_build(server, build, request, ret, err), err);
}

/* ---- A turn. */

static bool tell(maybe_unused void *context, const char *type, const json_t *data)
{
    if (!streq(type, "stage"))
        return false;
    const json_t *error, *result = json_object_get(data, "result");
    size_t i;
    if (*json_text(result, "preview_url"))
        complain("preview: %s", json_text(result, "preview_url"));
    json_array_foreach(json_object_get(result, "errors"), i, error)
        complain("  %s error: %s", json_text(error, "source"), json_text(error, "message"));
    return result;
}

static void tell_each(const char *heading, const json_t *texts)
{
    for (size_t i = 0; i < json_array_size(texts); i++)
        complain("%s: %s", heading, json_string_value(json_array_get(texts, i)) ?: "");
}

/* Follows the turn that `begun` tells of, and returns the exit status. */
static int see_through(const struct endpoint *server, const struct invocation *in,
                       const char *build, const json_t *begun, struct error *err)
{
    bool as_json = in->values[BUILD_JSON];
    struct following following = { server, .quiet = as_json, .attends = true, .tell = tell };
    cleanup(json_done) json_t *outcome = NULL, *deploy = NULL;
    trace_aim(&following, begun);
    following.agent = build;
    if (trace_follow(&following, &outcome, err) < 0)
        return error_code(err);
    const json_t *result = json_object_get(outcome, "result");
    bool good = streq(json_text(outcome, "status"), "completed");
    if (!as_json) {
        tell_each("checked", json_object_get(result, "checked"));
        tell_each("not checked", json_object_get(result, "unchecked"));
        trace_tell_outcome(outcome);
        complain("go on with: bothy build send %s TEXT", build);
    }
    const char *name = in->values[BUILD_DEPLOY];
    if (good && name && promote(server, build, name, &deploy, err) < 0)
        return error_wrap(err, "%s was built, but not deployed", build);
    if (json_object_update_new(outcome,
                               json_pack("{s:s, s:O*}", "build", build, "deploy", deploy)) < 0)
        return error_memory(err);
    if (as_json)
        print_json(outcome);
    else if (deploy)
        show_address(deploy);
    else if (good)
        print_line(json_text(result, "preview_url"));
    return good ? EXIT_SUCCESS : *json_text(result, "fault") ? EXIT_FAULT : EXIT_FAILURE;
}

static int set_bounds(json_t *body, const struct invocation *in, struct error *err)
{
    if (json_object_update_new(body, json_pack("{s:{}, s:{}}", "limits", "sandbox")) < 0)
        return error_memory(err);
    json_t *limits = json_object_get(body, "limits"), *sandbox = json_object_get(body, "sandbox");
    if (set_count(limits, "steps", in, BUILD_MAX_STEPS, err) < 0 ||
        set_count(limits, "tokens", in, BUILD_MAX_TOKENS, err) < 0 ||
        set_seconds(limits, "time_s", in, BUILD_TIMEOUT, err) < 0 ||
        set_text(sandbox, "image", in, BUILD_IMAGE, err) < 0 ||
        set_text(sandbox, "instance_type", in, BUILD_TYPE, err) < 0 ||
        set_pairs(sandbox, "env", in, BUILD_ENV, true, err) < 0 ||
        set_list(sandbox, "services", in->repeated[BUILD_SERVICE], err) < 0)
        return error_code(err);
    return set_network(sandbox, in, BUILD_NETWORK, err);
}

static int create(const struct endpoint *server, const struct invocation *in, struct error *err)
{
    cleanup(json_done) json_t *begun = NULL;
    cleanup(json_done) json_t *body =
        json_pack("{s:s, s:o*}", "description", in->operands[0], "browser",
                  in->values[BUILD_NO_BROWSER] ? json_false() : NULL);
    if (!body)
        return error_set(err, EINVAL, "the description must be UTF-8");
    if (set_text(body, "model", in, BUILD_MODEL, err) < 0 ||
        set_text(body, "name", in, BUILD_NAME, err) < 0 ||
        set_text(body, "starter", in, BUILD_STARTER, err) < 0 ||
        set_count(body, "fixes", in, BUILD_FIXES, err) < 0 ||
        set_seconds(body, "watch_s", in, BUILD_WATCH, err) < 0 || set_bounds(body, in, err) < 0 ||
        set_attachments(body, in->repeated[BUILD_ATTACH], err) < 0 ||
        call_json(server, &(struct call_request){ "POST", BUILDS, body }, &begun, err) < 0)
        return error_code(err);
    return see_through(server, in,
                       json_string_value(json_object_get(begun, "name")) ?: json_text(begun, "id"),
                       begun, err);
}

static int follow_up(const struct endpoint *server, const struct invocation *in, struct error *err)
{
    cleanup(json_done) json_t *begun = NULL;
    cleanup(json_done) json_t *body =
        json_pack("{s:s}", "text", in->operands[1] ?: "Fix any errors.");
    if (!body)
        return error_set(err, EINVAL, "the request must be UTF-8");
    if (set_text(body, "model", in, BUILD_MODEL, err) < 0 ||
        set_attachments(body, in->repeated[BUILD_ATTACH], err) < 0 ||
        ask_build(server, in->operands[0], (struct call_request){ "POST", "/messages", body },
                  &begun, err) < 0)
        return error_code(err);
    return see_through(server, in, in->operands[0], begun, err);
}

static int take_turn(const struct invocation *in, typeof(create) *begin)
{
    struct endpoint server;
    struct error err;
    int status = connection_find_lasting(&server, &err);
    if (status >= 0)
        status = begin(&server, in, &err);
    return status < 0 ? ask_failed(in, EXIT_FAULT, &err) : output_finish(status);
}

static int create_main(const struct invocation *in)
{
    return take_turn(in, create);
}

static int send_main(const struct invocation *in)
{
    return take_turn(in, follow_up);
}

/* ---- The rest. */

static int list(const struct endpoint *server, maybe_unused const struct invocation *in,
                json_t **ret, struct error *err)
{
    return ask_for_list(server, BUILDS, "builds", NULL, ret, err);
}

static void show_list(const json_t *answer)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "ID", "id" },
        { "NAME", "name" },
        { "STATE", "state" },
        { "CREATED", "created_at" },
    };
    print_table(columns, json_object_get(answer, "builds"));
}

static int ls_main(const struct invocation *in)
{
    return ask_and_show(in, list, show_list);
}

static int get(const struct endpoint *server, const struct invocation *in, json_t **ret,
               struct error *err)
{
    return ask_build(server, in->operands[0], (struct call_request){ "GET", "" }, ret, err);
}

static void show_build(const json_t *build)
{
    static const struct column summary[COLUMNS_MAX] = {
        { "STATE", "state" },
        { "HEALTH", "health" },
        { "SANDBOX", "sandbox" },
        { "URL", "preview_url" },
    };
    static const struct column errors[COLUMNS_MAX] = { { "SOURCE", "source" },
                                                       { "ERROR", "message" } };
    cleanup(json_done) json_t *rows = json_pack("[O]", build);
    print_table(summary, rows);
    if (json_array_size(json_object_get(build, "errors")) > 0) {
        print_line("");
        print_table(errors, json_object_get(build, "errors"));
    }
}

static int show_main(const struct invocation *in)
{
    return ask_and_show(in, get, show_build);
}

static int deploy(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    return promote(server, in->operands[0], in->operands[1] ?: in->operands[0], ret, err);
}

static int deploy_main(const struct invocation *in)
{
    return ask_and_show(in, deploy, show_address);
}

/* clang-format off */
#define TURN_FLAGS                                                                                 \
    [BUILD_JSON] = FLAG_FOR_JSON,                                                                  \
    [BUILD_MODEL] = { "--model", "ID", "the model; by default, the server's BOTHY_MODEL" },        \
    [BUILD_ATTACH] = { "--attach", "FILE", "show the model a file, such as a mock-up", true },     \
    [BUILD_DEPLOY] = { "--deploy", "NAME", "once it is healthy, deploy it under this name" }
#define CREATE_FLAGS {                                                                             \
    TURN_FLAGS,                                                                                    \
    [BUILD_NAME] = { "--name", "NAME", "call the build this" },                                    \
    [BUILD_STARTER] = { "--starter", "vite|python", "what to begin with; by default, vite" },      \
    [BUILD_FIXES] = { "--fixes", "N", "the most rounds of fixes in a turn" },                      \
    [BUILD_WATCH] = { "--watch", "SECONDS", "wait this long for visitors' errors, and fix them" }, \
    [BUILD_NO_BROWSER] = { "--no-browser", NULL, "do not open its pages in Chromium" },            \
    [BUILD_MAX_STEPS] = { "--max-steps", "N", "cap each turn's model calls" },                     \
    [BUILD_MAX_TOKENS] = { "--max-tokens", "N", "cap each turn's tokens" },                        \
    [BUILD_TIMEOUT] = { "--timeout", "SECONDS", "cap each turn's time" },                          \
    [BUILD_IMAGE] = { "--image", "IMAGE", "the image of its sandbox" },                            \
    [BUILD_TYPE] = FLAG_FOR_TYPE,                                                                  \
    [BUILD_ENV] = FLAG_FOR_ENV,                                                                    \
    [BUILD_SERVICE] = FLAG_FOR_SERVICE, NETWORK_FLAGS                                              \
}
/* clang-format on */

static const struct command actions[] = {
    {
        .name = "build create",
        .summary = "Build an app from a description, and print its preview's URL",
        .flags = CREATE_FLAGS,
        .operands = "DESCRIPTION",
        .operands_min = 1,
        .operands_max = 1,
        .details = "Example:\n  bothy build 'A shared shopping list' --name list\n",
        .run = create_main,
    },
    {
        .name = "build send",
        .summary = "Ask for a change",
        .flags = { TURN_FLAGS },
        .operands = "BUILD TEXT",
        .operands_min = 2,
        .operands_max = 2,
        .details = "Example:\n  bothy build send list 'Group the items by shop'\n",
        .run = send_main,
    },
    {
        .name = "build fix",
        .summary = "Have the errors fixed that its checks and its visitors have met",
        .flags = { TURN_FLAGS },
        .operands = "BUILD",
        .operands_min = 1,
        .operands_max = 1,
        .details = "Example:\n  bothy build fix list\n",
        .run = send_main,
    },
    {
        .name = "build ls",
        .summary = "List the builds",
        .flags = { FLAG_FOR_JSON },
        .operands = "",
        .details = "Example:\n  bothy build ls\n",
        .run = ls_main,
    },
    {
        .name = "build show",
        .summary = "Print a build's health, its URL and its errors",
        .flags = { FLAG_FOR_JSON },
        .operands = "BUILD",
        .operands_min = 1,
        .operands_max = 1,
        .details = "Example:\n  bothy build show list\n",
        .run = show_main,
    },
    {
        .name = "build deploy",
        .summary = "Serve the files that were found healthy at a lasting address",
        .flags = { FLAG_FOR_JSON },
        .operands = "BUILD [NAME]",
        .operands_min = 1,
        .operands_max = 2,
        .details = "Example:\n  bothy build deploy list shopping\n",
        .run = deploy_main,
    },
};

static int build_main(const struct invocation *in)
{
    return command_dispatch_or_first(in, actions, ARRAY_LEN(actions));
}

const struct command command_build = {
    .name = "build",
    .summary = "Have a model build a web app, until it is healthy",
    .flags = CREATE_FLAGS,
    .operands = "[create] DESCRIPTION | send | fix | ls | show | deploy ...",
    .operands_min = 1,
    .operands_max = INT_MAX,
    .takes_command = true,
    .details =
        "The exit status is 0 if the app is healthy, 1 if it is not, and 3 for a fault of the\n"
        "machine's. 'bothy build ACTION --help' describes an action, and 'bothy agent' stops,\n"
        "rewinds and removes builds.\n\n"
        "Examples:\n"
        "  bothy build 'A shared shopping list' --name list\n"
        "  bothy build send list 'Group the items by shop'\n"
        "  bothy build deploy list\n",
    .run = build_main,
};
