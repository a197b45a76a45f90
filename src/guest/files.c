#include "guest/files.h"

#include "archive/tar.h"
#include "base/io.h"
#include "guest/draft.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <string.h>

static const struct tar_limits unpack_limits = { GUEST_UNPACK_BYTES_MAX, GUEST_UNPACK_ENTRIES_MAX };

static const char *path_of(const struct frame *request)
{
    const char *path = field_get_text(request, FIELD_PATH);
    return path ? path : "";
}

static int send_size(struct channel *channel, uint64_t size, struct error *err)
{
    cleanup(buf_done) struct buf fields = { .limit = GUEST_REPLY_MAX };
    field_add_number(&fields, FIELD_SIZE, size);
    return worker_send(channel, GUEST_OK, &fields, err);
}

int files_read(struct channel *channel, const struct frame *request, struct error *err)
{
    const char *path = path_of(request);
    struct stat st;
    cleanup(fd_done) int fd = file_open_regular(AT_FDCWD, path, O_RDONLY, &st, err);
    if (fd < 0 || send_size(channel, (uint64_t)st.st_size, err) < 0)
        return error_code(err);

    static char chunk[GUEST_CHUNK_MAX];
    for (uint64_t left = (uint64_t)st.st_size; left > 0;) {
        ssize_t n = read(fd, chunk, MIN(left, sizeof(chunk)));
        if (n < 0)
            return error_sys(err, "read %s", path);
        if (n == 0)
            return error_set(err, EIO, "%s shrank while it was being read", path);
        if (channel_send(channel, GUEST_DATA, chunk, (size_t)n, NEVER, err) < 0)
            return error_code(err);
        left -= (uint64_t)n;
    }
    return worker_send(channel, GUEST_END, NULL, err);
}

int files_write(struct channel *channel, const struct frame *request, struct error *err)
{
    const char *path = path_of(request);
    cleanup(draft_done) struct draft draft = { .fd = -1 };
    if (draft_open(path, field_get_number(request, FIELD_MODE) & 07777, &draft, err) < 0 ||
        worker_send(channel, GUEST_OK, NULL, err) < 0)
        return error_code(err);
    const char *data;
    ssize_t len;
    while ((len = worker_receive(channel, &data, err)) > 0)
        if (fd_write_all(draft.fd, data, (size_t)len, err) < 0)
            return error_wrap(err, "%s", path);
    if (len < 0 || draft_commit(&draft, err) < 0)
        return error_code(err);
    draft_done(&draft);
    return worker_send(channel, GUEST_OK, NULL, err);
}

int files_unpack(struct channel *channel, const struct frame *request, struct error *err)
{
    const char *path = path_of(request);
    if (dir_make(AT_FDCWD, path, 0755, err) < 0)
        return error_code(err);
    cleanup(fd_done) int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return error_sys(err, "%s", path);
    if (worker_send(channel, GUEST_OK, NULL, err) < 0 ||
        tar_unpack(dir, &unpack_limits, worker_receive, channel, err) < 0)
        return error_code(err);
    return worker_send(channel, GUEST_OK, NULL, err);
}

static int send_piece(void *channel, const void *data, size_t len, struct error *err)
{
    return len ? channel_send(channel, GUEST_DATA, data, len, NEVER, err) : 0;
}

int files_pack(struct channel *channel, const struct frame *request, struct error *err)
{
    const char *excludes[GUEST_EXCLUDES_MAX];
    struct tar_options options = { .excludes = excludes };
    fields_foreach(field, request, FIELD_EXCLUDE) {
        if (options.exclude_count == ARRAY_LEN(excludes))
            return error_set(err, E2BIG, "more than %d excludes", GUEST_EXCLUDES_MAX);
        excludes[options.exclude_count++] = field.data;
    }
    const char *path = path_of(request);
    cleanup(fd_done) int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 && errno != ENOTDIR)
        return error_sys(err, "%s", path);
    if (root < 0) {
        options.root_name = basename(path);
        root = file_open_regular(AT_FDCWD, path, O_RDONLY, NULL, err);
    }
    if (root < 0 || worker_send(channel, GUEST_OK, NULL, err) < 0 ||
        tar_pack(root, &options, send_piece, channel, err) < 0)
        return error_code(err);
    return worker_send(channel, GUEST_END, NULL, err);
}
