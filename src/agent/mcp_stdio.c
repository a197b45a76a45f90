/* A program in the agent's sandbox, which reads and writes one message a line. It ends with its
 * session, or with the server. */
#include "agent/mcp_transport.h"

#include "sandbox/process.h"
#include "sandbox/transfer.h"

#include <string.h>

static json_t *arguments_of(const json_t *spec)
{
    json_t *words = json_pack("[O]", json_object_get(spec, "command"));
    json_t *args = json_object_get(spec, "args");
    if (args && json_array_extend(words, args) < 0)
        json_done(&words);
    return words;
}

static json_t *variables_of(const json_t *spec)
{
    json_t *items = json_array(), *value;
    const char *name;
    json_object_foreach(json_object_get(spec, "env"), name, value)
        if (json_array_append_new(items, json_sprintf("%s=%s", name, json_string_value(value))) < 0)
            json_done(&items);
    return items;
}

static int start(struct mcp *mcp, struct error *err)
{
    cleanup(json_done) json_t *words = arguments_of(mcp->spec), *items = variables_of(mcp->spec);
    cleanup(mem_done) const char **argv = json_texts(words), **env = json_texts(items);
    if (!words || !items || !argv || !env)
        return error_memory(err);
    const struct process_spec spec = {
        .argv = argv,
        .env = env,
        .cwd = json_string_value(json_object_get(mcp->spec, "cwd")),
        .label = mcp->name,
        .keep_stdin = true,
        .kill_on_close = true,
    };
    struct sandbox *borrowed;
    if (turn_sandbox(mcp->turn, NULL, &borrowed, err) < 0 ||
        sandbox_find_any(turn_config(mcp->turn)->kit.engine, sandbox_id(borrowed), &mcp->sandbox,
                         err) < 0)
        return error_code(err);
    return process_start(mcp->sandbox, &spec, &mcp->process, err);
}

static int take_output(struct mcp *mcp, const char *data, size_t len, struct error *err)
{
    for (const char *end = data + len, *next; data < end; data = next) {
        const char *newline = memchr(data, '\n', (size_t)(end - data));
        next = newline ? newline + 1 : end;
        buf_add(&mcp->unread, data, (size_t)(next - data));
        if (mcp->unread.error)
            return error_set(err, EFBIG, "it wrote a line of over %zu MiB", MCP_MESSAGE_MAX / MIB);
        if (!newline)
            break;
        if (mcp_receive(mcp, mcp->unread.data, mcp->unread.len, err) < 0)
            return error_code(err);
        buf_clear(&mcp->unread);
    }
    return 0;
}

static int tell_exit(const struct mcp *mcp, int code, struct error *err)
{
    cleanup(buf_done) struct buf said = { .limit = 4 * KIB };
    excerpt_write(&mcp->complaints, &said);
    return error_set(err, EPIPE, "it exited with status %d%s%s", code, said.len ? ": " : "",
                     buf_str(&said));
}

static int await_answer(struct mcp *mcp, struct error *err)
{
    int r = 0;
    while (r == 0 && !mcp->answer) {
        struct process_event event;
        r = process_next(mcp->process, 0, &event, err);
        if (r == -ETIMEDOUT)
            r = mcp_wait(mcp, process_fd(mcp->process), NEVER, err);
        else if (r == 0 && event.kind == PROCESS_EXIT)
            r = tell_exit(mcp, event.exit.code, err);
        else if (r == 0 && event.kind == PROCESS_STDOUT)
            r = take_output(mcp, event.data, event.len, err);
        else if (r == 0)
            excerpt_add(&mcp->complaints, event.data, event.len);
        if (r == 0 && !mcp->answer)
            r = mcp_wait(mcp, -1, 0, err);
    }
    return r;
}

static int still_wanted(void *mcp, struct error *err)
{
    return mcp_wait(mcp, -1, 0, err);
}

static int send_by_line(struct mcp *mcp, const struct buf *message, bool asks, struct error *err)
{
    if (!mcp->process && start(mcp, err) < 0)
        return error_code(err);
    cleanup(transfer_done) struct transfer *input = NULL;
    int r = transfer_to_stdin(mcp->sandbox, process_record(mcp->process)->id, false, &input, err);
    if (r == -ESRCH && *mcp->version) /* a restore, say, has ended it since the last call */
        return error_set(err, ESTALE, "it has exited");
    if (r == 0) {
        transfer_only_while(input, still_wanted, mcp);
        if ((r = transfer_write(input, message->data, message->len, err)) == 0)
            r = transfer_finish(input, err);
    }
    bool gone = r == -ESRCH || r == -EPIPE; /* its exit will say why */
    return asks && (r == 0 || gone) ? await_answer(mcp, err) : r;
}

static void end_program(struct mcp *mcp)
{
    process_done(&mcp->process);
    sandbox_done(&mcp->sandbox);
}

const struct mcp_transport mcp_over_stdio = { send_by_line, end_program };
