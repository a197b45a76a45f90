#include "guest/files.h"

#include "archive/tar.h"
#include "base/io.h"
#include "guest/behalf.h"
#include "guest/draft.h"
#include "guest/xattrs.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <string.h>
#include <sys/xattr.h>

#define UNSIZED_MAX (64 * MIB)

static const struct tar_limits unpack_limits = { GUEST_UNPACK_BYTES_MAX, GUEST_UNPACK_ENTRIES_MAX };

static const char *path_of(const struct frame *request)
{
    const char *path = field_get_text(request, FIELD_PATH);
    return path ? path : "";
}

/* Files of /proc and /sys tell their size only by being read. */
static bool may_be_unsized(const struct stat *st)
{
    return st->st_blocks == 0 && st->st_size <= getpagesize();
}

int files_read(struct channel *channel, const struct frame *request, struct error *err)
{
    char path[PATH_MAX];
    struct stat st;
    if (behalf_path(path_of(request), path, err) < 0)
        return error_code(err);
    cleanup(fd_done) int fd = file_open_regular(AT_FDCWD, path, O_RDONLY, &st, err);
    if (fd < 0)
        return fd;
    cleanup(buf_done) struct buf whole = { .limit = UNSIZED_MAX };
    if (may_be_unsized(&st) && buf_read_all(&whole, fd, err) < 0)
        return error_wrap(err, "%s", path);

    uint64_t total = may_be_unsized(&st) ? whole.len : (uint64_t)st.st_size;
    uint64_t wanted = field_get_number(request, FIELD_LENGTH);
    uint64_t at = field_get_number(request, FIELD_FROM_END)
                      ? total - MIN(wanted, total)
                      : MIN(field_get_number(request, FIELD_OFFSET), total);
    uint64_t end = wanted && wanted < total - at ? at + wanted : total;

    cleanup(buf_done) struct buf fields = { .limit = GUEST_REPLY_MAX };
    field_add_number(&fields, FIELD_SIZE, end - at);
    field_add_number(&fields, FIELD_OFFSET, at);
    field_add_number(&fields, FIELD_TOTAL, total);
    if (worker_send(channel, GUEST_OK, &fields, err) < 0)
        return error_code(err);

    static char chunk[GUEST_CHUNK_MAX];
    while (at < end) {
        size_t len = MIN(end - at, sizeof(chunk));
        ssize_t n = whole.len ? (ssize_t)len : pread(fd, chunk, len, (off_t)at);
        if (n < 0)
            return error_sys(err, "read %s", path);
        if (n == 0)
            return error_set(err, EIO, "%s shrank while it was being read", path);
        if (channel_send(channel, GUEST_DATA, whole.len ? whole.data + at : chunk, (size_t)n, NEVER,
                         err) < 0)
            return error_code(err);
        at += (uint64_t)n;
    }
    return worker_send(channel, GUEST_END, NULL, err);
}

struct removal {
    const char *path;
    int failure;
};

static void remove_xattr(void *context, const char *name, maybe_unused const char *value,
                         maybe_unused size_t len)
{
    struct removal *removal = context;
    if (removexattr(removal->path, name) < 0)
        removal->failure = errno;
}

/* Gives a written file the owner and the attributes that the request asks for. */
static int label(const char *path, const struct frame *request, struct error *err)
{
    const struct account *owner = behalf_of();
    struct stat st;
    if (owner && geteuid() == 0 && stat(path, &st) == 0 &&
        (st.st_uid != owner->uid || st.st_gid != owner->gid) &&
        chown(path, owner->uid, owner->gid) < 0 && errno != EPERM) /* a mount may fix owners */
        return error_sys(err, "set the owner");

    const char *prefix = field_get_text(request, FIELD_XATTR_PREFIX);
    struct removal removal = { path };
    if (prefix)
        xattrs_visit(path, prefix, remove_xattr, &removal);
    if ((errno = removal.failure))
        return error_sys(err, "remove the old attributes");
    fields_foreach(field, request, FIELD_XATTR) {
        size_t skipped = MIN(strlen(field.data) + 1, field.len);
        if (setxattr(path, field.data, field.data + skipped, field.len - skipped, 0) == 0)
            continue;
        if (errno == ENOSPC)
            return error_set(err, E2BIG, "the file system has no room for %s", field.data);
        return error_sys(err, "set %s", field.data);
    }
    return 0;
}

int files_write(struct channel *channel, const struct frame *request, struct error *err)
{
    char path[PATH_MAX];
    cleanup(draft_done) struct draft draft = { .fd = -1 };
    if (behalf_path(path_of(request), path, err) < 0 ||
        draft_open(path, field_get_number(request, FIELD_MODE) & 07777, &draft, err) < 0)
        return error_code(err);
    if (!draft.in_place && label(draft.temp, request, err) < 0)
        return error_wrap(err, "%s", path);
    cleanup(buf_done) struct buf fields = { .limit = GUEST_REPLY_MAX };
    field_add_text(&fields, FIELD_PATH, path);
    if (worker_send(channel, GUEST_OK, &fields, err) < 0)
        return error_code(err);

    const char *data;
    ssize_t len;
    while ((len = worker_receive(channel, &data, err)) > 0)
        if (fd_write_all(draft.fd, data, (size_t)len, err) < 0)
            return error_wrap(err, "%s", path);
    if (len < 0 || draft_commit(&draft, err) < 0)
        return error_code(err);
    if (draft.in_place && label(draft.target, request, err) < 0)
        return error_wrap(err, "%s", path);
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
