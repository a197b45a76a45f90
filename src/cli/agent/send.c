/* The actions that follow a trace. */
#include "base/base64.h"
#include "base/fs.h"
#include "base/text.h"
#include "cli/agent/agent.h"
#include "cli/agent/trace.h"
#include "cli/client/connect.h"
#include "cli/output.h"

#include <stdio.h>

#define TEXT_MAX MIB
#define ATTACHMENT_MAX (16 * MIB)

enum {
    SEND_JSON,
    SEND_ATTACH,
    SEND_MODEL,
    SEND_NO_WAIT,
    SEND_QUIET,
};

static int attach(json_t *attachments, const char *path, struct error *err)
{
    cleanup(buf_done) struct buf bytes = { .limit = ATTACHMENT_MAX };
    cleanup(buf_done) struct buf data = { .limit = BASE64_LEN(ATTACHMENT_MAX) };
    if (file_read(AT_FDCWD, path, &bytes, err) < 0)
        return error_set(err, EINVAL, "--attach: %s", err->message);
    base64_encode(&data, buf_str(&bytes), bytes.len);
    if (buf_check(&data, err) < 0)
        return error_code(err);
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    json_t *item =
        json_pack("{s:o, s:s}", "name", json_lossy(name, strlen(name)), "data", buf_str(&data));
    return json_array_append_new(attachments, item) < 0 ? error_memory(err) : 0;
}

int set_attachments(json_t *message, const char **paths, struct error *err)
{
    cleanup(json_done) json_t *attachments = json_array();
    for (; paths && *paths; paths++)
        if (attach(attachments, *paths, err) < 0)
            return error_code(err);
    return json_object_set(message, "attachments", attachments) < 0 ? error_memory(err) : 0;
}

static int read_message(const struct invocation *in, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = TEXT_MAX };
    if (!streq(in->operands[1], "-"))
        buf_adds(&text, in->operands[1]);
    else if (buf_read_all(&text, STDIN_FILENO, err) < 0)
        return error_set(err, EINVAL, "the message: %s", err->message);
    cleanup(json_done) json_t *message =
        json_pack("{s:o}", "text", json_lossy(buf_str(&text), text.len));
    if (!message || text.error)
        return error_memory(err);
    if (set_attachments(message, in->repeated[SEND_ATTACH], err) < 0 ||
        set_text(message, "model", in, SEND_MODEL, err) < 0)
        return error_code(err);
    *ret = take_ptr(&message);
    return 0;
}

static int post(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    cleanup(json_done) json_t *message = NULL;
    if (read_message(in, &message, err) < 0)
        return error_code(err);
    return agent_ask(server, in, (struct call_request){ "POST", "/messages", message }, ret, err);
}

static void show_turn(const json_t *answer)
{
    printf("%lld\n", json_int(answer, "turn"));
}

static int send_main(const struct invocation *in)
{
    if (in->values[SEND_NO_WAIT])
        return ask_and_show(in, post, show_turn);
    struct error err;
    struct endpoint server;
    cleanup(json_done) json_t *sent = NULL, *outcome = NULL;
    if (connection_find_lasting(&server, &err) < 0 || post(&server, in, &sent, &err) < 0)
        return ask_failed(in, EXIT_FAILURE, &err);
    /* On a terminal the answer shows as it comes, and is not said twice. */
    bool quiet = in->values[SEND_QUIET];
    bool is_watched = !quiet && isatty(STDOUT_FILENO) && isatty(STDERR_FILENO);
    struct following following = { &server, .quiet = quiet, .omits_answer = !is_watched,
                                   .attends = true };
    trace_aim(&following, sent);
    if (trace_follow(&following, &outcome, &err) < 0)
        return command_failed(EXIT_FAILURE, err.message);

    const char *text = json_text(outcome, "text");
    if (in->values[SEND_JSON]) {
        print_json(outcome);
    } else if (!is_watched && *text) {
        print_text(stdout, text);
        fputs(text_ends_with(text, "\n") ? "" : "\n", stdout);
    }
    bool completed = streq(json_text(outcome, "status"), "completed");
    int status = output_finish(completed ? EXIT_SUCCESS : EXIT_FAILURE);
    if (!quiet || !completed)
        trace_tell_outcome(outcome);
    return status;
}

const struct command agent_send_action = {
    .name = "agent send",
    .summary = "Send a message, follow the turn, and print the answer",
    .flags = {
        [SEND_JSON] = FLAG_FOR_JSON,
        [SEND_ATTACH] = { "--attach", "FILE", "an image or any other file", true },
        [SEND_MODEL] = { "--model", "ID", "another model than the agent's" },
        [SEND_NO_WAIT] = { "--no-wait", NULL, "only print the number of the turn" },
        [SEND_QUIET] = { "--quiet", NULL, "tell no steps" },
    },
    .operands = "AGENT TEXT",
    .operands_min = 2,
    .operands_max = 2,
    .details = "A TEXT of - is read from stdin. Steps go to stderr. Ctrl-C stops the agent.\n"
               "The status is 0 only if the turn completed.\n\n"
               "Examples:\n"
               "  bothy agent send dev 'Why does the build fail?'\n"
               "  bothy agent send dev 'Make the page look like this' --attach mock-up.png\n",
    .run = send_main,
};

enum {
    EVENTS_JSON,
    EVENTS_AFTER,
    EVENTS_FOLLOW,
};

static int events_main(const struct invocation *in)
{
    const char *given = in->values[EVENTS_AFTER];
    uint64_t after = 0;
    if (given && !text_to_u64(given, INT64_MAX, &after))
        return usage_error(in->command, "--after takes an event's number, not %s", given);
    struct error err;
    struct endpoint server;
    cleanup(json_done) json_t *outcome = NULL;
    const struct following following = {
        &server,
        in->operands[0],
        .after = (int64_t)after,
        .endless = in->values[EVENTS_FOLLOW],
        .as_json = in->values[EVENTS_JSON],
    };
    if (connection_find_lasting(&server, &err) < 0 || trace_follow(&following, &outcome, &err) < 0)
        return ask_failed(in, EXIT_FAILURE, &err);
    return output_finish(EXIT_SUCCESS);
}

const struct command agent_events_action = {
    .name = "agent events",
    .summary = "Tell what an agent has done and does, until it is idle",
    .flags = {
        [EVENTS_JSON] = { "--json", NULL, "print each event whole, with its number, on stdout" },
        [EVENTS_AFTER] = { "--after", "N", "start after this event" },
        [EVENTS_FOLLOW] = { "--follow", NULL, "go on while it is idle" },
    },
    .operands = "AGENT",
    .operands_min = 1,
    .operands_max = 1,
    .details = "Leaving stops nothing.\n\n"
               "Example:\n  bothy agent events dev --json | jq 'select(.type == \"checkpoint\")'\n",
    .run = events_main,
};
