#include "jail/toolchains.h"

#include "base/fs.h"
#include "base/text.h"

#include <glob.h>
#include <sys/mount.h>

#define WAITING "stage/dev/toolchain-%zu"

/* Where package managers keep passwords and tokens, in a toolchain or one of its versions. */
static const char credentials[] = "/{,*/,versions/*/,versions/*/*/}{credentials{,.toml},.npmrc,"
                                  "etc/npmrc,pip.conf,.pypirc,.netrc,.git/config,.condarc}";

static char *const *offered;

void toolchains_offer(char *const *dirs)
{
    offered = dirs;
}

static int cover_credentials(const char *dir, struct error *err)
{
    char pattern[sizeof(credentials) + 64];
    text_format(pattern, sizeof(pattern), "%s%s", dir, credentials);
    cleanup(globfree) glob_t found = { 0 };
    if (glob(pattern, GLOB_BRACE, NULL, &found) == GLOB_NOSPACE)
        return error_memory(err);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        /* Not by its path, which a symlink could lead out of the stage. */
        struct stat st;
        cleanup(fd_done) int file = open(found.gl_pathv[i], O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fstat(file, &st) < 0 || !S_ISREG(st.st_mode))
            continue;
        cleanup(fd_done) int null =
            open_tree(AT_FDCWD, "/dev/null", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        if (move_mount(null, "", file, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
            return error_sys(err, "cover %s", found.gl_pathv[i] + strlen(dir) + 1);
    }
    return 0;
}

int toolchains_stage(struct error *err)
{
    for (size_t i = 0; offered && offered[i]; i++) {
        char place[64];
        text_format(place, sizeof(place), WAITING, i);
        struct mount_attr attr = { MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID };
        if (mkdir(place, 0755) < 0 || mount(offered[i], place, NULL, MS_BIND | MS_REC, NULL) < 0 ||
            mount_setattr(AT_FDCWD, place, AT_RECURSIVE, &attr, sizeof(attr)) < 0)
            return error_sys(err, "bind the toolchain %s", offered[i]);
        if (cover_credentials(place, err) < 0)
            return error_wrap(err, "the toolchain %s", offered[i]);
    }
    return 0;
}

/* Returns a descriptor. The sandbox's files decide what is on the way, so no symlink is followed.
 */
static int make_way(const char *path, struct error *err)
{
    cleanup(fd_done) int dir = open("stage/root", O_DIRECTORY | O_CLOEXEC);
    while (*(path += strspn(path, "/"))) {
        char name[NAME_MAX + 1];
        size_t len = strcspn(path, "/");
        text_format(name, sizeof(name), "%.*s", (int)len, path);
        path += len;
        mkdirat(dir, name, 0755);
        cleanup(fd_done) int parent = take_fd(&dir);
        struct stat st;
        dir = openat(parent, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (dir < 0 || fstat(dir, &st) < 0 ||
            (!(st.st_mode & S_IXOTH) && fchmod(dir, st.st_mode | S_IXGRP | S_IXOTH) < 0))
            return error_sys(err, "make %s", name);
    }
    return take_fd(&dir);
}

int toolchains_enter(struct error *err)
{
    for (size_t i = 0; offered && offered[i]; i++) {
        char place[64];
        text_format(place, sizeof(place), WAITING, i);
        cleanup(fd_done) int target = make_way(offered[i], err);
        if (target < 0)
            return error_wrap(err, "the toolchain %s", offered[i]);
        if (move_mount(AT_FDCWD, place, target, "", MOVE_MOUNT_T_EMPTY_PATH) < 0 ||
            rmdir(place) < 0)
            return error_sys(err, "move the toolchain %s", offered[i]);
    }
    return 0;
}
