#include "base/fs.h"
#include "base/glob.h"
#include "base/task_limits.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/repair/dir.h"
#include "cli/repair/git.h"

#include <linux/openat2.h>

#define DEPTH_MAX 64
#define ENTRIES_MAX (10 * TASK_FILES_MAX) /* links to directories can multiply empty ones */
#define LISTING_MAX (256 * MIB)
#define VENV_MARK "pyvenv.cfg"

struct walk {
    struct task_dir *dir;
    size_t entries;
    struct stat ancestors[DEPTH_MAX];
};

static int add_entry(struct walk *w, const char *path, int depth, struct error *err);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX */
static int add_directory(struct walk *w, const char *path, int fd, const struct stat *st, int depth,
                         struct error *err)
{
    for (int i = 0; i < depth; i++)
        if (w->ancestors[i].st_dev == st->st_dev && w->ancestors[i].st_ino == st->st_ino)
            return 0;
    /* A virtual environment works only where it was made. */
    if (depth > 0 && faccessat(fd, VENV_MARK, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    if (depth == DEPTH_MAX)
        return error_set(err, EFBIG, "%s is more than %d directories deep", path, DEPTH_MAX);
    w->ancestors[depth] = *st;

    cleanup(dir_done) DIR *dir = dir_open(fd, ".");
    if (!dir)
        return error_sys(err, "open %s/", path);
    dir_foreach(entry, dir) {
        char child[PATH_MAX];
        if (streq(entry->d_name, ".git") || streq(entry->d_name, "__pycache__") ||
            (w->dir->without_packages && streq(entry->d_name, PACKAGES)))
            continue;
        if (!text_format(child, sizeof(child), "%s%s%s", path, *path ? "/" : "", entry->d_name))
            return error_set(err, ENAMETOOLONG, "a path below %.200s is too long", path);
        if (add_entry(w, child, depth + 1, err) < 0)
            return error_code(err);
    }
    return errno ? error_sys(err, "list %s/", path) : 0;
}

static int leave_out(const char *path, const char *why)
{
    complain("leaving out %s: %s", path, why);
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX */
static int add_entry(struct walk *w, const char *path, int depth, struct error *err)
{
    if (++w->entries > ENTRIES_MAX)
        return error_set(err, EFBIG, "the directory has more than %d entries", ENTRIES_MAX);
    if (!utf8_valid(path, strlen(path)))
        return leave_out(path, "its name is not UTF-8");
    cleanup(fd_done) int fd = task_dir_open(w->dir, path, O_PATH, 0);
    if (fd < 0 && errno == EXDEV)
        return leave_out(path, "the link is absolute, or leads out of the directory");
    if (fd < 0 && (errno == ENOENT || errno == ELOOP || errno == ENOTDIR))
        return leave_out(path, "the link leads nowhere");
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_sys(err, "open %s", path);
    if (S_ISDIR(st.st_mode))
        return add_directory(w, path, fd, &st, depth, err);
    return S_ISREG(st.st_mode) ? task_dir_add(w->dir, path, &st, err) : 0;
}

int list_whole(struct task_dir *dir, struct error *err)
{
    return add_entry(&(struct walk){ dir }, "", 0, err);
}

struct survey {
    struct task_dir *dir;
    json_t *seen;                /* a set of paths, since git may name one twice */
    struct download scratch;     /* an empty repository, for a directory that has none */
    char git_dir[PATH_MAX + 16]; /* as an option of git's */
    char skipped[PATH_MAX];      /* the latest virtual environment, and a slash */
    char searched[PATH_MAX];     /* the latest directory that is in none, likewise */
};

static void survey_done(struct survey *s)
{
    json_decref(s->seen);
    download_done(&s->scratch);
}

/* Whether it is history, a cache, or an environment that works only where it was made. */
static bool is_baggage(struct survey *s, const char *path)
{
    static const char *const globs[] = { TASK_HISTORY_GLOBS };
    for (size_t i = 0; i < ARRAY_LEN(globs); i++)
        if (strstr(path, globs[i] + strlen("**/")) && glob_covers(globs[i], path))
            return true;
    if ((s->dir->without_packages && glob_covers("**/" PACKAGES, path)) ||
        (*s->skipped && text_after(path, s->skipped)))
        return true;
    for (const char *end = path; (end = strchr(end, '/')) && ++end;) {
        char mark[PATH_MAX];
        int len = (int)(end - path);
        if (strncmp(path, s->searched, (size_t)len) == 0)
            continue;
        bool is_venv = text_format(mark, sizeof(mark), "%.*s" VENV_MARK, len, path) &&
                       faccessat(s->dir->fd, mark, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
        text_format(is_venv ? s->skipped : s->searched, PATH_MAX, "%.*s", len, path);
        if (is_venv)
            return true;
    }
    return false;
}

/* With `own` the directory's repository is asked, and otherwise only its .gitignore files. */
static int list_names(struct survey *s, int fd, bool own, const char *const args[static 2],
                      struct buf *out, struct error *err)
{
    if (!own && !*s->git_dir) {
        char path[PATH_MAX];
        if (download_begin(path, &s->scratch, err) < 0 ||
            git_ask(s->scratch.dir_fd,
                    (const char *[]){ "init", "-q", "--bare", "--template=", NULL }, NULL, err) < 0)
            return error_code(err);
        text_format(s->git_dir, sizeof(s->git_dir), "--git-dir=%s", path);
    }
    const char *argv[] = { s->git_dir, "--work-tree=.", "ls-files", "-z",
                           "--others", args[0],         args[1],    NULL };
    return git_ask(fd, own ? argv + 2 : argv, out, err);
}

static int add_listed(struct survey *s, const char *prefix, const struct buf *names, int depth,
                      struct error *err);

static const char *const not_ignored[] = { "--cached", "--exclude-standard" };

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX */
static int add_submodule(struct survey *s, const char *path, int fd, int depth, struct error *err)
{
    if (!git_has_repository(fd, false)) {
        cleanup(dir_done) DIR *dir = dir_open(fd, ".");
        return dir && !dir_next(dir) ? leave_out(path, "the submodule is not checked out") : 0;
    }
    if (depth == DEPTH_MAX)
        return error_set(err, EFBIG, "%s is more than %d repositories deep", path, DEPTH_MAX);
    cleanup(buf_done) struct buf names = { .limit = LISTING_MAX };
    if (list_names(s, fd, true, not_ignored, &names, err) < 0)
        return error_wrap(err, "%s", path);
    return add_listed(s, path, &names, depth + 1, err);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX */
static int add_path(struct survey *s, const char *path, int depth, struct error *err)
{
    if (json_object_get(s->seen, path) || is_baggage(s, path))
        return 0;
    if (json_object_set_new_nocheck(s->seen, path, json_null()) < 0)
        return error_memory(err);
    cleanup(fd_done) int fd =
        streq(path, TASK_FILE)
            ? task_dir_open(s->dir, path, O_PATH, 0)
            : task_dir_open(s->dir, path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
    /* Git still lists what has been deleted, or whose directory has become something else. */
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
        return 0;
    struct stat st;
    if (fd < 0 && errno == EXDEV)
        return error_set(err, EINVAL, "%s is a link that leads out of the directory", path);
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_sys(err, "open %s", path);
    if (S_ISDIR(st.st_mode))
        return add_submodule(s, path, fd, depth, err);
    return S_ISREG(st.st_mode) || S_ISLNK(st.st_mode) ? task_dir_add(s->dir, path, &st, err) : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX */
static int add_listed(struct survey *s, const char *prefix, const struct buf *names, int depth,
                      struct error *err)
{
    for (size_t at = 0; at < names->len; at += strlen(names->data + at) + 1) {
        const char *name = names->data + at;
        int len = (int)strlen(name) - text_ends_with(name, "/");
        char path[PATH_MAX];
        if (!text_format(path, sizeof(path), "%s%s%.*s", prefix, *prefix ? "/" : "", len, name))
            return error_set(err, ENAMETOOLONG, "the path %.200s is too long", name);
        if (!streq(name, "./") && add_path(s, path, depth, err) < 0)
            return error_code(err);
    }
    return 0;
}

/* What is not a path inside the directory is left for the server to refuse, with its line. A glob
 * that could match anywhere would bring in the tests of ignored dependencies. */
static bool may_override_ignores(const char *glob)
{
    return *glob && !strchr("/!", *glob) && !strstr(glob, "..") && !text_after(glob, "**");
}

int list_repository(struct task_dir *dir, const json_t *wanted, struct error *err)
{
    cleanup(survey_done) struct survey s = { dir, json_object(), DOWNLOAD_NONE };
    cleanup(buf_done) struct buf names = { .limit = LISTING_MAX };
    bool own = git_has_repository(dir->fd, true);
    if (own && list_names(&s, dir->fd, true, not_ignored, &names, err) < 0)
        return error_code(err);
    /* A directory that the repository around it ignores stands by itself. */
    own = own && names.len > 0 && !streq(names.data, "./");
    if (!own && list_names(&s, dir->fd, false, not_ignored, &names, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        const char *glob = json_string_value(json_array_get(wanted, i));
        char spec[PATH_MAX];
        if (may_override_ignores(glob) && text_format(spec, sizeof(spec), ":(glob)%s", glob) &&
            list_names(&s, dir->fd, own, (const char *[]){ "--", spec }, &names, err) < 0)
            return error_code(err);
    }
    return add_listed(&s, "", &names, 0, err);
}
