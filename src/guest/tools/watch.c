#include "base/text.h"
#include "guest/draft.h"
#include "guest/tools/entry.h"
#include "guest/tools/walk.h"

#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#define WATCHED_MAX 65536 /* directories */
#define MASK                                                                                       \
    (IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_MOVE_SELF | IN_ONLYDIR |         \
     IN_DONT_FOLLOW | IN_EXCL_UNLINK)

static const struct {
    uint32_t mask;
    char name[12];
} changes[] = {
    { IN_CREATE, "create" },        { IN_MODIFY, "modify" },    { IN_DELETE, "delete" },
    { IN_MOVED_FROM, "move_from" }, { IN_MOVED_TO, "move_to" }, { IN_ATTRIB, "attrib" },
};

struct watched {
    int id;
    char *path; /* below the root, with a slash at the end; "" for the root */
};

struct watch {
    struct job *job;
    char root[PATH_MAX];
    int fd;
    struct globs include, exclude;
    struct buf table;      /* of struct watched, by rising id: the root is first */
    uint32_t draft_cookie; /* of the last rename of a draft, */
    bool draft_is_new;     /* and whether it made a file that was not there */
    bool ended;
};

/* A walk of a directory that has appeared. */
struct discovery {
    struct watch *watch;
    bool reports; /* what it finds was created before there was a watch to see it */
};

static struct watched *table_of(const struct watch *w, size_t *ret_count)
{
    *ret_count = w->table.len / sizeof(struct watched);
    return (struct watched *)w->table.data;
}

static void watch_done(struct watch *w)
{
    size_t count;
    struct watched *table = table_of(w, &count);
    for (size_t i = 0; i < count; i++)
        free(table[i].path);
    buf_done(&w->table);
    globs_done(&w->include);
    globs_done(&w->exclude);
    fd_done(&w->fd);
}

static int by_id(const void *id, const void *item)
{
    return *(const int *)id - ((const struct watched *)item)->id;
}

static struct watched *find(const struct watch *w, int id)
{
    size_t count;
    struct watched *table = table_of(w, &count);
    return count ? bsearch(&id, table, count, sizeof(*table), by_id) : NULL;
}

/* Stops watching the directory `path`, and all below it. */
static void forget(struct watch *w, const char *path)
{
    size_t count, kept = 0;
    struct watched *table = table_of(w, &count);
    for (size_t i = 0; i < count; i++) {
        const char *rest = text_after(table[i].path, path);
        if (rest && *rest == '/') {
            inotify_rm_watch(w->fd, table[i].id);
            free(table[i].path);
        } else {
            table[kept++] = table[i];
        }
    }
    buf_truncate(&w->table, kept * sizeof(*table));
}

static int send_event(struct watch *w, json_t *event, struct error *err)
{
    cleanup(json_done) json_t *owned = event;
    return job_send(w->job, owned, err);
}

/* As the caller would name it. */
static json_t *shown(const struct watch *w, const char *path)
{
    const char *root = job_text(w->job, "path");
    char text[2 * PATH_MAX];
    text_format(text, sizeof(text), "%s%s%s", root, text_ends_with(root, "/") ? "" : "/", path);
    return json_name(streq(root, ".") ? path : text);
}

static json_t *describe(struct watch *w, size_t change, bool is_directory, const char *path)
{
    json_t *event =
        json_pack("{s:s, s:s, s:o, s:b}", "event", "change", "type", changes[change].name, "path",
                  shown(w, path), "is_directory", is_directory);
    job_put(w->job, event, "relative_path", json_name(path));
    if (!job_flag(w->job, "details") || changes[change].mask & (IN_DELETE | IN_MOVED_FROM))
        return event;
    char full[2 * PATH_MAX];
    text_format(full, sizeof(full), "%s/%s", w->root, path);
    json_t *entry =
        entry_describe(w->job, AT_FDCWD, full, json_text(event, "path"), AT_SYMLINK_NOFOLLOW);
    if (entry) /* it may have gone again */
        job_put(w->job, event, "entry", entry);
    return event;
}

static int report(struct watch *w, uint32_t mask, const char *path, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(changes) && globs_admit(&w->include, path); i++)
        if (mask & changes[i].mask && send_event(w, describe(w, i, mask & IN_ISDIR, path), err) < 0)
            return error_code(err);
    return 0;
}

static int add(struct watch *w, const char *path, struct error *err)
{
    char full[2 * PATH_MAX], *copy;
    text_format(full, sizeof(full), "%s/%s", w->root, path);
    int id = inotify_add_watch(w->fd, full, MASK);
    if (id < 0 && errno == ENOSPC)
        return error_set(err, E2BIG, "the kernel allows no more watches: exclude some directories");
    if (id < 0 && !*path)
        return error_sys(err, "%s", w->root);
    if (id < 0 && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    if (id < 0) {
        const char *reason = strerrordesc_np(errno);
        return send_event(w,
                          json_pack("{s:s, s:o, s:s}", "event", "skipped", "path", shown(w, path),
                                    "reason", reason),
                          err);
    }

    if (asprintf(&copy, "%s%s", path, *path ? "/" : "") < 0)
        return error_memory(err);
    struct watched *known = find(w, id);
    if (known) {
        free(known->path);
        known->path = copy;
        return 0;
    }
    buf_add(&w->table, &(struct watched){ id, copy }, sizeof(struct watched));
    if (!w->table.error)
        return 0;
    free(copy);
    return error_set(err, E2BIG, "more than %d directories to watch: exclude some", WATCHED_MAX);
}

static int visit(void *context, const struct walk_entry *entry, struct error *err)
{
    const struct discovery *discovery = context;
    struct watch *w = discovery->watch;
    bool directory = entry->type == DT_DIR;
    if (entry->parent == AT_FDCWD || text_after(entry->name, DRAFT_PREFIX) ||
        globs_match(&w->exclude, entry->shown))
        return WALK_PRUNE;
    if (directory && add(w, entry->shown, err) < 0)
        return error_code(err);
    return discovery->reports ? report(w, IN_CREATE | (directory ? IN_ISDIR : 0), entry->shown, err)
                              : WALK_CONTINUE;
}

/* Watches what lies below `path`, which is watched already. */
static int discover(struct watch *w, const char *path, bool reports, struct error *err)
{
    if (!job_flag(w->job, "recursive"))
        return 0;
    char root[2 * PATH_MAX];
    text_format(root, sizeof(root), "%s/%s", w->root, path);
    struct stat st;
    if (lstat(root, &st) < 0 || !S_ISDIR(st.st_mode))
        return 0;
    struct walk walk = {
        .job = w->job,
        .root = root,
        .shown = path,
        .hidden = true,
        .visit = visit,
        .context = &(struct discovery){ w, reports },
    };
    int r = walk_tree(&walk, err);
    return r == -ENOENT || r == -EACCES ? 0 : r;
}

static int handle_change(struct watch *w, const struct inotify_event *event, const char *path,
                         struct error *err)
{
    /* A write is a draft that is renamed. Report it as the write that it stands for. */
    if (text_after(event->name, DRAFT_PREFIX)) {
        if (event->mask & IN_MOVED_FROM) {
            w->draft_cookie = event->cookie;
            w->draft_is_new = text_after(event->name, DRAFT_NEW) != NULL;
        }
        return 0;
    }
    if (globs_match(&w->exclude, path))
        return 0;
    if ((event->mask & (IN_MOVED_TO | IN_ISDIR)) == IN_MOVED_TO && event->cookie == w->draft_cookie)
        return report(w, IN_MODIFY | (w->draft_is_new ? IN_CREATE : 0), path, err);

    bool directory = event->mask & IN_ISDIR && job_flag(w->job, "recursive");
    if (directory && event->mask & (IN_MOVED_FROM | IN_MOVED_TO | IN_DELETE))
        forget(w, path);
    if (!directory || !(event->mask & (IN_CREATE | IN_MOVED_TO)))
        return report(w, event->mask, path, err);
    /* Whoever hears of a directory can count on its being watched. */
    if (add(w, path, err) < 0 || report(w, event->mask, path, err) < 0)
        return error_code(err);
    return discover(w, path, event->mask & IN_CREATE, err);
}

static int handle(struct watch *w, const struct inotify_event *event, struct error *err)
{
    if (event->mask & IN_Q_OVERFLOW) {
        if (discover(w, "", false, err) < 0)
            return error_code(err);
        return send_event(w, json_pack("{s:s}", "event", "overflow"), err);
    }
    const struct watched *dir = find(w, event->wd);
    if (dir && !*dir->path && event->mask & (IN_IGNORED | IN_MOVE_SELF))
        w->ended = true;
    char path[PATH_MAX];
    if (!dir || event->len == 0 || !text_format(path, sizeof(path), "%s%s", dir->path, event->name))
        return 0;
    return handle_change(w, event, path, err);
}

/* Handles all that the kernel has queued by now. */
static int read_changes(struct watch *w, struct error *err)
{
    static _Alignas(struct inotify_event) char block[16 * KIB];
    int queued;
    if (ioctl(w->fd, FIONREAD, &queued) < 0)
        return error_sys(err, "count the changes");
    for (ssize_t len = 0, left = queued; left > 0 && !w->ended; left -= len) {
        if ((len = read(w->fd, block, sizeof(block))) < 0)
            return error_sys(err, "read the changes");
        for (char *at = block; at < block + len && !w->ended;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            if (handle(w, event, err) < 0)
                return error_code(err);
            at += sizeof(*event) + event->len;
        }
    }
    return w->ended ? error_set(err, ENOENT, "%s was deleted or moved", w->root) : 0;
}

static int follow(struct watch *w, struct error *err)
{
    for (;;) {
        struct pollfd fds[] = { { w->job->channel->fd, POLLIN }, { w->fd, POLLIN } };
        if (poll(fds, ARRAY_LEN(fds), -1) < 0)
            return error_sys(err, "poll");
        struct frame frame;
        bool asked = fds[0].revents;
        if (asked && (channel_receive(w->job->channel, NEVER, &frame, err) < 0 ||
                      frame.type != GUEST_CATCH_UP))
            return 0;
        if (read_changes(w, err) < 0 ||
            (asked && send_event(w, json_pack("{s:s}", "event", "caught_up"), err) < 0))
            return error_code(err);
    }
}

static bool is_remote(const char *path)
{
    struct statfs fs;
    return statfs(path, &fs) == 0 &&
           (fs.f_type == FUSE_SUPER_MAGIC || fs.f_type == NFS_SUPER_MAGIC);
}

int tool_watch(struct job *job, struct error *err)
{
    cleanup(watch_done) struct watch w = {
        .job = job,
        .fd = inotify_init1(IN_CLOEXEC),
        .table.limit = WATCHED_MAX * sizeof(struct watched),
    };
    if (w.fd < 0)
        return error_set(err, EAGAIN, "the sandbox is at the kernel's limit of watches");
    char path[PATH_MAX];
    if (job_path(job, "path", path, err) < 0 ||
        globs_read(json_object_get(job->request, "include"), &w.include, err) < 0 ||
        globs_read(json_object_get(job->request, "exclude"), &w.exclude, err) < 0)
        return error_code(err);
    if (!realpath(path, w.root))
        return error_sys(err, "%s", path);
    if (job_flag(job, "local_only") && is_remote(w.root))
        return error_set(err, EINVAL,
                         "%s is on a network mount, where changes that are made "
                         "elsewhere would be missed",
                         path);
    if (add(&w, "", err) < 0 || discover(&w, "", false, err) < 0 ||
        send_event(&w, json_pack("{s:s}", "event", "watching"), err) < 0)
        return error_code(err);
    return follow(&w, err);
}
