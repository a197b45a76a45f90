/* ps, logs and kill. */
#include "base/base64.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/commands.h"
#include "cli/foreground.h"
#include "cli/output.h"

#include <ctype.h>
#include <stdio.h>

#define LOG_MAX (64 * MIB)

/* Sends `request`, whose path is relative to that of the process that the second operand names. */
static int open_process(const struct endpoint *server, const struct invocation *in,
                        struct call_request request, struct call **ret, struct error *err)
{
    struct remote sandbox;
    cleanup(call_done) struct call *call = NULL;
    cleanup(buf_done) struct buf path = { .limit = REMOTE_PATH_SIZE };
    buf_adds(&path, "/processes/");
    text_add_percent_encoded(&path, in->operands[1]);
    buf_adds(&path, request.path);
    if (path.error || !*in->operands[1])
        return error_set(err, EINVAL, "that is not a process's id; `bothy ps` shows them");
    request.path = path.data;
    if (remote_find(server, in->operands[0], &sandbox, err) < 0 ||
        remote_open(&sandbox, request, &call, err) < 0 || call_response(call, err) < 0)
        return error_code(err);
    *ret = take_ptr(&call);
    return 0;
}

static int ask_process(const struct endpoint *server, const struct invocation *in,
                       struct call_request request, json_t **ret, struct error *err)
{
    cleanup(call_done) struct call *call = NULL;
    if (open_process(server, in, request, &call, err) < 0)
        return error_code(err);
    return call_read_json(call, ret, err);
}

static int list(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    struct remote sandbox;
    if (remote_find(server, in->operands[0], &sandbox, err) < 0)
        return error_code(err);
    return remote_json(&sandbox, (struct call_request){ "GET", "/processes" }, ret, err);
}

static void show_list(const json_t *answer)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "ID", "id" },           { "PID", "pid" },        { "KIND", "kind" },
        { "STATUS", "status" },   { "EXIT", "exit_code" }, { "STARTED", "started_at" },
        { "COMMAND", "command" },
    };
    print_table(columns, json_object_get(answer, "processes"));
}

static int ps_main(const struct invocation *in)
{
    return ask_and_show(in, list, show_list);
}

const struct command command_ps = {
    .name = "ps",
    .summary = "List a sandbox's background processes, commands and terminals",
    .flags = { FLAG_FOR_JSON },
    .operands = "SANDBOX",
    .operands_min = 1,
    .operands_max = 1,
    .details = "Examples:\n"
               "  bothy ps dev\n",
    .run = ps_main,
};

enum {
    LOGS_FOLLOW,
    LOGS_JSON
};

static int write_log(const json_t *logs, const char *stream, int fd, struct error *err)
{
    char key[32];
    text_format(key, sizeof(key), "%s_dropped", stream);
    long long dropped = json_int(logs, key);
    if (dropped > 0)
        complain("the first %lld bytes of %s are no longer kept", dropped, stream);
    const char *text = json_text(logs, stream);
    cleanup(buf_done) struct buf data = { .limit = LOG_MAX };
    if (base64_decode(&data, text, strlen(text), err) < 0)
        return error_set(err, EPROTO, "the server's log: %s", err->message);
    return fd_write_all(fd, data.data, data.len, err);
}

static int read_logs(const struct endpoint *server, const struct invocation *in, json_t **ret,
                     struct error *err)
{
    if (in->values[LOGS_JSON])
        return ask_process(server, in, (struct call_request){ "GET", "/logs" }, ret, err);
    cleanup(json_done) json_t *logs = NULL;
    if (ask_process(server, in, (struct call_request){ "GET", "/logs?base64=true" }, &logs, err) <
            0 ||
        write_log(logs, "stdout", STDOUT_FILENO, err) < 0)
        return error_code(err);
    return write_log(logs, "stderr", STDERR_FILENO, err);
}

static int print_piece(maybe_unused void *context, const char *stream, const struct buf *data,
                       struct error *err)
{
    cleanup(json_done) json_t *piece =
        json_pack("{s:o}", stream, json_lossy(buf_str(data), data->len));
    if (!piece)
        return error_memory(err);
    print_json(piece);
    return fflush(stdout) == 0 ? 0 : error_sys(err, "write");
}

static int follow_logs(const struct invocation *in)
{
    struct error err;
    struct endpoint server;
    struct ending ending;
    struct call_request request = { "GET", "/logs?follow=true", .patient = true };
    cleanup(call_done) struct call *call = NULL;
    if (connection_find_lasting(&server, &err) < 0 ||
        open_process(&server, in, request, &call, &err) < 0)
        return ask_failed(in, EXIT_RUN_FAILED, &err);
    bool as_json = in->values[LOGS_JSON];
    if ((as_json ? remote_watch(call, print_piece, NULL, &ending, &err)
                 : remote_follow(call, STDOUT_FILENO, STDERR_FILENO, &ending, &err)) < 0)
        return command_failed(EXIT_RUN_FAILED, err.message);
    cleanup(json_done) json_t *last = ending_json(&ending);
    if (as_json)
        print_json(last);
    return output_finish(ending.exit_code);
}

static int logs_main(const struct invocation *in)
{
    return in->values[LOGS_FOLLOW] ? follow_logs(in) : ask_and_show(in, read_logs, NULL);
}

const struct command command_logs = {
    .name = "logs",
    .summary = "Print a background process's output",
    .flags = {
        [LOGS_FOLLOW] = { "--follow", NULL, "go on until it ends, and exit with its status" },
        [LOGS_JSON] = FLAG_FOR_JSON,
    },
    .operands = "SANDBOX PROCESS",
    .operands_min = 2,
    .operands_max = 2,
    .details = "Examples:\n"
               "  bothy logs dev web\n"
               "  bothy logs dev web --follow\n",
    .run = logs_main,
};

enum {
    KILL_SIGNAL,
    KILL_JSON
};

/* The server takes a number, or a name as in "SIGINT". */
static json_t *signal_json(const char *typed)
{
    uint64_t number;
    if (text_to_u64(typed, INT_MAX, &number))
        return json_integer((json_int_t)number);
    char name[32];
    text_format(name, sizeof(name), "%s%s", strncasecmp(typed, "SIG", 3) ? "SIG" : "", typed);
    for (char *c = name; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    return json_lossy(name, strlen(name));
}

static int end_process(const struct endpoint *server, const struct invocation *in, json_t **ret,
                       struct error *err)
{
    if (!in->values[KILL_SIGNAL])
        return ask_process(server, in, (struct call_request){ "DELETE", "" }, ret, err);
    cleanup(json_done) json_t *body =
        json_pack("{s:o}", "signal", signal_json(in->values[KILL_SIGNAL]));
    if (!body)
        return error_memory(err);
    return ask_process(server, in, (struct call_request){ "POST", "/signal", body }, ret, err);
}

static int kill_main(const struct invocation *in)
{
    return ask_and_show(in, end_process, NULL);
}

const struct command command_kill = {
    .name = "kill",
    .summary = "End a process and all that it started",
    .flags = {
        [KILL_SIGNAL] = { "--signal", "SIGNAL", "only send this to its process group" },
        [KILL_JSON] = FLAG_FOR_JSON,
    },
    .operands = "SANDBOX PROCESS",
    .operands_min = 2,
    .operands_max = 2,
    .details = "Sends SIGTERM, and SIGKILL after 5 s. Returns once the whole tree is gone.\n\n"
               "Examples:\n"
               "  bothy kill dev web\n"
               "  bothy kill dev web --signal HUP\n",
    .run = kill_main,
};
