/* No signal needs catching: the server stops a repair whose client has gone. */
#include "base/task_limits.h"
#include "base/text.h"
#include "cli/client/connect.h"
#include "cli/client/events.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/repair/dir.h"
#include "cli/repair/git.h"
#include "cli/repair/offer.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#define EXIT_NOT_REPAIRED 1
#define EXIT_RUNTIME 3

enum {
    FLAG_TEST,
    FLAG_SETUP,
    FLAG_IMAGE,
    FLAG_PATCHABLE,
    FLAG_HIDDEN_TESTS,
    FLAG_INSTRUCTIONS,
    FLAG_CANDIDATES,
    FLAG_EVALUATION_TIMEOUT,
    FLAG_SETUP_TIMEOUT,
    FLAG_RUN_TIMEOUT,
    FLAG_TOOLCHAIN,
    FLAG_NO_SETUP_CACHE,
    FLAG_REF,
    FLAG_INIT,
    FLAG_MODEL,
    FLAG_AGENT,
    FLAG_ATTEMPTS,
    FLAG_CHECK,
    FLAG_APPLY,
    FLAG_JSON,
};

/* The flags that stand for keys of the task file. */
static const struct {
    const char *key;
    uint32_t max; /* of a number; 0 for text */
    bool whole;
} overrides[] = {
    [FLAG_TEST] = { "test" },
    [FLAG_SETUP] = { "setup" },
    [FLAG_IMAGE] = { "image" },
    [FLAG_PATCHABLE] = { "patchable" },
    [FLAG_HIDDEN_TESTS] = { "hidden_tests" },
    [FLAG_INSTRUCTIONS] = { "instructions" },
    [FLAG_CANDIDATES] = { "candidates", CANDIDATES_AT_ONCE_MAX, true },
    [FLAG_EVALUATION_TIMEOUT] = { "evaluation_timeout_s", TASK_SECONDS_MAX },
    [FLAG_SETUP_TIMEOUT] = { "setup_timeout_s", TASK_SECONDS_MAX },
    [FLAG_RUN_TIMEOUT] = { "run_timeout_s", TASK_SECONDS_MAX },
};

static int add_override(const struct invocation *in, size_t flag, json_t *options,
                        struct error *err)
{
    const char *name = in->command->flags[flag].name, *text = in->values[flag];
    uint32_t max = overrides[flag].max;
    cleanup(json_done) json_t *value = NULL;
    if (max) {
        char *end;
        double number = strtod(text, &end);
        bool whole = overrides[flag].whole;
        if (*end || !(number > 0 && number <= max) || (whole && number != (int)number))
            return error_set(err, EINVAL, "%s takes %s up to %u, not %s", name,
                             whole ? "a number from 1" : "seconds,", max, text);
        value = number == (int)number ? json_integer((int)number) : json_real(number);
    } else {
        value = in->repeated[flag] ? json_array() : json_string(text);
    }
    for (const char **item = in->repeated[flag]; item && *item; item++)
        if (json_array_append_new(value, json_string(*item)) < 0)
            json_done(&value);
    return json_object_set(options, overrides[flag].key, value) < 0
               ? error_set(err, EINVAL, "%s must be UTF-8", name)
               : 0;
}

static int read_options(const struct invocation *in, json_t **ret, struct error *err)
{
    const char *given = in->values[FLAG_ATTEMPTS];
    const char *model = in->values[FLAG_MODEL], *preset = getenv("BOTHY_MODEL");
    if (!model && preset && *preset)
        model = preset;
    uint64_t attempts = ATTEMPTS_DEFAULT;
    if (given && (!text_to_u64(given, ATTEMPTS_MAX, &attempts) || attempts == 0))
        return error_set(err, EINVAL, "--attempts takes a number from 1 to %d, not %s",
                         ATTEMPTS_MAX, given);
    if (in->values[FLAG_APPLY] && (in->values[FLAG_CHECK] || in->values[FLAG_INIT]))
        return error_set(err, EINVAL, "%s makes no patch, so there is none to --apply",
                         in->values[FLAG_CHECK] ? "--check" : "--init");

    cleanup(json_done) json_t *options = json_pack(
        "{so* so* so* sb}", "agent", in->values[FLAG_AGENT] ? json_true() : NULL, "model",
        model ? json_lossy(model, strlen(model)) : NULL, "attempts",
        given ? json_integer((json_int_t)attempts) : NULL, "check", in->values[FLAG_CHECK] != NULL);
    if (!options || (in->values[FLAG_NO_SETUP_CACHE] &&
                     json_object_set(options, "setup_cache", json_false()) < 0))
        return error_memory(err);
    for (size_t flag = 0; flag < ARRAY_LEN(overrides); flag++)
        if (in->values[flag] && add_override(in, flag, options, err) < 0)
            return error_code(err);
    *ret = take_ptr(&options);
    return 0;
}

static int fetch(const struct invocation *in, const char *address, struct download *clone,
                 struct error *err)
{
    if (in->values[FLAG_APPLY] || in->values[FLAG_INIT])
        return error_set(err, EINVAL, "%s needs a directory; clone the repository first",
                         in->values[FLAG_APPLY] ? "--apply" : "--init");
    cleanup(mem_done) char *url = strdup(address);
    if (!url)
        return error_memory(err);
    char *ref = url;
    strsep(&ref, "#");
    complain("fetching the repository");
    return git_fetch(url, in->values[FLAG_REF] ?: ref, clone, err);
}

static int open_task(const struct invocation *in, const json_t *options, struct download *clone,
                     struct task_dir *dir, struct error *err)
{
    const char *name = in->operands[0] ?: ".";
    bool is_url = git_is_url(name) && access(name, F_OK) < 0;
    if (!is_url && in->values[FLAG_REF])
        return error_set(err, EINVAL, "--ref needs a URL; for a local repository, file://PATH");
    if (is_url && fetch(in, name, clone, err) < 0)
        return error_code(err);
    dir->fd = is_url ? take_fd(&clone->dir_fd) : open(name, O_DIRECTORY | O_CLOEXEC);
    if (dir->fd < 0)
        return error_sys(err, "%s", name);
    if ((in->values[FLAG_INIT] ? task_dir_init : task_dir_list)(dir, options, err) < 0)
        return is_url ? error_code(err) : error_wrap(err, "%s", name); /* a URL may hold a key */
    return 0;
}

static int follow(struct call *call, json_t **ret, struct error *err)
{
    cleanup(events_done) struct events events = events_of(call);
    int more;
    while ((more = events_next(&events, err)) > 0) {
        bool report = streq(events.name, "report");
        if (!report && !streq(events.name, "progress"))
            continue;
        cleanup(json_done) json_t *data = NULL;
        if (json_parse(events.data.data, events.data.len, &data, err) < 0)
            return error_set(err, EPROTO, "the server sent an event that is %s", err->message);
        if (report) {
            *ret = take_ptr(&data);
            return 0;
        }
        complain("%s", json_text(data, "message"));
    }
    return more < 0 ? more : error_set(err, EPROTO, "the server ended the repair without a report");
}

static int ask_server(const json_t *options, char *offer, struct task_dir *dir, json_t **ret,
                      struct error *err)
{
    cleanup(connection_done) struct connection connection = { .offer = offer };
    cleanup(call_done) struct call *call = NULL;
    struct call_request request = { "POST", "/v1/repairs", options, .accept = "text/event-stream" };
    if (connection_open(&connection, err) < 0 ||
        task_dir_post(dir, &connection.server, request, &call, err) < 0)
        return error_code(err);
    return follow(call, ret, err);
}

static void mark_error(json_t *report, const char *message)
{
    json_object_set_new(report, "status", json_string("error"));
    json_object_set_new(report, "message", json_lossy(message, strlen(message)));
}

/* For a repair that gave none, with the fields that every report has. */
static json_t *error_report(const char *message)
{
    json_t *report = json_pack("{sn sn sn sb sn s{sisi} s{sisi} s[] s[]}", "status", "message",
                               "patch", "verified", false, "baseline", "public", "passed", 0,
                               "total", 0, "hidden", "passed", 0, "total", 0, "attempts", "files");
    mark_error(report, message);
    return report;
}

static int exit_status(const json_t *report)
{
    const char *status = json_text(report, "status");
    if (streq(status, "passing") || streq(status, "repaired"))
        return EXIT_SUCCESS;
    return streq(status, "failing") || streq(status, "unrepaired") ? EXIT_NOT_REPAIRED
                                                                   : EXIT_RUNTIME;
}

/* Lines after the first may quote a sandbox, so they are set in. */
static void tell_outcome(const json_t *report)
{
    const char *line = json_text(report, "message");
    size_t len = strcspn(line, "\n");
    complain("%s: %.*s", json_text(report, "status"), (int)len, line);
    while (line[len]) {
        line += len + 1;
        len = strcspn(line, "\n");
        complain("  %.*s", (int)len, line);
    }
}

static int finish(const struct invocation *in, const json_t *report, int status)
{
    if (in->values[FLAG_JSON]) {
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        print_patch(json_text(report, "patch"));
    }
    if (output_finish(EXIT_SUCCESS) != EXIT_SUCCESS)
        return EXIT_RUNTIME;
    const json_t *caveats = json_object_get(json_object_get(report, "judge"), "caveats");
    for (size_t i = 0;
         streq(json_text(report, "status"), "repaired") && i < json_array_size(caveats); i++)
        if (json_is_string(json_array_get(caveats, i)))
            complain("note: %s", json_string_value(json_array_get(caveats, i)));
    tell_outcome(report);
    return status;
}

static void apply(const struct task_dir *dir, json_t *report)
{
    /* An interruption must not fall between two files. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    struct error err;
    if (task_dir_apply(dir, json_object_get(report, "files"), &err) < 0) {
        error_prefix(&err, "the patch was not applied");
        mark_error(report, err.message);
    } else {
        complain("the patch is applied");
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static int repair_main(const struct invocation *in)
{
    signal(SIGPIPE, SIG_IGN);
    struct error err;
    cleanup(download_done) struct download clone = DOWNLOAD_NONE;
    cleanup(task_dir_done) struct task_dir dir = { .fd = -1 };
    cleanup(json_done) json_t *options = NULL, *report = NULL;
    cleanup(buf_done) struct buf offer = { 0 };
    if (read_options(in, &options, &err) < 0 || open_task(in, options, &clone, &dir, &err) < 0 ||
        offer_write(in->repeated[FLAG_TOOLCHAIN], in->operands[0] ?: ".", &offer, &err) < 0) {
        report = error_report(err.message);
        return finish(in, report, err.code == ENOEXEC ? EXIT_RUNTIME : EXIT_USAGE);
    }
    if (in->values[FLAG_INIT]) {
        if (in->values[FLAG_JSON])
            puts("{\"written\": \"" TASK_FILE "\"}");
        return output_finish(EXIT_SUCCESS);
    }
    if (ask_server(options, offer.data, &dir, &report, &err) < 0) {
        report = error_report(err.message);
        return finish(in, report,
                      err.code == EINVAL || err.code == EFBIG ? EXIT_USAGE : EXIT_RUNTIME);
    }
    offer_suggest(report, in->values[FLAG_TEST], in->repeated[FLAG_TOOLCHAIN]);
    if (in->values[FLAG_APPLY] && streq(json_text(report, "status"), "repaired"))
        apply(&dir, report);
    return finish(in, report, exit_status(report));
}

const struct command command_repair = {
    .name = "repair",
    .summary = "Find a patch that makes a failing program pass its checks",
    .flags = {
        [FLAG_TEST] = { "--test", "CMD", "the command that fails now and must pass" },
        [FLAG_SETUP] = { "--setup", "CMD", "runs once first, with the network; true for none",
                         .may_be_empty = true },
        [FLAG_IMAGE] = { "--image", "IMAGE", "the image to run in" },
        [FLAG_PATCHABLE] = { "--patchable", "GLOB", "what a patch may change; !GLOB, not", true },
        [FLAG_HIDDEN_TESTS] = { "--hidden-tests", "GLOB", "files that only the judge sees", true },
        [FLAG_INSTRUCTIONS] = { "--instructions", "TEXT", "advice for a model" },
        [FLAG_CANDIDATES] = { "--candidates", "N", "how many patches to try at once" },
        [FLAG_EVALUATION_TIMEOUT] = { "--evaluation-timeout", "SECONDS", "for one evaluation" },
        [FLAG_SETUP_TIMEOUT] = { "--setup-timeout", "SECONDS", "for set-up" },
        [FLAG_RUN_TIMEOUT] = { "--run-timeout", "SECONDS", "for the whole repair" },
        [FLAG_TOOLCHAIN] = { "--toolchain", "DIR", "offers one, such as ~/.pyenv, read-only", true },
        [FLAG_NO_SETUP_CACHE] = { "--no-setup-cache", NULL, "run the set-up afresh; keep nothing" },
        [FLAG_REF] = { "--ref", "REF", "a URL's branch, tag or commit; also URL#REF" },
        [FLAG_INIT] = { "--init", NULL, "only write a commented DIR/repair.yaml" },
        [FLAG_MODEL] = { "--model", "ID", "who proposes; else BOTHY_MODEL, else builtin/search" },
        [FLAG_AGENT] = { "--agent", NULL, "the model reads, edits and runs, not just answers" },
        [FLAG_ATTEMPTS] = { "--attempts", "N", "how many candidates to judge; 3 by default" },
        [FLAG_CHECK] = { "--check", NULL, "only run the checks" },
        [FLAG_APPLY] = { "--apply", NULL, "write the accepted patch into DIR" },
        [FLAG_JSON] = { "--json", NULL, "print the whole report instead of the patch" },
    },
    .operands = "[DIR | URL]",
    .operands_max = 1,
    .details = "Needs --test or DIR/repair.yaml, which flags override. DIR is . by default.\n"
               "Progress goes to stderr, and a unified diff to stdout.\n"
               "ID is builtin/search, openai/NAME, anthropic/NAME, @cf/... or @hf/....\n"
               "The status is 0 for passing or repaired, 1 for failing or unrepaired, 2 for bad\n"
               "input, and 3 if the runtime or the model failed.\n\n"
               "Examples:\n"
               "  bothy repair examples/delivery-quote\n"
               "  bothy repair . --test \"npm test\" --apply\n"
               "  bothy repair . --check\n"
               "  OPENAI_BASE_URL=http://localhost:11434/v1 bothy repair . --model openai/qwen3\n",
    .run = repair_main,
};
