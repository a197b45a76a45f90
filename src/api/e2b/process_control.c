/* Finding processes, and the calls on one that runs. */
#include "api/e2b/process.h"
#include "api/fields.h"
#include "api/handlers/transfers.h"
#include "base/base64.h"
#include "base/text.h"
#include "sandbox/transfer.h"

#include <signal.h>

#define LISTED_BYTES_MAX (64 * MIB)

static bool is_live(const struct process_record *record)
{
    return !record->ended_ms && !record->slain;
}

/* Gives NULL for a process that has just gone, or has ended and lost its memo. */
static int read_memo(struct sandbox *sandbox, const struct process_record *record, size_t *total,
                     json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = PROCESS_MEMO_MAX };
    int r = process_memo(sandbox, record->id, &text, err);
    if (r < 0 || text.len == 0)
        return r == -ESRCH ? 0 : r;
    *total += text.len;
    if (*total > LISTED_BYTES_MAX)
        return error_set(err, EMSGSIZE, "the processes' commands are over %zu bytes in all",
                         LISTED_BYTES_MAX);
    return json_parse(text.data, text.len, ret, err);
}

struct search {
    struct sandbox *sandbox;
    const char *tag; /* NULL if the pid has done the selecting */
    bool live, found;
    size_t memo_bytes;
    struct process_record *ret;
};

static int consider(const struct process_record *record, void *context, struct error *err)
{
    struct search *search = context;
    if (search->found || (search->live && !is_live(record)))
        return 0;
    cleanup(json_done) json_t *memo = NULL;
    if (search->tag && read_memo(search->sandbox, record, &search->memo_bytes, &memo, err) < 0)
        return error_code(err);
    search->found = !search->tag || streq(json_text(memo, "tag"), search->tag);
    *search->ret = *record;
    return 0;
}

int e2b_process_find(struct call *call, const json_t *request, bool live,
                     struct process_record *ret, struct error *err)
{
    const json_t *selector = json_object_get(request, "process");
    struct process_record record;
    struct search search = { .sandbox = call->sandbox, .live = live, .ret = &record };
    uint64_t pid = UINT64_MAX;
    if (field_count(selector, "pid", UINT32_MAX, &pid, err) < 0 ||
        field_text(selector, "tag", &search.tag, err) < 0)
        return error_code(err);
    if ((pid != UINT64_MAX) == (search.tag != NULL))
        return error_set(err, EINVAL, "process must have either a pid or a tag");
    bool possible = search.tag ? *search.tag != '\0' : pid > 0 && pid <= INT32_MAX;
    if (possible && process_list_rejoinable(call->sandbox, search.tag ? 0 : (int)pid, consider,
                                            &search, err) < 0)
        return error_code(err);
    if (!search.found)
        return search.tag ? error_set(err, ESRCH, "process with tag %s not found", search.tag)
                          : error_set(err, ESRCH, "process with pid %ju not found", (uintmax_t)pid);
    *ret = record;
    return 0;
}

struct listing {
    struct sandbox *sandbox;
    size_t memo_bytes;
    json_t *entries;
};

static int add_entry(const struct process_record *record, void *context, struct error *err)
{
    struct listing *listing = context;
    cleanup(json_done) json_t *entry = NULL;
    if (is_live(record) &&
        read_memo(listing->sandbox, record, &listing->memo_bytes, &entry, err) < 0)
        return error_code(err);
    if (entry && (json_object_set_new(entry, "pid", json_integer(record->pid)) < 0 ||
                  json_array_insert(listing->entries, 0, entry) < 0))
        return error_memory(err);
    return 0;
}

int handle_e2b_process_list(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *request = NULL;
    cleanup(json_done) json_t *entries = json_array();
    struct listing listing = { .sandbox = call->sandbox, .entries = entries };
    if (call_read_object(call, &request, err) < 0 ||
        process_list_rejoinable(call->sandbox, 0, add_entry, &listing, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{s:O}", "processes", entries));
    return 0;
}

typedef int process_action(struct call *call, const struct process_record *process,
                           const json_t *request, struct error *err);

static int act(struct call *call, process_action *action, struct error *err)
{
    cleanup(json_done) json_t *request = NULL;
    struct process_record process;
    if (call_read_object(call, &request, err) < 0 ||
        e2b_process_find(call, request, true, &process, err) < 0 ||
        action(call, &process, request, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_object());
    return 0;
}

static int feed(struct call *call, const char *id, const struct buf *data, bool close,
                struct error *err)
{
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (transfer_to_stdin(call->sandbox, id, close, &transfer, err) < 0)
        return error_code(err);
    call_bind_transfer(call, transfer);
    if (transfer_write(transfer, data->data, data->len, err) < 0)
        return error_code(err);
    return transfer_finish(transfer, err);
}

static int send_input(struct call *call, const struct process_record *process,
                      const json_t *request, struct error *err)
{
    const json_t *input = json_object_get(request, "input");
    const char *kind = process->terminal ? "pty" : "stdin", *encoded = NULL;
    if (field_text(input, kind, &encoded, err) < 0)
        return error_code(err);
    if (!encoded)
        return error_set(err, EINVAL,
                         "the process has %s terminal, so its input must come as input.%s",
                         process->terminal ? "a" : "no", kind);
    cleanup(buf_done) struct buf data = { .limit = CONNECT_MESSAGE_MAX };
    if (base64_decode(&data, encoded, strlen(encoded), err) < 0 || buf_check(&data, err) < 0)
        return error_wrap(err, "input.%s", kind);
    int r = feed(call, process->id, &data, false, err);
    return r == -EPIPE ? error_set(err, EPIPE, "stdin not enabled or closed") : r;
}

int handle_e2b_process_input(struct call *call, struct error *err)
{
    return act(call, send_input, err);
}

static int stream_input(struct connect_stream *stream, const json_t *first, struct error *err)
{
    struct process_record process;
    if (e2b_process_find(stream->call, json_object_get(first, "start"), true, &process, err) < 0)
        return error_code(err);
    for (;;) {
        cleanup(json_done) json_t *message = NULL;
        int r = connect_receive(stream, &message, err);
        if (r <= 0)
            return r < 0 ? r : connect_send(stream, json_object(), err);
        if (!json_object_get(message, "keepalive") &&
            send_input(stream->call, &process, json_object_get(message, "data"), err) < 0)
            return error_code(err);
    }
}

int handle_e2b_process_stream_input(struct call *call, struct error *err)
{
    return connect_serve_upload(call, stream_input, err);
}

static int close_stdin(struct call *call, const struct process_record *process,
                       maybe_unused const json_t *request, struct error *err)
{
    if (process->terminal)
        return error_set(err, EINVAL, "a terminal's input cannot be closed; send Ctrl+D (0x04)");
    int r = feed(call, process->id, &(struct buf){ 0 }, true, err);
    return r == -EPIPE ? 0 : r;
}

int handle_e2b_process_close_stdin(struct call *call, struct error *err)
{
    return act(call, close_stdin, err);
}

static bool asks_for(const json_t *request, const char *name, int number)
{
    return streq(json_text(request, "signal"), name) || json_int(request, "signal") == number;
}

static int send_signal(struct call *call, const struct process_record *process,
                       const json_t *request, struct error *err)
{
    if (asks_for(request, "SIGNAL_SIGKILL", SIGKILL))
        return process_slay(call->sandbox, process->id, err);
    if (!asks_for(request, "SIGNAL_SIGTERM", SIGTERM))
        return error_set(err, EINVAL, "signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    struct process_record after;
    int r = process_signal(call->sandbox, process->id, SIGTERM, &after, err);
    return r == -ECHILD ? error_set(err, ESRCH, "the process has exited") : r;
}

int handle_e2b_process_signal(struct call *call, struct error *err)
{
    return act(call, send_signal, err);
}

int e2b_terminal_size(const json_t *request, struct terminal_size *ret, struct error *err)
{
    const json_t *size = json_object_get(json_object_get(request, "pty"), "size");
    uint64_t columns = 0, rows = 0;
    if (field_count(size, "cols", UINT16_MAX, &columns, err) < 0 ||
        field_count(size, "rows", UINT16_MAX, &rows, err) < 0)
        return error_code(err);
    *ret = (struct terminal_size){ columns ? (uint16_t)columns : 80, rows ? (uint16_t)rows : 24 };
    return 0;
}

static int update(struct call *call, const struct process_record *process, const json_t *request,
                  struct error *err)
{
    struct terminal_size size;
    if (!json_is_object(json_object_get(request, "pty")))
        return 0;
    if (e2b_terminal_size(request, &size, err) < 0)
        return error_code(err);
    return process_set_size(call->sandbox, process->id, size, err);
}

int handle_e2b_process_update(struct call *call, struct error *err)
{
    return act(call, update, err);
}
