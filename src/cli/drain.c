#include "cli/drain.h"

#include "base/io.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/client/connect.h"
#include "cli/commands.h"
#include "cli/output.h"

#include <stdio.h>

#define EXIT_WAIT_MS 100000

static int drain_node(const char *node, const json_t *body, json_t **ret, struct error *err)
{
    struct endpoint server;
    cleanup(buf_done) struct buf path = { .limit = REMOTE_PATH_SIZE };
    buf_adds(&path, "/v1/nodes/");
    text_add_percent_encoded(&path, node);
    buf_adds(&path, "/drain");
    if (!*node || buf_check(&path, err) < 0)
        return error_set(err, EINVAL, "that is not a node's name; `bothy node ls` shows them");
    const struct call_request request = { "POST", buf_str(&path), body, .patient = true };
    if (connection_find_lasting(&server, err) < 0)
        return error_code(err);
    return call_json(&server, &request, ret, err);
}

static int drain_server(const json_t *body, json_t **ret, struct error *err)
{
    struct endpoint server;
    cleanup(call_done) struct call *call = NULL;
    const struct call_request request = { "POST", "/v1/drain", body, .patient = true,
                                          .keeps_open = true };
    if (connection_find_lasting(&server, err) < 0 || call_open(&server, &request, &call, err) < 0 ||
        call_response(call, err) < 0 || call_read_json(call, ret, err) < 0)
        return error_code(err);
    /* The connection ends with the server's process, and so does its hold on the data. */
    if (fd_wait(call_fd(call), POLLRDHUP, clock_ms() + EXIT_WAIT_MS, err) < 0)
        return error_wrap(err, "the server has drained, but has not been seen to exit");
    return 0;
}

int drain_and_report(const struct invocation *in, const char *node)
{
    const char *timeout = flag_value(in, "--timeout");
    uint64_t seconds = 0;
    if (timeout && !text_to_u64(timeout, UINT32_MAX, &seconds))
        return usage_error(in->command, "--timeout takes a whole number of seconds");
    cleanup(json_done) json_t *answer = NULL;
    cleanup(json_done) json_t *body = json_pack("{s:b, s:o*}", "wait", 1, "timeout_s",
                                                timeout ? json_integer((json_int_t)seconds) : NULL);
    struct error err;
    if (!body)
        return command_failed(EXIT_FAILURE, "out of memory");
    if ((node ? drain_node(node, body, &answer, &err) : drain_server(body, &answer, &err)) < 0)
        return ask_failed(in, EXIT_FAILURE, &err);
    json_int_t unfinished = json_int(answer, "unfinished");
    if (flag_value(in, "--json"))
        print_json(answer);
    else if (unfinished)
        printf("stopped when the time was up; unfinished: %lld\n", unfinished);
    else
        puts("drained and stopped");
    return output_finish(unfinished ? EXIT_FAILURE : EXIT_SUCCESS);
}

static int drain_main(const struct invocation *in)
{
    return drain_and_report(in, NULL);
}

const struct command command_drain = {
    .name = "drain",
    .summary = "Stop the server once it has finished its work",
    .flags = { FLAG_FOR_DRAIN_TIMEOUT, FLAG_FOR_JSON },
    .details = "Needs the operator's key. New work is refused meanwhile. Returns once the\n"
               "server has exited, with 0 only if nothing was cut short.\n\n"
               "Example:\n"
               "  bothy drain --timeout 300\n",
    .run = drain_main,
};
