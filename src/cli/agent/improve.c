#include "base/task_limits.h"
#include "base/text.h"
#include "cli/agent/trace.h"
#include "cli/client/ask.h"
#include "cli/client/connect.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/project/project.h"
#include "cli/repair/git.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#define EXIT_NOT_IMPROVED 1
#define EXIT_RUNTIME 3
#define OUTPUT_LINES_MAX 20

enum {
    FLAG_GOAL,
    FLAG_VERIFY,
    FLAG_SETUP,
    FLAG_SERVE,
    FLAG_SITE_URL,
    FLAG_REF,
    FLAG_MODEL,
    FLAG_BRANCH,
    FLAG_PUSH,
    FLAG_IMAGE,
    FLAG_ATTEMPTS,
    FLAG_APPLY,
    FLAG_JSON,
};

/* The flags that are fields as they stand. */
static const char *const fields[] = {
    [FLAG_GOAL] = "goal",   [FLAG_VERIFY] = "verify",     [FLAG_SETUP] = "setup",
    [FLAG_SERVE] = "serve", [FLAG_SITE_URL] = "site_url", [FLAG_REF] = "ref",
    [FLAG_MODEL] = "model", [FLAG_BRANCH] = "push",
};

static int read_flags(const struct invocation *in, json_t *body, struct error *err)
{
    const char *preset = getenv("BOTHY_MODEL"), *given = in->values[FLAG_ATTEMPTS];
    uint64_t attempts = 0;
    if (!in->values[FLAG_GOAL])
        return error_set(err, EINVAL, "--goal is required");
    if (in->values[FLAG_BRANCH] && !in->values[FLAG_PUSH])
        return error_set(err, EINVAL, "--branch needs --push");
    if (given && (!text_to_u64(given, ATTEMPTS_MAX, &attempts) || attempts == 0))
        return error_set(err, EINVAL, "--attempts takes a number from 1 to %d, not %s",
                         ATTEMPTS_MAX, given);
    cleanup(json_done) json_t *sandbox = json_object();
    if (set_text(sandbox, "image", in, FLAG_IMAGE, err) < 0)
        return error_code(err);
    json_t *more = json_pack("{s:b, s:O, s:o*, s:o*, s:o*}", "background", true, "sandbox", sandbox,
                             "push", in->values[FLAG_PUSH] ? json_true() : NULL, "attempts",
                             given ? json_integer((json_int_t)attempts) : NULL, "model",
                             preset && *preset ? json_string(preset) : NULL);
    if (json_object_update_new(body, more) < 0)
        return error_memory(err);
    for (size_t flag = 0; flag < ARRAY_LEN(fields); flag++)
        if (set_text(body, fields[flag], in, (int)flag, err) < 0)
            return error_code(err);
    return 0;
}

/* Leaves `dir` closed for a URL, which the server fetches. */
static int open_repository(const struct invocation *in, json_t *body, struct task_dir *dir,
                           struct error *err)
{
    const char *name = in->operands[0];
    if (git_is_url(name) && access(name, F_OK) < 0) {
        if (in->values[FLAG_APPLY])
            return error_set(err, EINVAL, "--apply needs a directory; clone the repository first");
        return json_object_set_new(body, "repo", json_string(name)) < 0
                   ? error_set(err, EINVAL, "the URL must be UTF-8")
                   : 0;
    }
    if (in->values[FLAG_REF] || in->values[FLAG_PUSH])
        return error_set(err, EINVAL, "%s needs a URL", in->values[FLAG_REF] ? "--ref" : "--push");
    if ((dir->fd = open(name, O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_sys(err, "%s", name);
    return list_repository(dir, NULL, err) < 0 ? error_wrap(err, "%s", name) : 0;
}

static int start(struct project *project, const json_t *body, json_t **ret, struct error *err)
{
    if (project->dir.fd < 0)
        return call_json(&project->server, &(struct call_request){ "POST", "/api/improve", body },
                         ret, err);
    cleanup(call_done) struct call *call = NULL;
    if (task_dir_post(&project->dir, &project->server,
                      (struct call_request){ "POST", "/api/improve", body, .patient = true }, &call,
                      err) < 0)
        return error_code(err);
    return call_read_json(call, ret, err);
}

static bool tell(maybe_unused void *context, const char *type, const json_t *data)
{
    if (streq(type, "progress"))
        complain("%s", json_text(data, "message"));
    return streq(type, "progress");
}

/* For a turn that gave none, with the fields that a script would look at. */
static json_t *bare_report(const char *status, const char *message)
{
    return json_pack("{s:s, s:o, s:b, s:s, s:[], s:[], s:[], s:[], s:n, s:n}", "status", status,
                     "message", json_lossy(message, strlen(message)), "verified", false, "diff", "",
                     "changes", "checks", "unchecked", "notes", "preview_url", "pushed");
}

static int ask_server(struct project *project, const json_t *body, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *made = NULL, *outcome = NULL;
    struct following following = { &project->server, .attends = true, .tell = tell };
    if (start(project, body, &made, err) < 0)
        return error_code(err);
    trace_aim(&following, made);
    if (trace_follow(&following, &outcome, err) < 0)
        return error_set(err, EIO, "%s", err->message);
    const char *status = json_text(outcome, "status");
    json_t *result = json_object_get(outcome, "result");
    *ret = bare_report(streq(status, "failed") ? "error" : "unfinished",
                       *json_text(outcome, "error") ? json_text(outcome, "error") : status);
    json_object_update(*ret, result); /* the report, or else a diff that nothing has checked */
    json_object_set(*ret, "agent", json_object_get(made, "id"));
    json_object_set(*ret, "totals", json_object_get(outcome, "totals"));
    return 0;
}

static void apply(const struct project *project, json_t *report)
{
    cleanup(changes_done) struct changes changes = { 0 };
    struct error err;
    if (changes_of_report(project, report, &changes, &err) == 0 &&
        changes_apply(&changes, &err) == 0) {
        complain("the changes are applied");
        return;
    }
    json_object_set_new(report, "status", json_string("error"));
    json_object_set_new(report, "message", json_lossy(err.message, strlen(err.message)));
}

/* All lines but the first may quote a sandbox, so they are set in. */
static void tell_lines(const char *label, const char *text)
{
    size_t len = strcspn(text, "\n");
    complain("%s: %.*s", label, (int)len, text);
    while (text[len] && text[len + 1]) {
        text += len + 1;
        len = strcspn(text, "\n");
        complain("  %.*s", (int)len, text);
    }
}

static const char *last_lines(const char *text)
{
    const char *at = text + strlen(text);
    for (int lines = 0; at > text && (at[-1] != '\n' || lines++ < OUTPUT_LINES_MAX);)
        at--;
    return at;
}

static void tell_report(const json_t *report)
{
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(report, "checks"), i, item) {
        bool passed = json_flag(item, "passed");
        const json_t *before = json_object_get(item, "passed_before");
        complain("checked: `%s` %s%s", json_text(item, "command"), passed ? "passes" : "fails",
                 json_is_true(before)    ? ", and passed before"
                 : json_is_false(before) ? ", and failed before"
                                         : "");
        if (!passed && *json_text(item, "output"))
            tell_lines("its output ends", last_lines(json_text(item, "output")));
    }
    json_array_foreach(json_object_get(report, "unchecked"), i, item)
        tell_lines("not checked", json_string_value(item) ?: "");
    json_array_foreach(json_object_get(report, "notes"), i, item)
        tell_lines("note", json_string_value(item) ?: "");
    if (*json_text(report, "preview_url"))
        complain("preview: %s", json_text(report, "preview_url"));
    if (json_is_object(json_object_get(report, "pushed")))
        complain("pushed to the new branch %s",
                 json_text(json_object_get(report, "pushed"), "branch"));
    tell_lines(json_text(report, "status"), json_text(report, "message"));
}

static int finish(const struct invocation *in, const json_t *report, int status)
{
    if (in->values[FLAG_JSON])
        print_json(report);
    else
        print_patch(json_text(report, "diff"));
    if (output_finish(EXIT_SUCCESS) != EXIT_SUCCESS)
        return EXIT_RUNTIME;
    tell_report(report);
    return status;
}

static int give_up(const struct invocation *in, int status, const struct error *err)
{
    cleanup(json_done) json_t *report = bare_report("error", err->message);
    return finish(in, report, status);
}

static void forget_preview(json_t *report)
{
    if (!*json_text(report, "preview_url"))
        return;
    json_object_set(report, "preview_url", json_null());
    json_array_append_new(json_object_get(report, "notes"),
                          json_string("the site came up, but a preview needs a server that lasts: "
                                      "run `bothy serve`, and set BOTHY_URL"));
}

static int improve_main(const struct invocation *in)
{
    signal(SIGPIPE, SIG_IGN);
    struct error err;
    cleanup(connection_done) struct connection connection = { 0 };
    cleanup(project_done) struct project project = PROJECT_NONE;
    cleanup(json_done) json_t *body = json_object(), *report = NULL;
    if (read_flags(in, body, &err) < 0 || open_repository(in, body, &project.dir, &err) < 0)
        return give_up(in, err.code == ENOEXEC ? EXIT_RUNTIME : EXIT_USAGE, &err);
    int r = connection_open(&connection, &err);
    project.server = connection.server;
    if (r < 0 || ask_server(&project, body, &report, &err) < 0)
        return give_up(in, err.code == EINVAL || err.code == EFBIG ? EXIT_USAGE : EXIT_RUNTIME,
                       &err);
    if (connection.pid)
        forget_preview(report);
    if (in->values[FLAG_APPLY] && streq(json_text(report, "status"), "improved"))
        apply(&project, report);
    const char *status = json_text(report, "status");
    return finish(in, report,
                  streq(status, "improved")           ? EXIT_SUCCESS
                  : !report || streq(status, "error") ? EXIT_RUNTIME
                                                      : EXIT_NOT_IMPROVED);
}

const struct command command_improve = {
    .name = "improve",
    .summary = "Have an agent change a repository, and check what it did",
    .flags = {
        [FLAG_GOAL] = { "--goal", "TEXT", "what to achieve" },
        [FLAG_VERIFY] = { "--verify", "CMD", "must pass afterwards; else the project's checks" },
        [FLAG_SETUP] = { "--setup", "CMD", "installs what it needs; true for nothing" },
        [FLAG_SERVE] = { "--serve", "CMD", "serves the preview on $PORT" },
        [FLAG_SITE_URL] = { "--site-url", "URL", "where the site is live, for the agent to see" },
        [FLAG_REF] = { "--ref", "REF", "a URL's branch, tag or commit" },
        [FLAG_MODEL] = { "--model", "ID", "else BOTHY_MODEL" },
        [FLAG_BRANCH] = { "--branch", "NAME", "the new branch, for --push" },
        [FLAG_PUSH] = { "--push", NULL, "push a change that passes to a new branch" },
        [FLAG_IMAGE] = { "--image", "IMAGE", "the image to run in" },
        [FLAG_ATTEMPTS] = { "--attempts", "N", "how often its work may be checked; 3 by default" },
        [FLAG_APPLY] = { "--apply", NULL, "write a change that passes into the directory" },
        [FLAG_JSON] = { "--json", NULL, "print the whole report instead of the diff" },
    },
    .operands = "DIR | URL",
    .operands_min = 1,
    .operands_max = 1,
    .details = "Progress and the report go to stderr, and a diff for `git apply` to stdout.\n"
               "ID is openai/NAME, anthropic/NAME, @cf/... or @hf/....\n"
               "The status is 0 for a change that fails no check, 1 for no change or a failed\n"
               "check, 2 for bad input, and 3 if the runtime, git or the model failed.\n\n"
               "Examples:\n"
               "  bothy improve . --goal \"Add a --quiet flag\" --verify \"npm test\" --apply\n"
               "  bothy improve https://github.com/acme/site --goal \"Fix the contrast\" --push\n",
    .run = improve_main,
};
