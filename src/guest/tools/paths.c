/* stat, mkdir, move and delete. */
#include "base/text.h"
#include "guest/behalf.h"
#include "guest/draft.h"
#include "guest/tools/copy.h"
#include "guest/tools/entry.h"

#include <stdio.h>

static int reply_entry(struct job *job, const char *field, const char *path, int stat_flags,
                       struct error *err)
{
    json_t *entry = entry_describe(job, AT_FDCWD, path, job_text(job, field), stat_flags);
    if (!entry)
        return error_sys(err, "%s", path);
    job_set(job, "entry", entry);
    return 0;
}

/* The path of an entry that is to be taken out of its directory or put into one. It loses any last
 * slashes, which would lead through a symlink. */
static int entry_path(const struct job *job, const char *field, char ret[static PATH_MAX],
                      struct error *err)
{
    if (job_path(job, field, ret, err) < 0)
        return error_code(err);
    for (size_t len = strlen(ret); len > 0 && ret[len - 1] == '/';)
        ret[--len] = '\0';
    const char *name = basename(ret);
    if (!*name || streq(name, ".") || streq(name, ".."))
        return error_set(err, EINVAL, "%s must end in a name, not in \".\", \"..\" or the root",
                         field);
    return 0;
}

int tool_stat(struct job *job, struct error *err)
{
    char path[PATH_MAX];
    if (job_path(job, "path", path, err) < 0)
        return error_code(err);
    return reply_entry(job, "path", path, job_flag(job, "follow") ? 0 : AT_SYMLINK_NOFOLLOW, err);
}

int tool_mkdir(struct job *job, struct error *err)
{
    char path[PATH_MAX];
    if (job_path(job, "path", path, err) < 0)
        return error_code(err);
    for (size_t len = strlen(path); len > 1 && path[len - 1] == '/';)
        path[--len] = '\0';
    if (job_flag(job, "parents") && dir_make_parents(AT_FDCWD, path, 0755, err) < 0)
        return error_code(err);

    mode_t mode = job_mode(job);
    bool created = mkdir(path, mode ? mode : 0755) == 0;
    if (created ? mode && chmod(path, mode) < 0 : errno != EEXIST)
        return error_sys(err, "make the directory %s", path);
    struct stat st;
    if (!created && (stat(path, &st) < 0 || !S_ISDIR(st.st_mode)))
        return error_set(err, EEXIST, "%s exists and is not a directory", path);
    job_set(job, "created", json_boolean(created));
    return reply_entry(job, "path", path, 0, err);
}

int tool_delete(struct job *job, struct error *err)
{
    char path[PATH_MAX];
    if (entry_path(job, "path", path, err) < 0)
        return error_code(err);
    int failure = remove(path) == 0 ? 0 : errno;
    job_set(job, "deleted", json_boolean(failure != ENOENT));
    if (!failure || (failure == ENOENT && job_flag(job, "missing_ok")))
        return 0;
    if (failure != ENOTEMPTY)
        return error_set(err, failure, "delete %s: %s", path, strerrordesc_np(failure));
    if (!job_flag(job, "recursive"))
        return error_set(err, ENOTEMPTY, "%s is not empty: set recursive to delete it", path);
    return tree_remove(AT_FDCWD, path, err) < 0 ? error_wrap(err, "delete %s", path) : 0;
}

static int rename_to(const char *from, const char *to, unsigned flags, struct error *err)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, flags) == 0)
        return 0;
    if (errno == EEXIST && flags)
        return error_set(err, EEXIST, "the destination exists: set overwrite to replace it");
    return error_set(err, errno, "%s", strerrordesc_np(errno));
}

/* The source goes only once its whole copy is in place. */
static int move_by_copy(const char *from, const char *to, unsigned flags, struct error *err)
{
    char temp[PATH_MAX], parent[PATH_MAX];
    text_copy(parent, (size_t)(basename(from) - from) + 1, from);
    if (access(parent, W_OK) < 0 || !draft_name_beside(to, DRAFT_NEW, temp))
        return error_sys(err, "%s", parent);
    if (copy_entry(from, temp, err) < 0 || rename_to(temp, to, flags, err) < 0) {
        struct error later;
        if (tree_remove(AT_FDCWD, temp, &later) < 0)
            return error_wrap(err, "%s remains", temp);
        return error_code(err);
    }
    if (tree_remove(AT_FDCWD, from, err) < 0)
        return error_wrap(err, "it was copied, but the source remains");
    return 0;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whether `path`, of which only a part may exist yet, would be below the directory `dir`. */
static bool lies_below(const char *path, const char *dir)
{
    char above[PATH_MAX], real[PATH_MAX], real_dir[PATH_MAX];
    text_copy(above, sizeof(above), path);
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        if (realpath(above, real)) {
            const char *rest = realpath(dir, real_dir) ? text_after(real, real_dir) : NULL;
            return rest && (*rest == '/' || *rest == '\0');
        }
    }
    return false;
}

int tool_move(struct job *job, struct error *err)
{
    char from[PATH_MAX], to[PATH_MAX];
    struct stat st, there, target;
    if (entry_path(job, "source", from, err) < 0 || entry_path(job, "destination", to, err) < 0)
        return error_code(err);
    if (lstat(from, &st) < 0)
        return error_sys(err, "%s", from);
    bool taken = lstat(to, &there) == 0;
    /* rename() would call that done, and leave the source. */
    if (taken && is_same_file(&st, &there))
        return behalf_of() ? reply_entry(job, "destination", to, AT_SYMLINK_NOFOLLOW, err)
                           : error_set(err, EEXIST, "%s and %s are the same file", from, to);
    /* That would lose the file, and leave a link to itself. */
    if (taken && there.st_nlink == 1 && stat(from, &target) == 0 && is_same_file(&target, &there))
        return error_set(err, EEXIST, "%s is a link to %s", from, to);
    if (S_ISDIR(st.st_mode) && lies_below(to, from))
        return error_set(err, EINVAL, "%s cannot move into itself", from);
    if (dir_make_parents(AT_FDCWD, to, 0755, err) < 0)
        return error_code(err);

    unsigned flags = job_flag(job, "overwrite") ? 0 : RENAME_NOREPLACE;
    int r = rename_to(from, to, flags, err);
    if (r == -EXDEV)
        r = move_by_copy(from, to, flags, err);
    if (r < 0)
        return error_wrap(err, "move %s to %s", from, to);
    return reply_entry(job, "destination", to, AT_SYMLINK_NOFOLLOW, err);
}
