/* Bodies that stream between the client and a sandbox, a piece at a time. */
#include "api/route.h"
#include "api/workspace_path.h"
#include "sandbox/transfer.h"

static int file_path(const struct call *call, char ret[static PATH_MAX], struct error *err)
{
    const char *path = call_param(call, "path");
    if (*path == '\0')
        return error_set(err, EINVAL, "the file's path is missing: use file/workspace/NAME");
    return workspace_path("/", path, ret, err);
}

int handle_file_read(struct call *call, struct error *err)
{
    char path[PATH_MAX];
    uint64_t size;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (file_path(call, path, err) < 0 || call_find_sandbox(call, &sandbox, err) < 0 ||
        transfer_from_file(sandbox, path, &size, &transfer, err) < 0)
        return error_code(err);

    /* A browser must never run a sandbox's file as a page of this origin. */
    http_add_header(call->request, "X-Content-Type-Options", "nosniff");
    http_stream_begin(call->request, 200, "application/octet-stream", size);
    for (;;) {
        const char *piece = NULL;
        ssize_t n = transfer_read(transfer, &piece, err);
        if (n <= 0)
            return n < 0 ? error_code(err) : http_stream_end(call->request, NULL, 0, err);
        if (http_stream_send(call->request, piece, (size_t)n, err) < 0)
            return error_code(err);
    }
}

/* Feeds the whole body to `transfer`, and responds. `if_empty` refuses an empty one. */
static int upload(struct call *call, struct transfer *transfer, const char *if_empty,
                  struct error *err)
{
    const char *piece = NULL;
    ssize_t n = http_body_read(call->request, &piece, err);
    if (n == 0 && if_empty)
        return error_set(err, EINVAL, "%s", if_empty);
    for (; n > 0; n = http_body_read(call->request, &piece, err))
        if (transfer_write(transfer, piece, (size_t)n, err) < 0)
            return error_code(err);
    if (n < 0 || transfer_finish(transfer, err) < 0)
        return error_code(err);
    call_respond_ok(call);
    return 0;
}

int handle_file_write(struct call *call, struct error *err)
{
    char path[PATH_MAX];
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (file_path(call, path, err) < 0 || call_ensure_sandbox(call, &sandbox, err) < 0 ||
        transfer_to_file(sandbox, path, 0, &transfer, err) < 0)
        return error_code(err);
    return upload(call, transfer, NULL, err);
}

int handle_hydrate(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (call_ensure_sandbox(call, &sandbox, err) < 0 ||
        transfer_to_tree(sandbox, SANDBOX_WORKSPACE, &transfer, err) < 0)
        return error_code(err);
    return upload(call, transfer, "the request's body is empty: send a tar archive", err);
}

int handle_stdin(struct call *call, struct error *err)
{
    bool close;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (call_query_flag(call, "close", &close, err) < 0 ||
        call_find_sandbox(call, &sandbox, err) < 0 ||
        transfer_to_stdin(sandbox, call_param(call, "process"), close, &transfer, err) < 0)
        return error_code(err);
    http_body_expect_pauses(call->request);
    return upload(call, transfer, NULL, err);
}
