#include "jail/usage.h"

#include "base/clock.h"
#include "base/text.h"
#include "jail/members.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#define LIST_MAX (64 * MIB)
#define BLOCK 512 /* the unit of st_blocks */

/* A directory on the way down. Its subdirectories' names lie in the walk's `names`, up to `end`. */
struct level {
    ino_t inode;
    size_t entered, next, end;
};

/* It holds one descriptor at any depth, and goes back up by "..". */
struct walk {
    int root, here;
    struct buf levels, names;
    int64_t deadline;
    struct jail_amount *sum;
};

static void walk_done(struct walk *walk)
{
    fd_done(&walk->here);
    buf_done(&walk->levels);
    buf_done(&walk->names);
}

static size_t depth_of(const struct walk *walk)
{
    return walk->levels.len / sizeof(struct level);
}

static struct level *level_at(const struct walk *walk, size_t depth)
{
    return (struct level *)(void *)walk->levels.data + depth;
}

static int check_time(int64_t deadline, struct error *err)
{
    return clock_ms() < deadline ? 0 : error_set(err, ETIMEDOUT, "there is too much to measure");
}

/* Moves to `name`, unless it is no directory any more, or not the `expected` one. */
static bool step(struct walk *walk, int from, const char *name, const struct level *expected)
{
    cleanup(fd_done) int fd = openat(from, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || (expected && (fstat(fd, &st) < 0 || st.st_ino != expected->inode)))
        return false;
    fd_done(&walk->here);
    walk->here = take_fd(&fd);
    return true;
}

/* Counts what is in the directory just entered, and makes it the deepest level. */
static int survey(struct walk *walk, struct error *err)
{
    struct stat st;
    if (fstat(walk->here, &st) < 0)
        return error_sys(err, "look at a directory");
    struct level level = { st.st_ino, .next = walk->names.len };
    cleanup(dir_done) DIR *dir = dir_open(walk->here, ".");
    if (!dir && errno != ENOENT)
        return error_sys(err, "list a directory");
    for (struct dirent *entry; dir && (entry = dir_next(dir));) {
        if (check_time(walk->deadline, err) < 0)
            return error_code(err);
        /* The only devices are whiteouts, and deleting should not count as growth. */
        if (fstatat(walk->here, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0 || S_ISCHR(st.st_mode))
            continue;
        bool is_dir = S_ISDIR(st.st_mode);
        if (is_dir)
            buf_add(&walk->names, entry->d_name, strlen(entry->d_name) + 1);
        walk->sum->bytes += (uint64_t)st.st_blocks * BLOCK / (is_dir ? 1 : MAX(st.st_nlink, 1));
        walk->sum->entries++;
    }
    level.end = walk->names.len;
    buf_add(&walk->levels, &level, sizeof(level));
    return buf_check(&walk->names, err) < 0 ? error_code(err) : buf_check(&walk->levels, err);
}

/* If a directory has been moved meanwhile, it comes down again from the top, as far as it can. */
static void leave(struct walk *walk)
{
    size_t depth = depth_of(walk) - 1;
    if (depth > 0 && !step(walk, walk->here, "..", level_at(walk, depth - 1))) {
        size_t found = step(walk, walk->root, ".", NULL);
        while (found > 0 && found < depth &&
               step(walk, walk->here, walk->names.data + level_at(walk, found - 1)->entered,
                    level_at(walk, found)))
            found++;
        depth = found;
    }
    walk->levels.len = depth * sizeof(struct level);
    walk->names.len = depth > 0 ? level_at(walk, depth - 1)->end : 0;
}

int usage_of_tree(int root, int64_t deadline, struct jail_amount *sum, struct error *err)
{
    cleanup(walk_done) struct walk walk = {
        root, -1, { .limit = LIST_MAX }, { .limit = LIST_MAX }, deadline, sum,
    };
    if (!step(&walk, root, ".", NULL))
        return error_sys(err, "enter the sandbox's files");
    int r = survey(&walk, err);
    while (r == 0 && depth_of(&walk) > 0 && (r = check_time(deadline, err)) == 0) {
        struct level *level = level_at(&walk, depth_of(&walk) - 1);
        if (level->next == level->end) {
            leave(&walk);
            continue;
        }
        const char *name = walk.names.data + (level->entered = level->next);
        level->next += strlen(name) + 1;
        if (step(&walk, walk.here, name, NULL))
            r = survey(&walk, err);
    }
    return r;
}

struct unlinked {
    uint64_t inode, bytes;
};

static int by_inode(const void *a, const void *b)
{
    const struct unlinked *x = a, *y = b;
    return (x->inode > y->inode) - (x->inode < y->inode);
}

static void find_unlinked(int proc, const char *pid, struct buf *found)
{
    char path[NAME_MAX + 4];
    text_format(path, sizeof(path), "%s/fd", pid);
    cleanup(dir_done) DIR *fds = dir_open(proc, path);
    for (struct dirent *entry; fds && (entry = dir_next(fds));) {
        /* A mounted bucket must not be asked anything: it may not answer. */
        cleanup(fd_done) int fd = openat(dirfd(fds), entry->d_name, O_PATH | O_CLOEXEC);
        struct statx st;
        if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &st) < 0 ||
            st.stx_nlink || !S_ISREG(st.stx_mode))
            continue;
        struct statfs fs;
        struct unlinked file = { st.stx_ino, st.stx_blocks * BLOCK };
        if (fstatfs(fd, &fs) == 0 && fs.f_type == OVERLAYFS_SUPER_MAGIC) /* not shared memory */
            buf_add(found, &file, sizeof(file));
    }
}

int usage_of_unlinked(pid_t first, int64_t deadline, struct jail_amount *sum, struct error *err)
{
    cleanup(dir_done) DIR *proc = members_open(first);
    cleanup(buf_done) struct buf found = { .limit = LIST_MAX };
    uint64_t pid;
    for (struct dirent *entry; proc && (entry = dir_next(proc));) {
        if (text_to_u64(entry->d_name, INT32_MAX, &pid))
            find_unlinked(dirfd(proc), entry->d_name, &found);
        if (check_time(deadline, err) < 0 || buf_check(&found, err) < 0)
            return error_code(err);
    }
    struct unlinked *files = (void *)found.data;
    size_t count = found.len / sizeof(*files);
    if (count > 0)
        qsort(files, count, sizeof(*files), by_inode);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && files[i].inode == files[i - 1].inode)
            continue;
        sum->bytes += files[i].bytes;
        sum->entries++;
    }
    return 0;
}
