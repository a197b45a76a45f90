#include "guest/worker.h"

#include "base/io.h"
#include "base/text.h"
#include "guest/behalf.h"
#include "guest/files.h"
#include "guest/install.h"
#include "guest/probe.h"
#include "guest/room.h"
#include "guest/tools/tools.h"
#include "guest/volume.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

static const struct {
    uint32_t type;
    worker_handler *handle;
} handlers[] = {
    { GUEST_READ_FILE, files_read },
    { GUEST_WRITE_FILE, files_write },
    { GUEST_UNPACK, files_unpack },
    { GUEST_INSTALL, install_archive },
    { GUEST_FURNISH, install_furniture },
    { GUEST_PACK, files_pack },
    { GUEST_TOOL, tools_serve },
    { GUEST_PROBE, probe_port },
    { GUEST_VOLUME_STAT, volume_serve_stat },
    { GUEST_VOLUME_LIST, volume_serve_list },
    { GUEST_VOLUME_READ, volume_serve_read },
    { GUEST_VOLUME_WRITE, volume_serve_write },
    { GUEST_VOLUME_MKDIR, volume_serve_mkdir },
    { GUEST_VOLUME_CHANGE, volume_serve_change },
    { GUEST_VOLUME_REMOVE, volume_serve_remove },
};

struct buf error_fields(const struct error *err)
{
    struct buf fields = { .limit = GUEST_REPLY_MAX };
    field_add_number(&fields, FIELD_ERRNO, (uint64_t)err->code);
    field_add_text(&fields, FIELD_MESSAGE, err->message);
    return fields;
}

int worker_send(struct channel *channel, uint32_t type, const struct buf *fields, struct error *err)
{
    if (!fields)
        return channel_send(channel, type, NULL, 0, NEVER, err);
    if (buf_check(fields, err) < 0)
        return error_code(err);
    return channel_send(channel, type, fields->data, fields->len, NEVER, err);
}

ssize_t worker_receive(void *channel, const char **ret, struct error *err)
{
    struct frame frame;
    do {
        if (channel_receive(channel, NEVER, &frame, err) < 0)
            return error_code(err);
        if (frame.type != GUEST_DATA)
            return frame.type == GUEST_END ? 0 : error_set(err, EPROTO, "the upload is malformed");
    } while (frame.len == 0);
    *ret = frame.data;
    return (ssize_t)frame.len;
}

static int work(worker_handler *handle, struct channel *channel, const struct frame *request,
                struct error *err)
{
    struct account account;
    bool on_behalf = field_get_number(request, FIELD_ON_BEHALF);
    if (account_find(field_get_text(request, FIELD_USER), &account, err) < 0) {
        err->code = on_behalf ? EKEYREJECTED : err->code;
        return error_code(err);
    }
    if ((on_behalf ? behalf_begin : account_become)(&account) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_sys(err, "change user");

    /* The request lies in the channel's buffer, which the next frame would overwrite. */
    cleanup(buf_done) struct buf copy = { .limit = request->len };
    buf_add(&copy, request->data, request->len);
    if (buf_check(&copy, err) < 0)
        return error_code(err);
    return handle(channel, &(struct frame){ request->type, copy.data, copy.len }, err);
}

int worker_start(struct channel *channel, const struct frame *request, struct error *err)
{
    size_t i = 0;
    while (i < ARRAY_LEN(handlers) && handlers[i].type != request->type)
        i++;
    if (i == ARRAY_LEN(handlers))
        return error_set(err, ENOSYS,
                         "this sandbox was started by an older bothy, which lacks that");
    pid_t pid = fork();
    if (pid < 0)
        return error_set(err, EAGAIN, "the sandbox is at its limit of processes or memory");
    if (pid > 0)
        return 0;

    fds_close_except(&channel->fd, 1);
    signal(SIGXFSZ, SIG_IGN);
    if (work(handlers[i].handle, channel, request, err) == 0)
        _exit(EXIT_SUCCESS);
    if (err->code == EFBIG && room_is_barred() && text_ends_with(err->message, strerror(EFBIG)))
        error_format(err, EDQUOT, "the sandbox is out of disk space, and was stopped from writing");
    struct buf fields = error_fields(err);
    _exit(worker_send(channel, GUEST_ERROR, &fields, err) < 0 ? 2 : 1);
}
