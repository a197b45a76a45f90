#include "store/build.h"

#include "base/fs.h"
#include "base/lock.h"
#include "base/text.h"
#include "store/crew.h"

#include <inttypes.h>
#include <sys/fsuid.h>
#include <sys/xattr.h>

#define ENTRIES_A_THREAD 200 /* fewer are written before another has opened the store */

/* A directory that has been made, and has yet to be filled. */
struct task {
    int fd;
    struct meta new, old;
    bool bare; /* nothing shows from below, so there is nothing to hide */
    int depth;
    struct buf path;
};

struct site {
    const struct view *view;
    struct crew *crew;
    pthread_mutex_t links_lock;
    int links; /* a name for each file that has several, by its link id */
};

/* One for each thread. */
struct builder {
    struct site *site;
    struct view view;
    uint16_t uid, gid;
};

/* Cheaper than a chown for each file, since neighbours mostly have one owner. */
static void make_as(struct builder *b, uint16_t uid, uint16_t gid)
{
    uid_t first = b->view.disk.first_id;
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

static int set_xattrs(int fd, const struct entry *entry, struct error *err)
{
    for (struct xattr xattr = { 0 }; xattr_next(entry, &xattr);)
        if (fsetxattr(fd, xattr.name, xattr.value, xattr.len, 0) < 0)
            return error_sys(err, "set the attribute %s", xattr.name);
    return 0;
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
    if (content_get(b->view.store, meta, write_piece, &fd, err) < 0)
        return error_code(err);
    /* A write clears these, unless the writer is the host's root. */
    if (meta->mode & (S_ISUID | S_ISGID) && fchmod(fd, meta->mode & 07777) < 0)
        return error_sys(err, "set the mode");
    return set_xattrs(fd, entry, err) < 0 ? error_code(err) : set_mtime(fd, NULL, meta, err);
}

static int make_other(struct builder *b, int dir_fd, const struct entry *entry, struct error *err)
{
    cleanup(buf_done) struct buf target = { .limit = PATH_MAX };
    bool is_link = S_ISLNK(entry->meta.mode);
    if (is_link && place_read_all(&b->view, NULL, entry, &target, err) < 0)
        return error_code(err);
    if ((is_link ? symlinkat(buf_str(&target), dir_fd, entry->name)
                 : mkfifoat(dir_fd, entry->name, entry->meta.mode & 07777)) < 0)
        return error_sys(err, "create");
    return set_mtime(dir_fd, entry->name, &entry->meta, err);
}

static int make_leaf(struct builder *b, int dir_fd, const struct entry *entry, struct error *err)
{
    return (S_ISREG(entry->meta.mode) ? make_file : make_other)(b, dir_fd, entry, err);
}

static int make_linked(struct builder *b, int dir_fd, const struct entry *entry, struct error *err)
{
    char link[24];
    text_format(link, sizeof(link), "%" PRIx64, entry->meta.link);
    HOLD(&b->site->links_lock);
    if (linkat(b->site->links, link, dir_fd, entry->name, 0) == 0)
        return 0;
    if (errno != ENOENT)
        return error_sys(err, "link");
    if (make_leaf(b, dir_fd, entry, err) < 0)
        return error_code(err);
    return linkat(dir_fd, entry->name, b->site->links, link, 0) < 0 ? error_sys(err, "link") : 0;
}

static int make_whiteout(int dir_fd, const char *name, struct error *err)
{
    return mknodat(dir_fd, name, S_IFWHITEOUT, 0) < 0 ? error_sys(err, "hide %s", name) : 0;
}

static void task_done(void *item)
{
    struct task *task = item;
    fd_done(&task->fd);
    buf_done(&task->path);
}

static int fill(struct builder *b, struct task *task, struct error *err);

/* Leaves the filling to another thread if it can. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_DEPTH_MAX */
static int make_dir(struct builder *b, struct task *parent, const struct entry *entry,
                    const struct entry *was, struct error *err)
{
    bool complete = entry->meta.flags & META_COMPLETE;
    bool merges = was && S_ISDIR(was->meta.mode) && (!complete || was->meta.flags & META_COMPLETE);
    bool hides = !parent->bare && !merges && complete;
    cleanup(fd_done) int fd = -1;
    if (mkdirat(parent->fd, entry->name, 0700) < 0 ||
        (fd = openat(parent->fd, entry->name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
        return error_sys(err, "create");
    if (hides && fsetxattr(fd, disk_opaque_xattr(&b->view.disk), "y", 1, 0) < 0)
        return error_sys(err, "make it opaque");
    if (set_xattrs(fd, entry, err) < 0)
        return error_code(err);

    struct task task = {
        .fd = take_fd(&fd),
        .new = entry->meta,
        .bare = parent->bare || hides,
        .depth = parent->depth + 1,
        .path = { .limit = TREE_PATH_MAX },
    };
    if (merges)
        task.old = was->meta;
    buf_add(&task.path, parent->path.data, parent->path.len);
    if (crew_offer(b->site->crew, &task))
        return 0;
    int r = fill(b, &task, err);
    if (r < 0) { /* so that the message says where */
        buf_done(&parent->path);
        parent->path = buf_take(&task.path);
    }
    task_done(&task);
    return r;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int make_entry(struct builder *b, struct task *task, const struct entry *entry,
                      const struct entry *was, struct error *err)
{
    if (is_whiteout(entry))
        return task->bare ? 0 : make_whiteout(task->fd, entry->name, err);
    make_as(b, entry->meta.uid, entry->meta.gid);
    if (S_ISDIR(entry->meta.mode))
        return make_dir(b, task, entry, was, err);
    return (entry->meta.link ? make_linked : make_leaf)(b, task->fd, entry, err);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int fill(struct builder *b, struct task *task, struct error *err)
{
    cleanup(tree_done) struct tree new = { 0 };
    cleanup(tree_done) struct tree old = { 0 };
    if (tree_load(b->view.store, &task->new, &new, err) < 0 ||
        tree_load(b->view.store, &task->old, &old, err) < 0)
        return error_code(err);
    for (const struct entry *was = old.entries; was < old.entries + old.count; was++)
        if (!is_whiteout(was) && !tree_find(&new, was->name) &&
            make_whiteout(task->fd, was->name, err) < 0)
            return error_code(err);

    for (const struct entry *entry = new.entries; entry < new.entries + new.count; entry++) {
        const struct entry *was = tree_find(&old, entry->name);
        /* All the names of one file must be in one layer, so those are always written. */
        if (was && entry_equal(entry, was) && !(entry->meta.flags & META_LINKED))
            continue;
        if (path_push(&task->path, entry->name, task->depth + 1, err) < 0 ||
            make_entry(b, task, entry, was, err) < 0)
            return error_code(err);
        path_pop(&task->path);
    }
    if (task->depth == 0)
        return 0;
    if (fchmod(task->fd, task->new.mode & 07777) < 0)
        return error_sys(err, "set the mode");
    return set_mtime(task->fd, NULL, &task->new, err);
}

static int work(struct crew *crew, void *context, bool is_caller, struct error *err)
{
    struct site *site = context;
    cleanup(store_close) struct store *own = NULL;
    if (!is_caller && store_open_again(site->view->store, &own, err) < 0)
        return error_code(err);
    struct builder b = { site, *site->view };
    b.view.store = own ? own : b.view.store;

    int r = 0;
    store_begin_reading(b.view.store);
    for (struct task task; r == 0 && crew_take(crew, &task); crew_finish(crew, &task))
        if ((r = fill(&b, &task, err)) < 0 && task.path.len > 0)
            error_prefix(err, "%s", task.path.data);
    store_end_reading(b.view.store);
    make_as(&b, 0, 0);
    return r;
}

static int load_totals(struct store *store, const struct hash *hash, struct meta *ret,
                       struct error *err)
{
    cleanup(tree_done) struct tree tree = { 0 };
    return tree_load_root(store, hash, &tree, ret, err);
}

int build_layer(const struct view *view, const struct hash *tree, const struct hash *parent,
                int dir_fd, int scratch_fd, struct error *err)
{
    struct task root = { 0 };
    if (load_totals(view->store, tree, &root.new, err) < 0 ||
        load_totals(view->store, parent, &root.old, err) < 0)
        return error_code(err);
    if ((root.fd = fcntl(dir_fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_sys(err, "copy a descriptor");
    struct crew crew = { sizeof(struct task), task_done, work };
    struct site site = { view, &crew, PTHREAD_MUTEX_INITIALIZER, scratch_fd };
    uint64_t added = root.new.size - MIN(root.old.size, root.new.size);
    return crew_run(&crew, &root, added / ENTRIES_A_THREAD, &site, err);
}
