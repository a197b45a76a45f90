#include "archive/target.h"
#include "base/hash.h"
#include "base/text.h"

#include <search.h>

#define OPAQUE WHITEOUT_PREFIX WHITEOUT_PREFIX ".opq"

/* By its directory's inode, since symlinks give one name many paths. Only a hash is kept, as the
 * tree's key: two names that collide could do no more than spoil their own image. */
static void *key_of(const struct stat *parent, const char *name)
{
    uint64_t hash = hash_mix(HASH_START, &parent->st_ino, sizeof(parent->st_ino));
    return (void *)(uintptr_t)hash_mix(hash, name, strlen(name)); /* NOLINT(*-no-int-to-ptr) */
}

static int by_value(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

int whiteout_exempt(struct target *t, int parent, const char *name, struct error *err)
{
    struct stat st;
    if (fstat(parent, &st) < 0)
        return error_sys(err, "stat its directory");
    return tsearch(key_of(&st, name), &t->written, by_value) ? 0 : error_memory(err);
}

static int prune(struct target *t, int parent, const char *name, int depth, struct error *err);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TAR_DEPTH_MAX */
static int prune_below(struct target *t, int parent, const char *name, int depth, struct error *err)
{
    if (depth > TAR_DEPTH_MAX)
        return error_set(err, EINVAL, "directories nest more than %d deep", TAR_DEPTH_MAX);
    cleanup(dir_done) DIR *dir = dir_open(parent, name);
    if (!dir)
        return error_sys(err, "open %s", name);
    dir_foreach(entry, dir)
        if (prune(t, dirfd(dir), entry->d_name, depth + 1, err) < 0)
            return error_code(err);
    return errno ? error_sys(err, "list %s", name) : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TAR_DEPTH_MAX */
static int prune(struct target *t, int parent, const char *name, int depth, struct error *err)
{
    struct stat above, st;
    if (fstat(parent, &above) < 0 || fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : error_sys(err, "%s", name);
    bool is_directory = S_ISDIR(st.st_mode);
    if (is_directory && prune_below(t, parent, name, depth, err) < 0)
        return error_code(err);
    if (tfind(key_of(&above, name), &t->written, by_value))
        return 0;
    if (unlinkat(parent, name, is_directory ? AT_REMOVEDIR : 0) < 0 && errno != ENOTEMPTY)
        return error_sys(err, "remove %s", name);
    return 0;
}

int whiteout_apply(struct target *t, const struct place *place, struct error *err)
{
    const char *name = text_after(place->leaf, WHITEOUT_PREFIX);
    if (!*name || streq(name, ".") || streq(name, ".."))
        return error_set(err, EINVAL, "the whiteout names no file");
    fd_done(&t->parent); /* it may be about to go */
    cleanup(fd_done) int parent = target_open(t, place->parent, O_PATH, err);
    if (parent < 0)
        return parent == -ENOENT || parent == -ENOTDIR ? 0 : parent;
    return streq(place->leaf, OPAQUE) ? prune_below(t, parent, ".", 0, err)
                                      : prune(t, parent, name, 0, err);
}

static void keep(maybe_unused void *key)
{
}

void whiteouts_done(struct target *t)
{
    tdestroy(take_ptr(&t->written), keep);
}
