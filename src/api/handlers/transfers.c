/* Bodies that stream between the client and a sandbox, a piece at a time. */
#include "api/handlers/transfers.h"
#include "api/handlers/checkpoints.h"
#include "api/handlers/command.h"
#include "api/route.h"
#include "api/workspace_path.h"
#include "http/url.h"
#include "sandbox/transfer.h"

#include <string.h>

static int file_path(const struct call *call, char ret[static PATH_MAX], struct error *err)
{
    /* Checked, as the bridge does. The path is absolute, so a session changes nothing. */
    const char *session, *path = call_param(call, "path");
    if (call_session(call, &session, err) < 0)
        return error_code(err);
    if (*path == '\0')
        return error_set(err, EINVAL, "the file's path is missing: use file/workspace/NAME");
    return workspace_path("/", path, ret, err);
}

ssize_t body_source(void *request, const char **ret, struct error *err)
{
    return http_body_read(request, ret, err);
}

int respond_with_transfer(struct call *call, struct transfer *transfer, uint64_t size,
                          struct error *err)
{
    const char *piece = NULL;
    ssize_t n = transfer_read(transfer, &piece, err);
    if (n < 0)
        return error_code(err);
    /* A browser must never run a sandbox's file as a page of this origin. */
    http_add_header(call->request, "X-Content-Type-Options", "nosniff");
    http_stream_begin(call->request, 200, "application/octet-stream", size);
    for (; n > 0; n = transfer_read(transfer, &piece, err))
        if (http_stream_send(call->request, piece, (size_t)n, err) < 0)
            return error_code(err);
    return n < 0 ? error_code(err) : http_stream_end(call->request, NULL, 0, err);
}

int handle_file_read(struct call *call, struct error *err)
{
    char path[PATH_MAX];
    cleanup(buf_done) struct buf checkpoint = { .limit = HTTP_HEAD_MAX };
    int is_old = url_query_get(call->request->query, "checkpoint", &checkpoint, err);
    if (is_old < 0 || file_path(call, path, err) < 0)
        return error_code(err);
    if (is_old)
        return respond_with_old_file(call, buf_str(&checkpoint), path, err);

    uint64_t size;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        transfer_from_file(sandbox, path, &size, &transfer, err) < 0)
        return error_code(err);
    return respond_with_transfer(call, transfer, size, err);
}

/* Cuts `text` at its commas. The list ends in NULL, and is released with free(). */
static int split_excludes(char *text, const char ***ret, struct error *err)
{
    cleanup(mem_done) const char **list = calloc(strlen(text) / 2 + 2, sizeof(*list));
    if (!list)
        return error_memory(err);
    size_t count = 0;
    for (char *item; (item = strsep(&text, ","));) {
        if (strstr(item, ".."))
            return error_set(err, EINVAL, "excludes must not contain \"..\"");
        if (*item)
            list[count++] = item;
    }
    *ret = take_ptr(&list);
    return 0;
}

/* What persist and hydrate work on, and as whom. */
struct tree {
    struct buf path, user;
};

static void tree_done(struct tree *tree)
{
    buf_done(&tree->path);
    buf_done(&tree->user);
}

/* Any path will do, as for the tools: it resolves inside the sandbox. */
static int read_tree(const struct call *call, struct tree *tree, struct error *err)
{
    tree->path.limit = tree->user.limit = HTTP_HEAD_MAX;
    int found = url_query_get(call->request->query, "path", &tree->path, err);
    if (found < 0 || url_query_get(call->request->query, "user", &tree->user, err) < 0)
        return error_code(err);
    if (!found)
        buf_adds(&tree->path, SANDBOX_WORKSPACE);
    if (buf_str(&tree->path)[0] != '/' || tree->path.len >= PATH_MAX)
        return error_set(err, EINVAL, "path must be absolute, and under %d bytes", PATH_MAX);
    return 0;
}

int handle_persist(struct call *call, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = HTTP_HEAD_MAX };
    cleanup(mem_done) const char **excludes = NULL;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(transfer_done) struct transfer *transfer = NULL;
    cleanup(tree_done) struct tree tree = { 0 };
    if (read_tree(call, &tree, err) < 0 ||
        url_query_get(call->request->query, "excludes", &text, err) < 0 ||
        (text.len > 0 && split_excludes(text.data, &excludes, err) < 0) ||
        call_find_sandbox(call, &sandbox, err) < 0)
        return error_code(err);
    if (transfer_from_tree(sandbox, tree.user.len ? tree.user.data : NULL, tree.path.data, excludes,
                           &transfer, err) == 0 &&
        respond_with_transfer(call, transfer, HTTP_LENGTH_UNKNOWN, err) == 0)
        return 0;
    /* Whatever is wrong with the files, the request was sound and the sandbox is there. */
    if (err->code == ENOENT || err->code == ENOTDIR || err->code == EACCES || err->code == ELOOP)
        err->code = EIO;
    return error_code(err);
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
    cleanup(tree_done) struct tree tree = { 0 };
    if (read_tree(call, &tree, err) < 0 || call_ensure_sandbox(call, &sandbox, err) < 0 ||
        transfer_to_tree(sandbox, tree.user.len ? tree.user.data : NULL, tree.path.data, &transfer,
                         err) < 0)
        return error_code(err);
    return upload(call, transfer, "the request's body is empty: send a tar archive", err);
}

static int check_present(void *request, struct error *err)
{
    int r = http_wait(request, -1, 0, err);
    return r == -ETIMEDOUT ? 0 : r;
}

void call_bind_transfer(const struct call *call, struct transfer *transfer)
{
    transfer_only_while(transfer, check_present, call->request);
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
    call_bind_transfer(call, transfer);
    return upload(call, transfer, NULL, err);
}
