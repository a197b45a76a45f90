/* No signal needs catching: the server stops a repair whose client has gone. */
#include "base/task_limits.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/events.h"
#include "cli/repair_dir.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#define EXIT_NOT_REPAIRED 1
#define EXIT_RUNTIME 3

enum {
    FLAG_MODEL,
    FLAG_ATTEMPTS,
    FLAG_CHECK,
    FLAG_APPLY,
    FLAG_JSON,
};

static int build_request(const struct invocation *in, int *ret_dir_fd, json_t **ret,
                         struct error *err)
{
    const char *dir = in->operands[0], *given = in->values[FLAG_ATTEMPTS];
    const char *model = in->values[FLAG_MODEL], *preset = getenv("BOTHY_MODEL");
    if (!model && preset && *preset)
        model = preset;
    uint64_t attempts = ATTEMPTS_DEFAULT;
    if (given && (!text_to_u64(given, ATTEMPTS_MAX, &attempts) || attempts == 0))
        return error_set(err, EINVAL, "--attempts takes a number from 1 to %d, not %s",
                         ATTEMPTS_MAX, given);
    if (in->values[FLAG_CHECK] && in->values[FLAG_APPLY])
        return error_set(err, EINVAL, "--check makes no patch, so there is none to --apply");

    cleanup(fd_done) int dir_fd = open(dir, O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0)
        return error_sys(err, "%s", dir);
    json_t *files = NULL;
    if (task_dir_read(dir_fd, &files, err) < 0)
        return error_wrap(err, "%s", dir);
    *ret = json_pack("{so so* si sb}", "files", files, "model",
                     model ? json_lossy(model, strlen(model)) : NULL, "attempts", (int)attempts,
                     "check", in->values[FLAG_CHECK] != NULL);
    *ret_dir_fd = take_fd(&dir_fd);
    return *ret ? 0 : error_memory(err);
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

static int ask_server(const json_t *body, json_t **ret, struct error *err)
{
    cleanup(connection_done) struct connection connection = { 0 };
    cleanup(call_done) struct call *call = NULL;
    struct call_request request = { "POST", "/v1/repairs", body, .accept = "text/event-stream" };
    if (connection_open(&connection, err) < 0 ||
        call_open(&connection.server, &request, &call, err) < 0 || call_response(call, err) < 0)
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

static int finish(const struct invocation *in, const json_t *report, int status)
{
    if (in->values[FLAG_JSON]) {
        json_dumpf(report, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        fputs(json_text(report, "patch"), stdout);
    }
    if (output_finish(EXIT_SUCCESS) != EXIT_SUCCESS)
        return EXIT_RUNTIME;
    const json_t *caveats = json_object_get(json_object_get(report, "judge"), "caveats");
    for (size_t i = 0;
         streq(json_text(report, "status"), "repaired") && i < json_array_size(caveats); i++)
        if (json_is_string(json_array_get(caveats, i)))
            complain("note: %s", json_string_value(json_array_get(caveats, i)));
    complain("%s: %s", json_text(report, "status"), json_text(report, "message"));
    return status;
}

static void apply(int dir_fd, const json_t *request, json_t *report)
{
    /* An interruption must not fall between two files. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    struct error err;
    if (task_dir_apply(dir_fd, json_object_get(request, "files"), json_object_get(report, "files"),
                       &err) < 0) {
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
    cleanup(fd_done) int dir_fd = -1;
    cleanup(json_done) json_t *request = NULL, *report = NULL;
    if (build_request(in, &dir_fd, &request, &err) < 0 || ask_server(request, &report, &err) < 0) {
        bool bad_input = !request || err.code == EINVAL || err.code == EFBIG;
        report = error_report(err.message);
        return finish(in, report, bad_input ? EXIT_USAGE : EXIT_RUNTIME);
    }
    if (in->values[FLAG_APPLY] && streq(json_text(report, "status"), "repaired"))
        apply(dir_fd, request, report);
    return finish(in, report, exit_status(report));
}

const struct command command_repair = {
    .name = "repair",
    .summary = "Find a patch that makes a failing program pass its checks",
    .flags = {
        [FLAG_MODEL] = { "--model", "ID", "who proposes; else BOTHY_MODEL, else builtin/search" },
        [FLAG_ATTEMPTS] = { "--attempts", "N", "how many candidates to judge; 3 by default" },
        [FLAG_CHECK] = { "--check", NULL, "only run the checks" },
        [FLAG_APPLY] = { "--apply", NULL, "write the accepted patch into DIR" },
        [FLAG_JSON] = { "--json", NULL, "print the whole report instead of the patch" },
    },
    .operands = "DIR",
    .operands_min = 1,
    .operands_max = 1,
    .details = "Reads DIR/repair.yaml. Progress goes to stderr, and a unified diff to stdout.\n"
               "ID is builtin/search, openai/NAME, anthropic/NAME, @cf/... or @hf/....\n"
               "The status is 0 for passing or repaired, 1 for failing or unrepaired, 2 for bad\n"
               "input, and 3 if the runtime or the model failed.\n\n"
               "Examples:\n"
               "  bothy repair examples/delivery-quote\n"
               "  bothy repair . --check\n"
               "  OPENAI_BASE_URL=http://localhost:11434/v1 bothy repair . --model openai/qwen3\n",
    .run = repair_main,
};
