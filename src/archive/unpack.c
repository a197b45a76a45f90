#include "archive/tar.h"

#include "archive/target.h"
#include "base/io.h"
#include "base/random.h"
#include "base/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>

#define PADDING_MAX (4 * MIB) /* after the end marker; tar pads to 10 KiB */
#define OWNER_MAX 65535
#define NOBODY 65534

const char tar_end_marker[sizeof(tar_end_marker)];

struct unpacker {
    struct archive *archive;
    struct archive_entry *entry; /* the current member */
    struct target target;
    uint64_t bytes, bytes_max;
    tar_source *source;
    void *context;
    struct error *err;
    bool source_failed, source_ended;
};

/* Makes the current member under `name`. -EEXIST if that is taken. Leaves nothing if it fails. */
typedef int member_maker(struct unpacker *u, int parent, const char *name);

static void unpacker_done(struct unpacker *u)
{
    archive_read_free(u->archive);
    target_done(&u->target);
}

static la_ssize_t on_read(struct archive *archive, void *context, const void **ret)
{
    (void)archive;
    struct unpacker *u = context;
    if (u->source_failed || u->source_ended)
        return u->source_failed ? -1 : 0;
    const char *piece = NULL;
    ssize_t len = u->source(u->context, &piece, u->err);
    u->source_failed = len < 0;
    u->source_ended = len == 0;
    *ret = piece;
    return len < 0 ? -1 : len;
}

static int read_error(struct unpacker *u)
{
    if (u->source_failed)
        return error_code(u->err);
    const char *cause = archive_error_string(u->archive);
    return error_set(u->err, EINVAL, "not a valid tar archive: %s", cause ? cause : "damaged");
}

static struct timespec member_mtime(const struct unpacker *u)
{
    return (struct timespec){ archive_entry_mtime(u->entry), archive_entry_mtime_nsec(u->entry) };
}

static mode_t member_mode(const struct unpacker *u)
{
    const struct tar_root *how = u->target.how;
    return how && how->mode ? *how->mode : archive_entry_perm(u->entry) & (how ? 07777 : 01777);
}

static bool is_layer(const struct unpacker *u)
{
    return u->target.how && u->target.how->is_layer;
}

static uid_t owner_in_range(la_int64_t id)
{
    return id < 0 || id > OWNER_MAX ? NOBODY : (uid_t)id;
}

/* Before the mode, since it clears setuid. An empty `name` is `fd` itself. */
static int set_owner(struct unpacker *u, int fd, const char *name)
{
    const struct tar_root *how = u->target.how;
    if (!how || how->owners == TAR_OWNERS_IGNORED)
        return 0;
    bool kept = how->owners == TAR_OWNERS_KEPT;
    uid_t uid = kept ? owner_in_range(archive_entry_uid(u->entry)) : how->uid;
    gid_t gid = kept ? owner_in_range(archive_entry_gid(u->entry)) : how->gid;
    if (fchownat(fd, name, uid, gid, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return error_sys(u->err, "set the owner");
    return 0;
}

static int set_attributes(struct unpacker *u, int fd)
{
    if (set_owner(u, fd, "") < 0)
        return error_code(u->err);
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, member_mtime(u) };
    if (fchmod(fd, member_mode(u)) < 0 || futimens(fd, times) < 0)
        return error_sys(u->err, "set the mode and time");
    return 0;
}

static int fill_file(struct unpacker *u, int fd)
{
    la_int64_t size = archive_entry_size(u->entry);
    if (size < 0 || (uint64_t)size > u->bytes_max - u->bytes)
        return error_set(u->err, EFBIG, "the archive's files hold more than %ju bytes",
                         (uintmax_t)u->bytes_max);
    u->bytes += (uint64_t)size;

    la_int64_t end = 0;
    for (;;) {
        const void *data;
        size_t len;
        la_int64_t offset;
        int r = archive_read_data_block(u->archive, &data, &len, &offset);
        if (r == ARCHIVE_EOF)
            break;
        if (r != ARCHIVE_OK)
            return read_error(u);
        if (offset < end || offset > size || len > (uint64_t)(size - offset))
            return error_set(u->err, EINVAL, "its map of holes does not fit its size");
        if (offset > end && lseek(fd, offset, SEEK_SET) < 0)
            return error_sys(u->err, "seek");
        if (fd_write_all(fd, data, len, u->err) < 0)
            return error_code(u->err);
        if (len > 0)
            end = offset + (la_int64_t)len;
    }
    if (end < size && ftruncate(fd, size) < 0)
        return error_sys(u->err, "extend");
    return set_attributes(u, fd);
}

static int make_file(struct unpacker *u, int parent, const char *name)
{
    cleanup(fd_done) int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(u->err, "create");
    int r = fill_file(u, fd);
    if (r < 0)
        unlinkat(parent, name, 0);
    return r;
}

static int make_symlink(struct unpacker *u, int parent, const char *name)
{
    const char *to = archive_entry_symlink(u->entry);
    if (!to || !*to)
        return error_set(u->err, EINVAL, "the symlink has no target");
    if (symlinkat(to, parent, name) < 0)
        return error_sys(u->err, "make the symlink");
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, member_mtime(u) };
    utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW); /* not every file system keeps one */
    return set_owner(u, parent, name);
}

static int make_fifo(struct unpacker *u, int parent, const char *name)
{
    if (mkfifoat(parent, name, 0600) < 0)
        return error_sys(u->err, "make the FIFO");
    cleanup(fd_done) int fd = openat(parent, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    int r = fd < 0 ? error_sys(u->err, "open") : set_attributes(u, fd);
    if (r < 0)
        unlinkat(parent, name, 0);
    return r;
}

/* What is left of `name` without `count` components, and any "/" and "./" in front of it. */
static const char *stripped(const char *name, uint32_t count)
{
    for (;;) {
        name += strspn(name, "/");
        size_t len = strcspn(name, "/");
        bool is_dot = len == 1 && *name == '.';
        if (len == 0 || (!is_dot && count-- == 0))
            return name;
        name += len;
    }
}

/* Where the member, or the hard link's target, called `name` is. */
static int locate(struct unpacker *u, const char *name, struct place *ret)
{
    const struct tar_root *how = u->target.how;
    if (!how || !name || !*name)
        return place_parse(name, ret, u->err);
    name = how->sole_member ? "." : stripped(name, how->strip);
    char path[PATH_MAX];
    if (!text_format(path, sizeof(path), "./%s/%s", *name && how->below ? how->below : "", name))
        return error_set(u->err, EINVAL, "the name is longer than %d bytes", PATH_MAX - 1);
    return place_parse(path, ret, u->err);
}

static int make_hard_link(struct unpacker *u, int parent, const char *name)
{
    const char *to = archive_entry_hardlink(u->entry);
    struct place place;
    if (locate(u, to, &place) < 0)
        return error_wrap(u->err, "link to %s", to);
    cleanup(fd_done) int from = target_open(&u->target, place.parent, O_PATH, u->err);
    int r = from;
    if (from >= 0)
        r = linkat(from, place.leaf, parent, name, 0) < 0 ? error_sys(u->err, "link to %s", to) : 0;
    if (r == -ENOENT)
        return error_set(u->err, EINVAL, "it links to %s, which does not exist", to);
    return r;
}

/* Not rename() alone, which cannot replace a directory and makes ext4 flush the new file. */
static int move_over(int parent, const char *from, const char *to, struct error *err)
{
    if (unlinkat(parent, to, 0) < 0 && errno != ENOENT &&
        (errno != EISDIR || unlinkat(parent, to, AT_REMOVEDIR) < 0))
        return error_sys(err, "replace");
    return renameat(parent, from, parent, to) < 0 ? error_sys(err, "replace") : 0;
}

static int put_member(struct unpacker *u, int parent, const char *name, member_maker *make)
{
    int r = make(u, parent, name);
    if (r != -EEXIST || u->source_failed)
        return r;
    /* Build it aside: an archive that breaks off must not cost the file that is there. */
    char aside[32] = ".bothy-";
    random_hex(aside + strlen(aside), 16);
    if (make(u, parent, aside) < 0)
        return error_code(u->err);
    r = is_layer(u) ? tree_remove(parent, name, u->err) : 0;
    if (r == 0)
        r = move_over(parent, aside, name, u->err);
    if (r < 0)
        unlinkat(parent, aside, 0);
    return r;
}

/* Leaves a directory that its owner can write into, whatever was there. */
static int put_directory(int parent, const char *name, struct error *err)
{
    if (mkdirat(parent, name, 0700) == 0)
        return 0;
    struct stat st;
    if (errno != EEXIST || fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return error_sys(err, "make the directory");
    if (!S_ISDIR(st.st_mode)) {
        if (unlinkat(parent, name, 0) < 0 || mkdirat(parent, name, 0700) < 0)
            return error_sys(err, "replace");
    } else if ((st.st_mode & S_IRWXU) != S_IRWXU) {
        if (fchmodat(parent, name, (st.st_mode & 07777) | S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
            return error_sys(err, "make the directory writable");
    }
    return 0;
}

static int unpack_directory(struct unpacker *u, int parent, const struct place *place)
{
    /* Files that are copied to lib/ must not cost a system its link to usr/lib. */
    struct stat st;
    if (u->target.how && !is_layer(u) && readlinkat(parent, place->leaf, (char[1]){ 0 }, 1) > 0 &&
        fstatat(parent, place->leaf, &st, 0) == 0 && S_ISDIR(st.st_mode))
        return 0;
    if (put_directory(parent, place->leaf, u->err) < 0 || set_owner(u, parent, place->leaf) < 0)
        return error_code(u->err);
    return target_defer(&u->target, place, member_mode(u), member_mtime(u), u->err);
}

static int unpack_member(struct unpacker *u)
{
    const struct tar_root *how = u->target.how;
    struct place place;
    place.leaf[0] = '\0';
    if (locate(u, archive_entry_pathname(u->entry), &place) < 0 ||
        target_count_entry(&u->target, u->err) < 0)
        return error_code(u->err);
    mode_t type = archive_entry_filetype(u->entry);
    if (!place.leaf[0])
        return type == AE_IFDIR ? 0 : error_set(u->err, EINVAL, "the root must be a directory");
    if (is_layer(u) && text_after(place.leaf, WHITEOUT_PREFIX))
        return whiteout_apply(&u->target, &place, u->err);
    int parent = target_parent(&u->target, &place, u->err);
    if (parent < 0 || (is_layer(u) && whiteout_exempt(&u->target, parent, place.leaf, u->err) < 0))
        return error_code(u->err);

    if (archive_entry_hardlink(u->entry))
        return put_member(u, parent, place.leaf, make_hard_link);
    switch (type) {
    case AE_IFREG:
        return put_member(u, parent, place.leaf, make_file);
    case AE_IFLNK:
        return put_member(u, parent, place.leaf, make_symlink);
    case AE_IFDIR:
        return unpack_directory(u, parent, &place);
    default:
        if (!how)
            return error_set(u->err, EINVAL, "it is not a file, a directory or a link");
        return type == AE_IFIFO ? put_member(u, parent, place.leaf, make_fifo) : 0;
    }
}

static int unpack_members(struct unpacker *u)
{
    for (;;) {
        int r = archive_read_next_header(u->archive, &u->entry);
        if (r == ARCHIVE_EOF)
            break;
        /* A PAX name that is not ASCII "cannot be converted", and so keeps its bytes. */
        if (r != ARCHIVE_OK && (r != ARCHIVE_WARN || archive_errno(u->archive) != EILSEQ))
            return read_error(u);
        if (unpack_member(u) < 0) {
            const char *name = archive_entry_pathname(u->entry);
            return u->source_failed ? error_code(u->err)
                                    : error_wrap(u->err, "%s", name ? name : "a member");
        }
    }
    /* libarchive also calls it the end when the input just stops between two members. Some
     * tools write layers so, and those have digests. */
    if (!is_layer(u) &&
        archive_filter_bytes(u->archive, 0) == archive_read_header_position(u->archive))
        return error_set(u->err, EINVAL, "the tar archive is truncated: it has no end marker");
    return 0;
}

static int skip_padding(struct unpacker *u)
{
    for (size_t total = 0; total <= PADDING_MAX;) {
        const void *piece;
        la_ssize_t len = on_read(u->archive, u, &piece);
        if (len <= 0)
            return len < 0 ? error_code(u->err) : 0;
        total += (size_t)len;
    }
    return error_set(u->err, EINVAL, "more than %zu bytes follow the end of the tar archive",
                     PADDING_MAX);
}

/* Makes the directory that members go into, which an empty archive must leave too. */
static int make_below(struct unpacker *u)
{
    const struct tar_root *how = u->target.how;
    if (!how || !how->below || how->sole_member)
        return 0;
    char path[PATH_MAX];
    struct place place;
    text_format(path, sizeof(path), "./%s/member", how->below);
    if (place_parse(path, &place, u->err) < 0 || target_parent(&u->target, &place, u->err) < 0)
        return error_code(u->err);
    return 0;
}

static int unpack(int dir_fd, const struct tar_root *how, struct tar_limits *left,
                  tar_source *source, void *context, struct error *err)
{
    cleanup(unpacker_done) struct unpacker u = {
        .archive = archive_read_new(),
        .bytes_max = left->bytes,
        .source = source,
        .context = context,
        .err = err,
    };
    target_init(&u.target, dir_fd, how, left->entries);
    if (!u.archive || archive_read_support_format_tar(u.archive) != ARCHIVE_OK ||
        (is_layer(&u) && archive_read_support_format_empty(u.archive) != ARCHIVE_OK))
        return error_memory(err);
    if (make_below(&u) < 0)
        return error_code(err);
    if (archive_read_open(u.archive, &u, NULL, on_read, NULL) != ARCHIVE_OK)
        return read_error(&u);

    int r = unpack_members(&u);
    /* After a failure too, or the directories made so far would stay private. */
    struct error later;
    int finished = target_finish(&u.target, r < 0 ? &later : err);
    if (r < 0 || finished < 0)
        return error_code(err);
    left->bytes -= u.bytes;
    left->entries -= u.target.entries;
    return skip_padding(&u);
}

int tar_unpack(int dir_fd, const struct tar_limits *limits, tar_source *source, void *context,
               struct error *err)
{
    struct tar_limits left = *limits;
    return unpack(dir_fd, NULL, &left, source, context, err);
}

int tar_unpack_root(const struct tar_root *how, struct tar_limits *left, tar_source *source,
                    void *context, struct error *err)
{
    cleanup(fd_done) int root = open("/", O_PATH | O_CLOEXEC);
    return root < 0 ? error_sys(err, "open /") : unpack(root, how, left, source, context, err);
}
