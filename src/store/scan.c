#include "store/scan.h"

#include "base/fs.h"
#include "base/text.h"

#include <sys/xattr.h>

/* A directory being scanned has up to three sources, the first of which that has a name wins. */
struct sources {
    int upper;          /* or -1 */
    struct place under; /* the base's tree, and the image */
    /* It was renamed, so what shows through it cannot be found under its path in the image, and is
     * stored like any other file. */
    bool absorb;
    bool sunk; /* it was moved deeper, so all below it must be held to TREE_DEPTH_MAX again */
};

struct scanner {
    const struct scan *scan;
    const struct view *view;
    uint64_t salt;
    struct buf path;
    int depth;
};

static void sources_done(struct sources *sources)
{
    fd_done(&sources->upper);
    place_done(&sources->under);
}

/* There is no *at() call for attributes before Linux 6.13, and opening each file costs more. */
static int read_xattrs(int dir_fd, const char *name, struct buf *ret, struct error *err)
{
    static char names[64 * KIB], value[64 * KIB];
    ssize_t len = fchdir(dir_fd) < 0 ? -1 : llistxattr(name, NULL, 0);
    if (len > 0)
        len = llistxattr(name, names, sizeof(names));
    if (len < 0)
        return errno == ENOTSUP ? 0 : error_sys(err, "list attributes");
    for (const char *key = names; key < names + len; key += strlen(key) + 1) {
        if (!xattr_is_kept(key))
            continue;
        ssize_t size = lgetxattr(name, key, value, sizeof(value));
        if (size < 0)
            return error_sys(err, "read the attribute %s", key);
        buf_add(ret, key, strlen(key) + 1);
        buf_add(ret, &(uint32_t){ (uint32_t)size }, sizeof(uint32_t));
        buf_add(ret, value, (size_t)size);
    }
    return buf_check(ret, err) < 0 ? error_wrap(err, "its attributes are") : 0;
}

static int scan_file(struct scanner *s, int dir_fd, const struct stat *st, struct entry *entry,
                     struct buf *xattrs, struct error *err)
{
    struct meta *meta = &entry->meta;
    if (st->st_nlink > 1) {
        meta->link = (st->st_ino * 2 + 1) ^ s->salt << 1;
        meta->flags |= META_LINKED;
    }
    if (S_ISFIFO(st->st_mode))
        return 0;
    int known = stamps_recall(s->scan->stamps, s->view->store, st, meta, err);
    if (known != 0)
        return MIN(known, 0);
    bool in_use = false;
    if (content_put(s->view->store, dir_fd, entry->name, meta, &in_use, err) < 0 ||
        (S_ISREG(st->st_mode) && read_xattrs(dir_fd, entry->name, xattrs, err) < 0))
        return error_code(err);
    if (!in_use && xattrs->len == 0) /* stamps have no room for attributes, which are rare */
        stamps_note(s->scan->stamps, st, meta);
    return 0;
}

/* Returns its length; 0 if it is not set. */
static ssize_t read_mark(int fd, const char *name, char ret[static PATH_MAX], struct error *err)
{
    ssize_t len = fgetxattr(fd, name, ret, PATH_MAX - 1);
    if (len < 0 && errno != ENODATA)
        return error_sys(err, "read %s", name);
    ret[MAX(len, 0)] = '\0';
    return MAX(len, 0);
}

static int depth_of(const char *path)
{
    int depth = 0;
    for (; *(path += strspn(path, "/")); path += strcspn(path, "/"))
        depth++;
    return depth;
}

/* Finds what the overlay showed under the upper directory `name`. */
static int find_under(struct scanner *s, const struct sources *parent, const char *name,
                      struct sources *child, struct error *err)
{
    const struct disk *disk = &s->view->disk;
    char mark[PATH_MAX], path[PATH_MAX + 8];
    if (read_mark(child->upper, disk_opaque_xattr(disk), mark, err) < 0)
        return error_code(err);
    if (streq(mark, "y"))
        return 0;
    ssize_t redirected =
        disk->first_id ? read_mark(child->upper, "trusted.overlay.redirect", mark, err) : 0;
    if (redirected <= 0)
        return redirected < 0 ? error_code(err)
                              : place_enter(s->view, &parent->under, name, &child->under, err);

    child->absorb = true;
    if (mark[0] != '/' && !strchr(mark, '/') && !streq(mark, ".."))
        return place_enter(s->view, &parent->under, mark, &child->under, err);
    bool in_usr = s->scan->split && text_after(s->path.data, "/usr/");
    text_format(path, sizeof(path), "%s/%s", in_usr ? "/usr" : "", mark);
    child->sunk = depth_of(path) < s->depth;
    return place_walk(s->view, &s->scan->base, path, &child->under, err);
}

static int scan_dir(struct scanner *s, const struct sources *from, struct meta *dir,
                    struct error *err);

/* `upper` has the directory `name`, or is -1. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_DEPTH_MAX */
static int descend(struct scanner *s, const struct sources *parent, int upper, const char *name,
                   struct entry *entry, struct error *err)
{
    cleanup(sources_done) struct sources child = { -1, PLACE_NONE, parent->absorb, parent->sunk };
    if (upper >= 0 && (child.upper = openat(upper, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
        return error_sys(err, "open");
    int r = upper >= 0 ? find_under(s, parent, entry->name, &child, err)
                       : place_enter(s->view, &parent->under, entry->name, &child.under, err);
    return r < 0 ? r : scan_dir(s, &child, &entry->meta, err);
}

/* These fill in `entry`, which has its name, and return 1 if it belongs in the tree. */

/* NOLINTNEXTLINE(misc-no-recursion) */
static int from_disk(struct scanner *s, const struct sources *from, int dir_fd,
                     const struct stat *st, struct entry *entry, struct buf *xattrs,
                     struct error *err)
{
    entry->meta = disk_meta(&s->view->disk, st);
    int r = 0;
    if (S_ISDIR(st->st_mode)) {
        if ((r = read_xattrs(dir_fd, entry->name, xattrs, err)) == 0)
            r = descend(s, from, dir_fd == from->upper ? dir_fd : -1, entry->name, entry, err);
    } else if (S_ISREG(st->st_mode) || S_ISLNK(st->st_mode) || S_ISFIFO(st->st_mode)) {
        r = scan_file(s, dir_fd, st, entry, xattrs, err);
    } else {
        /* A whiteout, or a socket, which means nothing without its listener. */
        entry->meta = (struct meta){ .mode = S_IFWHITEOUT };
        return !from->absorb && from->under.image >= 0 &&
               faccessat(from->under.image, entry->name, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) ==
                   0;
    }
    entry->xattrs = xattrs->data;
    entry->meta.xattrs_len = (uint32_t)xattrs->len;
    return r < 0 ? r : 1;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int from_base(struct scanner *s, const struct sources *from, const struct entry *old,
                     struct entry *entry, struct error *err)
{
    *entry = *old;
    if (is_whiteout(old))
        return !from->absorb && from->under.image >= 0;
    bool as_it_is = !from->sunk && (!from->absorb || old->meta.flags & META_COMPLETE);
    if (S_ISDIR(old->meta.mode) && !as_it_is && descend(s, from, -1, old->name, entry, err) < 0)
        return error_code(err);
    return 1;
}

/* A mount point has no attributes of its own to keep. Fixed ones make equal files an equal tree. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int from_usr(struct scanner *s, const struct sources *from, struct entry *entry,
                    struct error *err)
{
    entry->meta = (struct meta){ .mode = S_IFDIR | 0755 };
    /* Kept even when empty: a name that leaves a tree is one that was deleted. */
    return descend(s, from, s->scan->usr, ".", entry, err) < 0 ? error_code(err) : 1;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int scan_name(struct scanner *s, const struct sources *from, struct entry *entry,
                     struct buf *xattrs, struct error *err)
{
    if (s->depth == 1 && s->scan->usr >= 0 && streq(entry->name, "usr"))
        return from_usr(s, from, entry, err);
    struct stat st;
    if (from->upper >= 0 && fstatat(from->upper, entry->name, &st, AT_SYMLINK_NOFOLLOW) == 0)
        return from_disk(s, from, from->upper, &st, entry, xattrs, err);
    if (from->upper >= 0 && errno != ENOENT)
        return error_sys(err, "stat");
    const struct entry *old = tree_find(&from->under.tree, entry->name);
    if (old)
        return from_base(s, from, old, entry, err);
    if (fstatat(from->under.image, entry->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return error_sys(err, "stat");
    return from_disk(s, from, from->under.image, &st, entry, xattrs, err);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int scan_dir(struct scanner *s, const struct sources *from, struct meta *dir,
                    struct error *err)
{
    cleanup(names_done) struct names names = { 0 };
    names_add_tree(&names, &from->under.tree);
    if (s->depth == 0 && s->scan->usr >= 0)
        names_add(&names, "usr");
    if (names_add_dir(&names, from->upper, err) < 0 ||
        names_add_dir(&names, from->absorb ? from->under.image : -1, err) < 0 ||
        names_sort(&names, err) < 0)
        return error_code(err);

    dir->size = dir->bytes = 0;
    dir->flags = from->absorb || from->under.image < 0 ? META_COMPLETE : 0;
    cleanup(buf_done) struct buf tree = { .limit = OBJECT_MAX };
    cleanup(buf_done) struct buf xattrs = { .limit = XATTRS_MAX };
    s->depth++;
    for (size_t i = 0; i < names.count; i++) {
        struct entry entry = { .name = names.items[i] };
        buf_clear(&xattrs);
        int kept = path_push(&s->path, entry.name, s->depth, err);
        if (kept < 0 || (kept = scan_name(s, from, &entry, &xattrs, err)) < 0)
            return kept;
        if (kept)
            tree_add(&tree, dir, &entry);
        path_pop(&s->path);
    }
    s->depth--;
    if (buf_check(&tree, err) < 0)
        return error_wrap(err, "the directory's listing is");
    return stamps_put_tree(s->scan->stamps, s->view->store, &tree, &dir->hash, err);
}

int scan_layer(const struct scan *scan, struct meta *ret, struct error *err)
{
    struct scanner s = { scan, scan->view };
    struct hash salt = hash_of(OBJECT_DATA, scan->salt, strlen(scan->salt));
    memcpy(&s.salt, salt.bytes + 1, sizeof(s.salt));

    cleanup(fd_done) int cwd = open(".", O_PATH | O_CLOEXEC);
    cleanup(place_done) struct place under = PLACE_NONE;
    struct meta root = { .mode = S_IFDIR };
    store_begin_reading(scan->view->store);
    int r = place_root(scan->view, &scan->base, &under, err);
    if (r == 0)
        r = scan_dir(&s, &(struct sources){ scan->root, under }, &root, err);
    store_end_reading(scan->view->store);
    if (r < 0 && s.path.len > 0)
        error_prefix(err, "%s", s.path.data);
    buf_done(&s.path);
    if (fchdir(cwd) < 0)
        return error_sys(err, "return to the working directory");
    *ret = root;
    return r;
}
