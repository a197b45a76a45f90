#include "store/build.h"

#include "base/fs.h"
#include "base/text.h"

#include <inttypes.h>
#include <sys/fsuid.h>
#include <sys/xattr.h>

struct builder {
    const struct view *view;
    int links; /* a name for each file that has several, by its link id */
    uint16_t uid, gid;
    struct buf path;
    int depth;
};

/* Cheaper than a chown for each file, since neighbours mostly have one owner. */
static void make_as(struct builder *b, uint16_t uid, uint16_t gid)
{
    uid_t first = b->view->disk.first_id;
    if (first && uid != b->uid)
        setfsuid(first + uid);
    if (first && gid != b->gid)
        setfsgid(first + gid);
    b->uid = uid;
    b->gid = gid;
}

static int set_mtime(int fd, const char *name, const struct meta *meta, struct error *err)
{
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { meta->mtime, meta->mtime_ns } };
    int r = name ? utimensat(fd, name, times, AT_SYMLINK_NOFOLLOW) : futimens(fd, times);
    return r < 0 ? error_sys(err, "set the time") : 0;
}

static int set_attributes(int fd, const struct entry *entry, struct error *err)
{
    for (struct xattr xattr = { 0 }; xattr_next(entry, &xattr);)
        if (fsetxattr(fd, xattr.name, xattr.value, xattr.len, 0) < 0)
            return error_sys(err, "set the attribute %s", xattr.name);
    return set_mtime(fd, NULL, &entry->meta, err);
}

static int write_piece(void *fd, uint64_t offset, const char *data, size_t len, struct error *err)
{
    for (size_t done = 0; done < len;) {
        ssize_t n = pwrite(*(int *)fd, data + done, len - done, (off_t)(offset + done));
        if (n < 0)
            return error_sys(err, "write");
        done += (size_t)n;
    }
    return 0;
}

static int make_file(struct builder *b, int dir_fd, const struct entry *entry, struct error *err)
{
    const struct meta *meta = &entry->meta;
    cleanup(fd_done) int fd =
        openat(dir_fd, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, meta->mode & 07777);
    if (fd < 0 || (meta->bytes < meta->size && ftruncate(fd, (off_t)meta->size) < 0))
        return error_sys(err, "create");
    if (content_get(b->view->store, meta, write_piece, &fd, err) < 0)
        return error_code(err);
    /* A write clears these, unless the writer is the host's root. */
    if (meta->mode & (S_ISUID | S_ISGID) && fchmod(fd, meta->mode & 07777) < 0)
        return error_sys(err, "set the mode");
    return set_attributes(fd, entry, err);
}

static int make_other(struct builder *b, int dir_fd, const struct entry *entry, struct error *err)
{
    cleanup(buf_done) struct buf target = { .limit = PATH_MAX };
    bool is_link = S_ISLNK(entry->meta.mode);
    if (is_link && place_read_all(b->view, NULL, entry, &target, err) < 0)
        return error_code(err);
    if ((is_link ? symlinkat(buf_str(&target), dir_fd, entry->name)
                 : mkfifoat(dir_fd, entry->name, entry->meta.mode & 07777)) < 0)
        return error_sys(err, "create");
    return set_mtime(dir_fd, entry->name, &entry->meta, err);
}

static int make_leaf(struct builder *b, int dir_fd, const struct entry *entry, struct error *err)
{
    char link[24];
    if (entry->meta.link) {
        text_format(link, sizeof(link), "%" PRIx64, entry->meta.link);
        if (linkat(b->links, link, dir_fd, entry->name, 0) == 0)
            return 0;
        if (errno != ENOENT)
            return error_sys(err, "link");
    }
    if ((S_ISREG(entry->meta.mode) ? make_file : make_other)(b, dir_fd, entry, err) < 0)
        return error_code(err);
    if (entry->meta.link && linkat(dir_fd, entry->name, b->links, link, 0) < 0)
        return error_sys(err, "link");
    return 0;
}

static int make_whiteout(int dir_fd, const char *name, struct error *err)
{
    return mknodat(dir_fd, name, S_IFWHITEOUT, 0) < 0 ? error_sys(err, "hide %s", name) : 0;
}

static int build_dir(struct builder *b, int dir_fd, const struct tree *new, const struct tree *old,
                     bool bare, struct error *err);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_DEPTH_MAX */
static int make_dir(struct builder *b, int dir_fd, const struct entry *entry,
                    const struct entry *was, bool bare, struct error *err)
{
    bool complete = entry->meta.flags & META_COMPLETE;
    bool merges = was && S_ISDIR(was->meta.mode) && (!complete || was->meta.flags & META_COMPLETE);
    cleanup(tree_done) struct tree new = { 0 };
    cleanup(tree_done) struct tree old = { 0 };
    if (tree_load(b->view->store, &entry->meta, &new, err) < 0 ||
        (merges && tree_load(b->view->store, &was->meta, &old, err) < 0))
        return error_code(err);

    cleanup(fd_done) int fd = -1;
    if (mkdirat(dir_fd, entry->name, 0700) < 0 ||
        (fd = openat(dir_fd, entry->name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
        return error_sys(err, "create");
    bool hides = !bare && !merges && complete;
    if (hides && fsetxattr(fd, disk_opaque_xattr(&b->view->disk), "y", 1, 0) < 0)
        return error_sys(err, "make it opaque");
    if (build_dir(b, fd, &new, &old, bare || hides, err) < 0)
        return error_code(err);
    if (fchmod(fd, entry->meta.mode & 07777) < 0)
        return error_sys(err, "set the mode");
    return set_attributes(fd, entry, err);
}

/* `bare`: nothing shows from below, so there is nothing to hide. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int build_dir(struct builder *b, int dir_fd, const struct tree *new, const struct tree *old,
                     bool bare, struct error *err)
{
    for (const struct entry *was = old->entries; was && was < old->entries + old->count; was++)
        if (!is_whiteout(was) && !tree_find(new, was->name) &&
            make_whiteout(dir_fd, was->name, err) < 0)
            return error_code(err);

    b->depth++;
    for (size_t i = 0; i < new->count; i++) {
        const struct entry *entry = &new->entries[i], *was = tree_find(old, entry->name);
        /* All the names of one file must be in one layer, so those are always written. */
        if (was && entry_equal(entry, was) && !(entry->meta.flags & META_LINKED))
            continue;
        if (path_push(&b->path, entry->name, b->depth, err) < 0)
            return error_code(err);
        make_as(b, entry->meta.uid, entry->meta.gid);
        int r = is_whiteout(entry)          ? bare ? 0 : make_whiteout(dir_fd, entry->name, err)
                         : S_ISDIR(entry->meta.mode) ? make_dir(b, dir_fd, entry, was, bare, err)
                                            : make_leaf(b, dir_fd, entry, err);
        if (r < 0)
            return r;
        path_pop(&b->path);
    }
    b->depth--;
    return 0;
}

int build_layer(const struct view *view, const struct hash *tree, const struct hash *parent,
                int dir_fd, int scratch_fd, struct error *err)
{
    cleanup(tree_done) struct tree new = { 0 };
    cleanup(tree_done) struct tree old = { 0 };
    struct meta totals;
    if (tree_load_root(view->store, tree, &new, &totals, err) < 0 ||
        tree_load_root(view->store, parent, &old, &totals, err) < 0)
        return error_code(err);
    struct builder b = { view, scratch_fd };
    int r = build_dir(&b, dir_fd, &new, &old, false, err);
    make_as(&b, 0, 0);
    if (r < 0 && b.path.len > 0)
        error_prefix(err, "%s", b.path.data);
    buf_done(&b.path);
    return r;
}
