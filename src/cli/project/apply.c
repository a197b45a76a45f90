/* Changes go into a directory by renames alone, each of which can be taken back: what is new is
 * written to a staging directory first, and what it replaces is moved there. */
#include "base/fs.h"
#include "base/random.h"
#include "base/task_limits.h"
#include "base/text.h"
#include "cli/project/project.h"

#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>

#define STAGE_PREFIX ".bothy-apply-"
#define STAGE_DIGITS 12
#define SLOT_SIZE 32
#define DEPTH_MAX 256

struct step {
    const struct change *change;
    struct stat found; /* st_mode is 0 if there is nothing at the path */
    bool needed, moved_out, moved_in;
    size_t made; /* how many of the directories above it are new */
    char old_slot[SLOT_SIZE], new_slot[SLOT_SIZE];
};

struct plan {
    const struct task_dir *dir;
    struct step *steps;
    size_t count;
    mode_t umask;
    char stage[sizeof(STAGE_PREFIX) + STAGE_DIGITS];
    int stage_fd;
};

static void plan_done(struct plan *plan)
{
    mem_done(&plan->steps);
    fd_done(&plan->stage_fd);
}

/* The directory that holds `path`, by way of no symlink. -1 with errno. */
static int open_parent(const struct plan *plan, const char *path, const char **ret_name)
{
    const char *slash = strrchr(path, '/');
    char parent[PATH_MAX];
    text_format(parent, sizeof(parent), "%.*s", slash ? (int)(slash - path) : 0, path);
    *ret_name = slash ? slash + 1 : path;
    return task_dir_open(plan->dir, parent, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

static int read_local(const struct plan *plan, struct step *step, struct version *ret,
                      struct error *err)
{
    const char *path = step->change->path, *name;
    cleanup(fd_done) int parent = open_parent(plan, path, &name);
    if (parent < 0 || fstatat(parent, name, &step->found, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP
                   ? 0
                   : error_sys(err, "stat %s", path);
    ret->mode = S_ISDIR(step->found.st_mode) ? 0 : step->found.st_mode;
    if (S_ISREG(ret->mode))
        return file_read(parent, name, &ret->data, err);
    char target[PATH_MAX];
    ssize_t len = S_ISLNK(ret->mode) ? readlinkat(parent, name, target, sizeof(target)) : 0;
    if (len < 0)
        return error_sys(err, "read the link %s", path);
    buf_add(&ret->data, target, (size_t)len);
    return buf_check(&ret->data, err);
}

static bool alike(const struct version *a, const struct version *b)
{
    return same_contents(a, b) && !((a->mode ^ b->mode) & S_IXUSR);
}

static int check_all(struct plan *plan, struct error *err)
{
    size_t conflicts = 0;
    const char *first = NULL;
    for (struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
        const struct change *change = step->change;
        struct version local = { .data.limit = TASK_SIZE_MAX };
        int r = read_local(plan, step, &local, err);
        step->needed = alike(&local, &change->old);
        bool conflicting = !step->needed && !alike(&local, &change->new);
        buf_done(&local.data);
        if (r < 0)
            return r;
        if (conflicting && conflicts++)
            complain("%s has changed here since it was copied", change->path);
        else if (conflicting)
            first = change->path;
    }
    return first ? error_set(err, EBUSY, "%s has changed here since it was copied", first) : 0;
}

/* Only the bits that the copy changed, and none that the umask forbids. */
static mode_t mode_for(const struct plan *plan, const struct step *step)
{
    mode_t old = step->change->old.mode, new = step->change->new.mode &ACCESSPERMS;
    if (!S_ISREG(old))
        return new & ~plan->umask;
    return (step->found.st_mode & ACCESSPERMS & ~(old & ~new)) | (new & ~old & ~plan->umask);
}

/* Root gives a file to the owner of what it replaces, or of the project. */
static int give_away(const struct plan *plan, const struct stat *like, int dir_fd, const char *name)
{
    struct stat root;
    if (geteuid() != 0)
        return 0;
    if (!like && fstat(plan->dir->fd, &root) < 0)
        return -1;
    like = like ? like : &root;
    return fchownat(dir_fd, name, like->st_uid, like->st_gid, AT_SYMLINK_NOFOLLOW);
}

static int stage(const struct plan *plan, struct step *step, struct error *err)
{
    const struct version *new = &step->change->new;
    const char *data = buf_str(&new->data);
    if (!new->mode)
        return 0;
    if (S_ISREG(new->mode) && file_replace(plan->stage_fd, step->new_slot, data, new->data.len,
                                           mode_for(plan, step), err) < 0)
        return error_wrap(err, "write %s", step->change->path);
    if ((S_ISLNK(new->mode) && symlinkat(data, plan->stage_fd, step->new_slot) < 0) ||
        give_away(plan, step->found.st_mode ? &step->found : NULL, plan->stage_fd, step->new_slot) <
            0)
        return error_sys(err, "write %s", step->change->path);
    return 0;
}

/* Both replace nothing, and return -1 with errno. */
static int move_to_stage(const struct plan *plan, const char *path, const char *slot)
{
    const char *name;
    cleanup(fd_done) int parent = open_parent(plan, path, &name);
    return parent < 0 ? -1 : renameat2(parent, name, plan->stage_fd, slot, RENAME_NOREPLACE);
}

static int move_from_stage(const struct plan *plan, const char *path, const char *slot)
{
    const char *name;
    cleanup(fd_done) int parent = open_parent(plan, path, &name);
    return parent < 0 ? -1 : renameat2(plan->stage_fd, slot, parent, name, RENAME_NOREPLACE);
}

static int move_out(const struct plan *plan, struct step *step, struct error *err)
{
    const char *path = step->change->path;
    if (!step->change->old.mode)
        return 0;
    if (move_to_stage(plan, path, step->old_slot) < 0)
        return error_sys(err, "replace %s", path);
    step->moved_out = true;
    struct stat st;
    if (fstatat(plan->stage_fd, step->old_slot, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return error_sys(err, "stat %s", path);
    if (st.st_ino != step->found.st_ino || st.st_size != step->found.st_size ||
        memcmp(&st.st_mtim, &step->found.st_mtim, sizeof(st.st_mtim)) != 0)
        return error_set(err, EBUSY, "%s has just changed here", path);
    return 0;
}

static int make_parents(const struct plan *plan, struct step *step, struct error *err)
{
    const char *path = step->change->path, *name;
    for (const char *end = path; (end = strchr(end, '/')); end++) {
        char above[PATH_MAX];
        text_format(above, sizeof(above), "%.*s", (int)(end - path), path);
        cleanup(fd_done) int parent = open_parent(plan, above, &name);
        struct stat st;
        if (parent >= 0 && fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) == 0) {
            if (S_ISDIR(st.st_mode))
                continue;
            return error_set(err, EBUSY, "%s is a %s here, so %s cannot be made", above,
                             S_ISLNK(st.st_mode) ? "link" : "file", path);
        }
        if (parent < 0 || mkdirat(parent, name, ACCESSPERMS) < 0 ||
            give_away(plan, NULL, parent, name) < 0)
            return error_sys(err, "make %s", above);
        step->made++;
    }
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX */
static bool holds_no_file(int parent, const char *name, int depth)
{
    cleanup(dir_done) DIR *dir = depth < DEPTH_MAX ? dir_open(parent, name) : NULL;
    if (!dir)
        return false;
    dir_foreach(entry, dir)
        if (!holds_no_file(dirfd(dir), entry->d_name, depth + 1))
            return false;
    return errno == 0;
}

static int move_in(const struct plan *plan, struct step *step, struct error *err)
{
    const char *path = step->change->path, *name;
    if (!step->change->new.mode)
        return 0;
    if (S_ISDIR(step->found.st_mode)) {
        cleanup(fd_done) int parent = open_parent(plan, path, &name);
        if (parent < 0 || !holds_no_file(parent, name, 0))
            return error_set(err, EBUSY, "%s is a directory here, and holds other files", path);
        if (move_to_stage(plan, path, step->old_slot) < 0)
            return error_sys(err, "replace %s", path);
        step->moved_out = true;
    }
    if (make_parents(plan, step, err) < 0)
        return error_code(err);
    if (move_from_stage(plan, path, step->new_slot) < 0)
        return error_sys(err, "make %s", path);
    step->moved_in = true;
    return 0;
}

/* Removes up to `levels` directories above `path`, while they are empty. */
static void prune(const struct plan *plan, const char *path, size_t levels)
{
    char above[PATH_MAX];
    text_copy(above, sizeof(above), path);
    for (char *slash; levels-- > 0 && (slash = strrchr(above, '/'));) {
        *slash = '\0';
        const char *name;
        cleanup(fd_done) int parent = open_parent(plan, above, &name);
        if (parent < 0 || unlinkat(parent, name, AT_REMOVEDIR) < 0)
            return;
    }
}

/* Returns whether everything is as it was. */
static bool take_back(const struct plan *plan)
{
    bool whole = true;
    for (size_t i = plan->count; i-- > 0;) {
        const struct step *step = &plan->steps[i];
        if (step->moved_in)
            whole &= move_to_stage(plan, step->change->path, step->new_slot) == 0;
        prune(plan, step->change->path, step->made);
    }
    /* In the order of paths, so a directory is back before what it held. */
    for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++)
        if (step->moved_out && move_from_stage(plan, step->change->path, step->old_slot) < 0) {
            complain("%s is left as %s/%s: %s", step->change->path, plan->stage, step->old_slot,
                     strerror(errno));
            whole = false;
        }
    return whole;
}

static int carry_out(struct plan *plan, struct error *err)
{
    static int (*const phases[])(const struct plan *, struct step *, struct error *) = {
        stage,
        move_out,
        move_in,
    };
    text_copy(plan->stage, sizeof(plan->stage), STAGE_PREFIX);
    random_hex(plan->stage + strlen(STAGE_PREFIX), STAGE_DIGITS);
    if (mkdirat(plan->dir->fd, plan->stage, S_IRWXU) < 0 ||
        (plan->stage_fd = task_dir_open(plan->dir, plan->stage, O_RDONLY | O_DIRECTORY,
                                        RESOLVE_NO_SYMLINKS)) < 0)
        return error_sys(err, "make %s", plan->stage);
    int r = 0;
    for (size_t phase = 0; phase < ARRAY_LEN(phases); phase++)
        for (size_t i = 0; r == 0 && i < plan->count; i++)
            r = plan->steps[i].needed ? phases[phase](plan, &plan->steps[i], err) : 0;
    if (r < 0 && !take_back(plan))
        return error_wrap(err, "only some changes were applied");
    for (size_t i = 0; r == 0 && i < plan->count; i++)
        if (!plan->steps[i].change->new.mode)
            prune(plan, plan->steps[i].change->path, SIZE_MAX);
    struct error left;
    if (tree_remove(plan->dir->fd, plan->stage, &left) < 0)
        complain("%s", left.message);
    return r < 0 ? error_wrap(err, "nothing was applied") : 0;
}

int changes_apply(const struct changes *changes, struct error *err)
{
    cleanup(plan_done) struct plan plan = {
        .dir = &changes->project->dir,
        .steps = calloc(changes->count + 1, sizeof(*plan.steps)),
        .count = changes->count,
        .umask = umask(0),
        .stage_fd = -1,
    };
    umask(plan.umask);
    if (!plan.steps)
        return error_memory(err);
    for (size_t i = 0; i < plan.count; i++) {
        plan.steps[i].change = &changes->items[i];
        text_format(plan.steps[i].old_slot, SLOT_SIZE, "%zu.old", i);
        text_format(plan.steps[i].new_slot, SLOT_SIZE, "%zu.new", i);
    }
    if (check_all(&plan, err) < 0)
        return error_wrap(err, "nothing was applied");
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    int r = carry_out(&plan, err);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return r;
}
