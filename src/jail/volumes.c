#include "jail/volumes.h"

#include "base/fs.h"
#include "base/text.h"
#include "jail/graft.h"

#include <sys/mount.h>

/* Open to all, since the sandboxes that share it may have different users. */
static int provide(const char *path, uid_t owner, struct error *err)
{
    if (mkdir(path, 0777) < 0)
        return errno == EEXIST ? 0 : error_sys(err, "make %s", path);
    return chown(path, owner, owner) < 0 ? error_sys(err, "give %s to the user", path) : 0;
}

int volumes_take(const struct jail_request *request, uid_t owner, struct volume_trees *trees,
                 struct error *err)
{
    for (uint32_t i = 0; i < request->volume_count; i++) {
        char path[64];
        text_format(path, sizeof(path), "sandboxes/%s/volume.1", request->volumes[i].id);
        if (provide(path, owner, err) < 0)
            return error_code(err);
        int tree = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        if (tree < 0)
            return error_sys(err, "copy the mount of %s", path);
        trees->fd[trees->count++] = tree;
        struct mount_attr attr = { .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV };
        if (mount_setattr(tree, "", AT_EMPTY_PATH, &attr, sizeof(attr)) < 0)
            return error_sys(err, "restrict the mount of %s", path);
    }
    return 0;
}

int volumes_attach(const struct jail_request *request, const struct volume_trees *trees,
                   struct error *err)
{
    for (uint32_t i = 0; i < trees->count; i++) {
        struct jail_volume walked = request->volumes[i];
        if (graft_descend(walked.path, true, err) < 0)
            return error_wrap(err, "mount a volume at %s", request->volumes[i].path);
        if (move_mount(trees->fd[i], "", AT_FDCWD, ".", MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
            chdir("/") < 0)
            return error_sys(err, "mount a volume at %s", request->volumes[i].path);
    }
    return 0;
}

void volume_trees_done(struct volume_trees *trees)
{
    while (trees->count > 0)
        fd_done(&trees->fd[--trees->count]);
}
