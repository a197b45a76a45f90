#include "jail/layer.h"

#include "base/fs.h"
#include "base/text.h"

#include <stdio.h>
#include <sys/file.h>

/* Syncing the whole disk waits for everybody's writes, and beats this many files one by one. */
#define SYNCED_SINGLY_MAX 64
#define SURVEY_DEPTH_MAX 256

struct paths {
    char draft[LAYER_PATH_SIZE], layer[LAYER_PATH_SIZE];
};

static struct paths paths_of(const char *id)
{
    struct paths paths;
    text_format(paths.draft, sizeof(paths.draft), "drafts/%s", id);
    text_format(paths.layer, sizeof(paths.layer), "layers/%s", id);
    return paths;
}

int layer_lock_draft(const char *id, struct error *err)
{
    struct paths paths = paths_of(id);
    cleanup(fd_done) int fd = open(paths.draft, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat locked, named;
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || fstat(fd, &locked) < 0 ||
        lstat(paths.draft, &named) < 0)
        return error_sys(err, "lock %s", paths.draft);
    if (locked.st_ino != named.st_ino)
        return error_set(err, ENOENT, "%s was replaced", paths.draft);
    return take_fd(&fd);
}

int layer_seal(const char *sandbox_dir, const char *id, struct error *err)
{
    cleanup(fd_done) int home = open(sandbox_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (home < 0 || fchmodat(home, "root", 0755, 0) < 0)
        return error_sys(err, "open %s", sandbox_dir);
    /* usr/ holds something only on the host image, where it covers the other's. */
    if (unlinkat(home, "usr", AT_REMOVEDIR) < 0) {
        if (errno != ENOTEMPTY)
            return error_sys(err, "%s/usr", sandbox_dir);
        if (tree_remove(home, "root/usr", err) < 0)
            return error_code(err);
        if (renameat(home, "usr", home, "root/usr") < 0)
            return error_sys(err, "move %s/usr", sandbox_dir);
    }
    if (renameat2(home, "root", AT_FDCWD, paths_of(id).draft, RENAME_NOREPLACE) < 0)
        return error_sys(err, "move %s/root", sandbox_dir);
    return 0;
}

static bool sync_at(int parent, const char *name)
{
    cleanup(fd_done) int fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && fsync(fd) == 0;
}

/* Measures a tree, and with `sync` syncs it. False if it had to leave something out. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by SURVEY_DEPTH_MAX */
static bool survey(int parent, const char *name, int depth, bool sync, struct jail_amount *size)
{
    struct stat st;
    if (fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    size->entries++;
    if (S_ISREG(st.st_mode)) {
        size->bytes += (uint64_t)st.st_size / MAX(st.st_nlink, 1);
        return !sync || sync_at(parent, name);
    }
    if (!S_ISDIR(st.st_mode))
        return true;
    cleanup(dir_done) DIR *dir = depth < SURVEY_DEPTH_MAX ? dir_open(parent, name) : NULL;
    if (!dir)
        return false;
    bool whole = true;
    dir_foreach(entry, dir)
        whole &= survey(dirfd(dir), entry->d_name, depth + 1, sync, size);
    return whole && errno == 0 && (!sync || fsync(dirfd(dir)) == 0);
}

int layer_commit(const char *id, struct jail_amount *ret_size, struct error *err)
{
    struct paths paths = paths_of(id);
    cleanup(fd_done) int draft = layer_lock_draft(id, err);
    if (draft < 0)
        return draft;
    struct jail_amount size = { 0 }, again = { 0 };
    bool synced = survey(draft, ".", 0, false, &size) && size.entries <= SYNCED_SINGLY_MAX &&
                  survey(draft, ".", 0, true, &again);
    if (!synced && syncfs(draft) < 0)
        return error_sys(err, "sync %s", paths.draft);
    if (renameat2(AT_FDCWD, paths.draft, AT_FDCWD, paths.layer, RENAME_NOREPLACE) < 0 ||
        !sync_at(AT_FDCWD, "layers"))
        return error_sys(err, "commit %s", paths.draft);
    *ret_size = size;
    return 0;
}

int layer_drop(const char *id, struct error *err)
{
    /* First out of layers/, so that no sandbox starts on half of one. */
    struct paths paths = paths_of(id);
    if (renameat2(AT_FDCWD, paths.layer, AT_FDCWD, paths.draft, RENAME_NOREPLACE) < 0 &&
        errno != ENOENT)
        return error_sys(err, "move %s", paths.layer);
    cleanup(fd_done) int draft = layer_lock_draft(id, err);
    if (draft < 0)
        return draft == -ENOENT ? 0 : draft;
    return tree_remove(AT_FDCWD, paths.draft, err);
}
