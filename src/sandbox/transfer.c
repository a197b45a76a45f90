#include "sandbox/transfer.h"

#include "base/io.h"
#include "sandbox/files_internal.h"
#include "sandbox/guest_link_internal.h"
#include "wire/fields.h"
#include "wire/guest.h"

#define SIZE_UNKNOWN UINT64_MAX
#define CHECK_MS 250
#define SURE_ROOM (64 * KIB) /* what a local socket takes once it is writable */

struct transfer {
    struct guest_call call;
    uint64_t left; /* of a download */
    transfer_check *wanted;
    void *context;
};

static _Thread_local struct {
    transfer_check *wanted;
    void *context;
} usual;

static struct buf path_fields(const struct sandbox *sandbox, const char *user, const char *path)
{
    struct buf fields = { .limit = GUEST_REQUEST_MAX };
    field_add_text(&fields, FIELD_USER, user ? user : sandbox_user(sandbox));
    field_add_text(&fields, FIELD_PATH, path);
    return fields;
}

int transfer_open(struct sandbox *sandbox, uint32_t type, const struct buf *fields,
                  struct transfer **ret, struct frame *ret_reply, struct error *err)
{
    cleanup(transfer_done) struct transfer *transfer = malloc(sizeof(*transfer));
    if (!transfer)
        return error_memory(err);
    *transfer =
        (struct transfer){ GUEST_CALL_NONE, .wanted = usual.wanted, .context = usual.context };
    struct frame reply;
    if (guest_request(sandbox, type, fields, &transfer->call, &reply, err) < 0)
        return error_code(err);
    transfer->left = type == GUEST_READ_FILE ? field_get_number(&reply, FIELD_SIZE) : SIZE_UNKNOWN;
    if (type == GUEST_READ_FILE && transfer->left > INT64_MAX)
        return guest_nonsense(err);
    *ret = take_ptr(&transfer);
    *ret_reply = reply;
    return 0;
}

int transfer_begin(struct sandbox *sandbox, uint32_t type, const struct buf *fields,
                   struct transfer **ret, struct error *err)
{
    struct frame reply;
    return transfer_open(sandbox, type, fields, ret, &reply, err);
}

int transfer_from_file(struct sandbox *sandbox, const char *path, uint64_t *ret_size,
                       struct transfer **ret, struct error *err)
{
    cleanup(buf_done) struct buf fields = path_fields(sandbox, NULL, path);
    if (transfer_begin(sandbox, GUEST_READ_FILE, &fields, ret, err) < 0)
        return error_code(err);
    *ret_size = (*ret)->left;
    return 0;
}

int transfer_from_tree(struct sandbox *sandbox, const char *user, const char *dir,
                       const char *const *excludes, struct transfer **ret, struct error *err)
{
    cleanup(buf_done) struct buf fields = path_fields(sandbox, user, dir);
    field_add_texts(&fields, FIELD_EXCLUDE, excludes);
    return transfer_begin(sandbox, GUEST_PACK, &fields, ret, err);
}

void transfer_only_while(struct transfer *transfer, transfer_check *wanted, void *context)
{
    transfer->wanted = wanted;
    transfer->context = context;
}

void transfers_only_while(transfer_check *wanted, void *context)
{
    usual.wanted = wanted;
    usual.context = context;
}

static int receive(struct transfer *transfer, struct frame *ret, struct error *err)
{
    for (;;) {
        int64_t deadline = transfer->wanted ? clock_ms() + CHECK_MS : NEVER;
        int r = guest_receive(&transfer->call, deadline, ret, err);
        if (r != -ETIMEDOUT || !transfer->wanted)
            return r;
        if (transfer->wanted(transfer->context, err) < 0)
            return error_code(err);
    }
}

static int transmit(struct transfer *transfer, uint32_t type, const void *data, size_t len,
                    struct error *err)
{
    while (transfer->wanted &&
           fd_wait(transfer->call.channel.fd, POLLOUT, clock_ms() + CHECK_MS, err) == -ETIMEDOUT)
        if (transfer->wanted(transfer->context, err) < 0)
            return error_code(err);
    return guest_send(&transfer->call, type, data, len, err);
}

ssize_t transfer_read(struct transfer *transfer, const char **ret, struct error *err)
{
    struct frame frame;
    if (receive(transfer, &frame, err) < 0)
        return error_code(err);
    bool sized = transfer->left != SIZE_UNKNOWN;
    if (frame.type == GUEST_END && (!sized || transfer->left == 0))
        return 0;
    if (frame.type != GUEST_DATA || frame.len == 0 || frame.len > transfer->left)
        return guest_nonsense(err);
    if (sized)
        transfer->left -= frame.len;
    *ret = frame.data;
    return (ssize_t)frame.len;
}

int transfer_to_file(struct sandbox *sandbox, const char *path, mode_t mode, struct transfer **ret,
                     struct error *err)
{
    cleanup(buf_done) struct buf fields = path_fields(sandbox, NULL, path);
    field_add_number(&fields, FIELD_MODE, mode);
    return transfer_begin(sandbox, GUEST_WRITE_FILE, &fields, ret, err);
}

int transfer_to_tree(struct sandbox *sandbox, const char *user, const char *dir,
                     struct transfer **ret, struct error *err)
{
    cleanup(buf_done) struct buf fields = path_fields(sandbox, user, dir);
    return transfer_begin(sandbox, GUEST_UNPACK, &fields, ret, err);
}

int transfer_to_stdin(struct sandbox *sandbox, const char *process_id, bool close,
                      struct transfer **ret, struct error *err)
{
    cleanup(buf_done) struct buf fields = { .limit = GUEST_REQUEST_MAX };
    field_add_text(&fields, FIELD_ID, process_id);
    field_add_number(&fields, FIELD_KEEP_STDIN, !close);
    return transfer_begin(sandbox, GUEST_FEED, &fields, ret, err);
}

int transfer_write(struct transfer *transfer, const void *data, size_t len, struct error *err)
{
    size_t step = transfer->wanted ? SURE_ROOM : GUEST_CHUNK_MAX;
    for (size_t at = 0; at < len; at += step)
        if (transmit(transfer, GUEST_DATA, (const char *)data + at, MIN(len - at, step), err) < 0)
            return error_code(err);
    return 0;
}

int transfer_finish(struct transfer *transfer, struct error *err)
{
    struct frame reply;
    if (transmit(transfer, GUEST_END, NULL, 0, err) < 0 || receive(transfer, &reply, err) < 0)
        return error_code(err);
    return reply.type == GUEST_OK ? 0 : guest_nonsense(err);
}

int transfer_pour(struct transfer *transfer, tar_source *source, void *context, struct error *err)
{
    const char *piece = NULL;
    ssize_t len;
    while ((len = source(context, &piece, err)) > 0)
        if (transfer_write(transfer, piece, (size_t)len, err) < 0)
            return error_code(err);
    return len < 0 ? error_code(err) : transfer_finish(transfer, err);
}

void transfer_done(struct transfer **transfer)
{
    if (*transfer)
        guest_call_done(&(*transfer)->call);
    mem_done(transfer);
}

int sandbox_write_file(struct sandbox *sandbox, const char *path, const void *data, size_t len,
                       mode_t mode, struct error *err)
{
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (transfer_to_file(sandbox, path, mode, &transfer, err) < 0 ||
        transfer_write(transfer, data, len, err) < 0)
        return error_code(err);
    return transfer_finish(transfer, err);
}
