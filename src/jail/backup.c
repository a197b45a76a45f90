/* The requests that put layers and volumes into the store for a backup, and that take sandboxes and
 * volumes out of it again. checkpoint.h says why they are safe. */
#include "jail/checkpoint.h"

#include "base/fs.h"
#include "base/text.h"
#include "jail/cache.h"
#include "jail/image_view.h"
#include "jail/instance.h"
#include "jail/mounts.h"
#include "jail/quota.h"
#include "store/bundle.h"
#include "store/scan.h"

#include <stdio.h>
#include <sys/xattr.h>

#define PATH_SIZE 64
#define VOLUME_DIR "volume.1"

static int hear_ids(const struct job *job, struct buf *ret, struct error *err)
{
    ret->limit = (size_t)JAIL_IDS_MAX * ID_SIZE;
    if (buf_read_all(ret, job->stream, err) < 0)
        return error_code(err);
    bool valid = ret->len % ID_SIZE == 0;
    for (size_t at = 0; valid && at < ret->len; at += ID_SIZE)
        valid = !ret->data[at + ID_SIZE - 1] && id_valid(ret->data + at);
    return valid ? 0 : error_set(err, EINVAL, "the list of ids is malformed");
}

int job_dump(struct job *job, struct error *err)
{
    cleanup(buf_done) struct buf ids = { 0 };
    if (hear_ids(job, &ids, err) < 0)
        return error_code(err);
    return bundle_write_roots(job->view.store, &ids, job->stream, err);
}

int job_load(struct job *job, struct error *err)
{
    return bundle_read_roots(job->view.store, job->stream, err);
}

static int open_directory(const char *parent, const char *id, const char *rest, struct error *err)
{
    char path[PATH_SIZE];
    text_format(path, sizeof(path), "%s/%s%s", parent, id, rest);
    int fd = open(path, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? error_sys(err, "open %s", path) : fd;
}

static int scan_directory(struct job *job, int fd, bool split, struct meta *ret, struct error *err)
{
    cleanup(stamps_done) struct stamps stamps = { 0 };
    if (stamps_load(job->view.store, NULL, job->jail->boot, &stamps, err) < 0)
        return error_code(err);
    const struct scan scan = {
        &job->view, &stamps, .salt = job->request->id, .root = fd, .split = split, .usr = -1,
    };
    return scan_layer(&scan, ret, err);
}

int job_store_layer(struct job *job, struct error *err)
{
    if (job_open_image(job, true, err) < 0)
        return error_code(err);
    cleanup(fd_done) int layer = open_directory("layers", job->request->id, "", err);
    struct meta tree;
    if (layer < 0 || scan_directory(job, layer, job_is_split(job), &tree, err) < 0)
        return error_code(err);
    return job_keep(job, job->request->target, "", &tree, err);
}

static void holds_release(struct buf *holds)
{
    struct hold *all = (void *)holds->data;
    for (size_t i = 0; i < holds->len / sizeof(*all); i++)
        instance_release(&all[i]);
    buf_done(holds);
}

/* In order, so that two workers never wait for each other. */
static int hold_all(const struct job *job, const struct buf *ids, struct buf *holds,
                    struct error *err)
{
    for (size_t at = 0; at < ids->len; at += ID_SIZE) {
        const char *id = ids->data + at;
        if (at > 0 && strcmp(id - ID_SIZE, id) >= 0)
            return error_set(err, EINVAL, "the ids are not in order");
        struct hold *hold = (void *)buf_reserve(holds, sizeof(*hold));
        if (!hold)
            return buf_check(holds, err);
        if (instance_hold(&job->jail->cgroups, id, hold, err) < 0)
            return error_code(err);
        buf_commit(holds, sizeof(*hold));
    }
    return 0;
}

/* The tree has the volume's directory as its one entry, which keeps that one's mode and owner. */
static int scan_volume(struct job *job, const struct buf *users, struct meta *ret,
                       struct error *err)
{
    cleanup(holds_release) struct buf holds = { .limit = JAIL_IDS_MAX * sizeof(struct hold) };
    if (hold_all(job, users, &holds, err) < 0 || worker_take_power(job->jail, err) < 0)
        return error_code(err);
    cleanup(fd_done) int dir = open_directory("sandboxes", job->request->id, "/" VOLUME_DIR, err);
    if (dir < 0)
        return dir == -ENOENT ? 0 : dir;
    struct stat st;
    struct meta inside;
    if (fstat(dir, &st) < 0)
        return error_sys(err, "stat the volume");
    if (scan_directory(job, dir, false, &inside, err) < 0)
        return error_code(err);

    struct entry entry = { disk_meta(&job->view.disk, &st), VOLUME_DIR };
    entry.meta.hash = inside.hash;
    entry.meta.size = inside.size;
    entry.meta.bytes = inside.bytes;
    entry.meta.flags = inside.flags;
    cleanup(buf_done) struct buf tree = { .limit = KIB };
    tree_add(&tree, ret, &entry);
    if (buf_check(&tree, err) < 0)
        return error_code(err);
    return object_put(job->view.store, OBJECT_TREE, tree.data, tree.len, &ret->hash, err);
}

int job_store_volume(struct job *job, struct error *err)
{
    cleanup(buf_done) struct buf users = { 0 };
    struct meta tree = { 0 };
    if (hear_ids(job, &users, err) < 0 || scan_volume(job, &users, &tree, err) < 0)
        return error_code(err);
    return job_keep(job, job->request->target, "", &tree, err);
}

/* Made as a spare's are, so that it gets a quota in the same way. */
static int make_home(const struct job *job, struct error *err)
{
    const char *id = job->request->target;
    char spare[PATH_SIZE], home[PATH_SIZE];
    text_format(spare, sizeof(spare), "spares/%s", id);
    text_format(home, sizeof(home), "sandboxes/%s", id);
    cleanup(quota_done) struct quota quota = QUOTA_NONE;
    if (mounts_make_layers(id, err) < 0 ||
        (job->jail->quotas && quota_prepare(id, id, &quota, err) < 0))
        return error_code(err);
    if (renameat2(AT_FDCWD, spare, AT_FDCWD, home, RENAME_NOREPLACE) < 0)
        return error_sys(err, "make %s", home);
    return open_directory("sandboxes", id, "", err);
}

int job_place_sandbox(struct job *job, struct error *err)
{
    const struct jail_request *request = job->request;
    cleanup(instance_release) struct hold hold = HOLD_NONE;
    struct hash tree, base;
    if (instance_hold(&job->jail->cgroups, request->target, &hold, err) < 0 ||
        job_tree(job, request->id, &tree, err) < 0 || job_tree(job, request->base, &base, err) < 0)
        return error_code(err);
    cleanup(fd_done) int home = make_home(job, err);
    if (home < 0 || worker_take_power(job->jail, err) < 0)
        return error_code(err);
    cleanup(fd_done) int root = open_directory("sandboxes", request->target, "/root", err);
    if (root < 0 || cache_build(&job->view, &tree, &base, root, err) < 0)
        return error_code(err);
    /* Only a directory can take the place of one. */
    if (job_is_split(job) && renameat(root, "usr", home, "usr") < 0 && errno != ENOENT)
        return error_sys(err, "move the sandbox's /usr");
    return 0;
}

int job_place_volume(struct job *job, struct error *err)
{
    const struct jail_request *request = job->request;
    cleanup(tree_done) struct tree top = { 0 };
    struct hash tree;
    struct meta totals;
    if (job_tree(job, request->id, &tree, err) < 0 ||
        tree_load_root(job->view.store, &tree, &top, &totals, err) < 0)
        return error_code(err);
    if (top.count == 0)
        return 0;
    if (top.count != 1 || !streq(top.entries->name, VOLUME_DIR) || !S_ISDIR(top.entries->meta.mode))
        return error_set(err, EINVAL, "checkpoint %s is not a volume", request->id);
    cleanup(fd_done) int home = open_directory("sandboxes", request->target, "", err);
    if (home < 0 || worker_take_power(job->jail, err) < 0 ||
        cache_build(&job->view, &tree, &(struct hash){ 0 }, home, err) < 0)
        return error_code(err);
    cleanup(fd_done) int dir = open_directory("sandboxes", request->target, "/" VOLUME_DIR, err);
    if (dir >= 0) /* it is no overlay's layer, and has nothing to hide */
        fremovexattr(dir, disk_opaque_xattr(&job->view.disk));
    if (dir >= 0 && request->flags & JAIL_THOROUGH && syncfs(dir) < 0)
        return error_sys(err, "sync the volume");
    return MIN(dir, 0);
}
