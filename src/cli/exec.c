#include "cli/client/ask.h"
#include "cli/commands.h"
#include "cli/foreground.h"
#include "cli/output.h"

enum {
    FLAG_ENV,
    FLAG_CWD,
    FLAG_USER,
    FLAG_TIMEOUT,
    FLAG_SESSION,
    FLAG_DETACH,
    FLAG_ID,
    FLAG_JSON
};

static int detach(const struct invocation *in, const json_t *body)
{
    struct error err;
    struct endpoint server;
    struct remote sandbox;
    cleanup(json_done) json_t *process = NULL;
    struct call_request start = { "POST", "/processes", body, .session = in->values[FLAG_SESSION] };
    if (ask_for_sandbox(in, &server, &sandbox, &err) < 0 ||
        remote_json(&sandbox, start, &process, &err) < 0)
        return ask_failed(in, EXIT_RUN_FAILED, &err);
    if (in->values[FLAG_JSON])
        print_json(process);
    else
        print_line(json_text(process, "id"));
    return output_finish(EXIT_SUCCESS);
}

static int exec_main(const struct invocation *in)
{
    struct error err;
    cleanup(json_done) json_t *body = NULL;
    if (in->values[FLAG_ID] && !in->values[FLAG_DETACH])
        return usage_error(in->command, "--id needs --detach");
    if (command_request(in, in->operands + 1, &body, &err) < 0 ||
        set_pairs(body, "env", in, FLAG_ENV, true, &err) < 0 ||
        set_text(body, "cwd", in, FLAG_CWD, &err) < 0 ||
        set_text(body, "user", in, FLAG_USER, &err) < 0 ||
        set_text(body, "id", in, FLAG_ID, &err) < 0)
        return ask_failed(in, EXIT_RUN_FAILED, &err);
    if (in->values[FLAG_DETACH])
        return detach(in, body);

    struct foreground *run = foreground_begin(&err);
    if (!run || ask_for_sandbox(in, &run->connection.server, &run->sandbox, &err) < 0)
        return ask_failed(in, EXIT_RUN_FAILED, &err);
    return foreground_run(run, body, in->values[FLAG_JSON]);
}

const struct command command_exec = {
    .name = "exec",
    .summary = "Run a command in a sandbox",
    .flags = {
        [FLAG_ENV] = FLAG_FOR_ENV,
        [FLAG_CWD] = { "--cwd", "DIR", "where to run it: /workspace, or below" },
        [FLAG_USER] = { "--user", "USER", "who runs it" },
        [FLAG_TIMEOUT] = { "--timeout", "SECONDS", "end the command after this long" },
        [FLAG_SESSION] = { "--session", "ID", "a session, in which cd and export carry over" },
        [FLAG_DETACH] = { "--detach", NULL, "run it in the background, and print its id" },
        [FLAG_ID] = { "--id", "ID", "the id for that background process" },
        [FLAG_JSON] = { "--json", NULL, "gather the output and the status into one object" },
    },
    .operands = "SANDBOX -- CMD...",
    .operands_min = 2,
    .operands_max = INT_MAX,
    .takes_command = true,
    .subjects = 1,
    .details = "Input, output and the exit status pass through. Ending bothy ends the command.\n"
               "The status is 124 after a timeout, 125 if bothy failed, and 2 for bad usage.\n\n"
               "Examples:\n"
               "  bothy exec dev -- python3 -c 'print(6 * 7)'\n"
               "  bothy exec dev --cwd app --env CI=1 --timeout 60 -- make test\n"
               "  bothy exec dev --detach --id web -- python3 -m http.server\n",
    .run = exec_main,
};
