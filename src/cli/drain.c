#include "base/io.h"
#include "base/text.h"
#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/output.h"

#include <stdio.h>

#define EXIT_WAIT_MS 100000

static int drain(const json_t *body, json_t **ret, struct error *err)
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

static int drain_main(const struct invocation *in)
{
    const char *timeout = flag_value(in, "--timeout");
    uint64_t seconds = 0;
    if (timeout && !text_to_u64(timeout, UINT32_MAX, &seconds))
        return usage_error(in->command, "--timeout takes a whole number of seconds");
    cleanup(json_done) json_t *answer = NULL;
    cleanup(json_done) json_t *body = json_pack("{s:b, s:o*}", "wait", 1, "timeout_s",
                                                timeout ? json_integer((json_int_t)seconds) : NULL);
    struct error err;
    if ((body ? drain(body, &answer, &err) : error_memory(&err)) < 0)
        return ask_failed(in, EXIT_FAILURE, &err);
    json_int_t unfinished = json_integer_value(json_object_get(answer, "unfinished"));
    if (flag_value(in, "--json"))
        print_json(answer);
    else if (unfinished)
        printf("stopped when the time was up; unfinished: %lld\n", unfinished);
    else
        puts("drained and stopped");
    return output_finish(unfinished ? EXIT_FAILURE : EXIT_SUCCESS);
}

const struct command command_drain = {
    .name = "drain",
    .summary = "Stop the server once it has finished its work",
    .flags = {
        { "--timeout", "SECONDS", "stop after this long in any case (drain.timeout_s)" },
        FLAG_FOR_JSON,
    },
    .details = "Needs the server's own key. New work is refused meanwhile. Returns once the\n"
               "server has exited, with 0 only if nothing was cut short.\n\n"
               "Example:\n"
               "  bothy drain --timeout 300\n",
    .run = drain_main,
};
