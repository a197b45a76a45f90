#include "guest/tools/walk.h"

#include "base/ignore.h"
#include "base/text.h"

#define LISTING_MAX (64 * MIB) /* the names in one directory */

struct walker {
    const struct walk *walk;
    struct job *job;
    struct ignore ignore;
    struct buf real, shown; /* two paths of the current entry */
    size_t root_len;        /* in `real` */
};

/* Each item is a type in one byte, a name and a NUL. */
struct listing {
    struct buf items;
    const char **sorted;
    size_t count;
    bool has_git, has_gitignore;
};

static void walker_done(struct walker *w)
{
    ignore_done(&w->ignore);
    buf_done(&w->real);
    buf_done(&w->shown);
}

static void listing_done(struct listing *listing)
{
    buf_done(&listing->items);
    free(listing->sorted);
}

void walk_skip_errno(struct job *job, const char *shown)
{
    if (errno != ENOENT)
        job_skip(job, shown, strerrordesc_np(errno));
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a + 1, *(const char *const *)b + 1);
}

static void add_item(struct listing *listing, int fd, const struct dirent64 *entry)
{
    const char *name = entry->d_name;
    if (streq(name, ".") || streq(name, ".."))
        return;
    unsigned char type = entry->d_type;
    if (type == DT_UNKNOWN) {
        struct stat st;
        if (fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            return;
        type = IFTODT(st.st_mode);
    }
    buf_addc(&listing->items, (char)type);
    buf_add(&listing->items, name, strlen(name) + 1);
    listing->count++;
    listing->has_git |= streq(name, ".git");
    listing->has_gitignore |= streq(name, ".gitignore");
}

/* False with errno. Without a DIR, whose opening costs three more system calls. */
static bool list(int fd, struct listing *listing)
{
    static _Alignas(struct dirent64) char block[32 * KIB];
    ssize_t len;
    while ((len = getdents64(fd, block, sizeof(block))) > 0 && !listing->items.error)
        for (char *at = block; at < block + len; at += ((struct dirent64 *)at)->d_reclen)
            add_item(listing, fd, (struct dirent64 *)at);
    if (listing->items.error)
        errno = listing->items.error;
    if (len < 0 || listing->items.error ||
        !(listing->sorted = calloc(listing->count + 1, sizeof(*listing->sorted))))
        return false;
    const char *item = listing->items.data;
    for (size_t i = 0; i < listing->count; i++, item += strlen(item) + 1)
        listing->sorted[i] = item;
    qsort(listing->sorted, listing->count, sizeof(*listing->sorted), by_name);
    return true;
}

static const char *shown_path(const struct walker *w)
{
    return w->shown.len ? w->shown.data : ".";
}

static void check_rules(struct walker *w, bool sound)
{
    if (!sound)
        job_skip(w->job, shown_path(w), "Some of its ignore rules could not be read");
}

static bool left_out(struct walker *w, const struct walk_entry *entry)
{
    const struct walk *walk = w->walk;
    if (!walk->hidden && entry->name[0] == '.')
        return true;
    if (walk->exclude && globs_match(walk->exclude, entry->relative))
        return true;
    return walk->gitignore && (streq(entry->name, ".git") ||
                               ignore_matches(&w->ignore, w->real.data, entry->type == DT_DIR));
}

static void add_name(struct buf *path, bool slash, const char *name)
{
    buf_add(path, "/", slash);
    buf_adds(path, name);
}

static int walk_directory(struct walker *w, int fd, uint64_t depth, struct error *err);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by GUEST_WALK_DEPTH_MAX */
static int walk_item(struct walker *w, int parent, const char *item, uint64_t depth,
                     struct error *err)
{
    const char *name = item + 1;
    if (MAX(w->real.len, w->shown.len) + 1 + strlen(name) >= PATH_MAX) {
        job_skip(w->job, shown_path(w), "It holds a path that is too long");
        return 0;
    }
    add_name(&w->real, true, name);
    add_name(&w->shown, w->shown.len > 0 && w->shown.data[w->shown.len - 1] != '/', name);
    if (w->real.error || w->shown.error)
        return error_memory(err);
    struct walk_entry entry = {
        parent,        name,
        w->real.data,  w->real.data + w->root_len + 1,
        w->shown.data, (unsigned char)item[0],
    };
    if (left_out(w, &entry))
        return 0;
    int verdict = w->walk->visit(w->walk->context, &entry, err);
    if (verdict != WALK_CONTINUE || entry.type != DT_DIR || depth == w->walk->max_depth)
        return MIN(verdict, 0);
    if (depth == GUEST_WALK_DEPTH_MAX) {
        job_skip(w->job, entry.shown, "It lies too deep");
        return 0;
    }
    cleanup(fd_done) int fd = openat(parent, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0)
        return walk_directory(w, fd, depth + 1, err);
    walk_skip_errno(w->job, entry.shown);
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by GUEST_WALK_DEPTH_MAX */
static int walk_directory(struct walker *w, int fd, uint64_t depth, struct error *err)
{
    cleanup(listing_done) struct listing listing = { .items.limit = LISTING_MAX };
    if (!list(fd, &listing)) {
        walk_skip_errno(w->job, shown_path(w));
        return 0;
    }
    struct ignore_mark mark = ignore_mark(&w->ignore);
    if (w->walk->gitignore && listing.has_git)
        check_rules(w, ignore_add_repository(&w->ignore, buf_str(&w->real)));
    if (w->walk->gitignore && listing.has_gitignore)
        check_rules(w, ignore_add_directory(&w->ignore, buf_str(&w->real)));

    size_t real_len = w->real.len, shown_len = w->shown.len;
    for (size_t i = 0; i < listing.count && !w->job->cut; i++) {
        if (job_expired())
            w->job->cut = "time";
        else if (walk_item(w, fd, listing.sorted[i], depth, err) < 0)
            return error_code(err);
        buf_truncate(&w->real, real_len);
        buf_truncate(&w->shown, shown_len);
    }
    ignore_rewind(&w->ignore, mark);
    return 0;
}

int walk_tree(const struct walk *walk, struct error *err)
{
    char real[PATH_MAX];
    struct stat st;
    if (!realpath(walk->root, real) || stat(real, &st) < 0)
        return error_sys(err, "%s", walk->root);
    if (!S_ISDIR(st.st_mode)) {
        struct walk_entry entry = {
            AT_FDCWD, real, real, basename(walk->root), walk->shown, IFTODT(st.st_mode),
        };
        return walk->visit(walk->context, &entry, err) < 0 ? error_code(err) : 0;
    }
    cleanup(fd_done) int fd = open(real, O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "%s", walk->root);

    cleanup(walker_done) struct walker w = {
        .walk = walk,
        .job = walk->job,
        .ignore = ignore_make(),
        .real.limit = PATH_MAX,
        .shown.limit = PATH_MAX,
    };
    buf_adds(&w.real, streq(real, "/") ? "" : real);
    buf_adds(&w.shown, streq(walk->shown, ".") ? "" : walk->shown);
    w.root_len = w.real.len;
    if (walk->gitignore)
        check_rules(&w, ignore_add_parents(&w.ignore, buf_str(&w.real)));
    return walk_directory(&w, fd, 1, err);
}

int walk_request(struct job *job, walk_visitor *visit, void *context, struct error *err)
{
    char root[PATH_MAX];
    cleanup(globs_done) struct globs exclude = { 0 };
    if (job_path(job, "path", root, err) < 0 ||
        globs_read(json_object_get(job->request, "exclude"), &exclude, err) < 0)
        return error_code(err);
    struct walk walk = {
        .job = job,
        .root = root,
        .shown = job_text(job, "path"),
        .max_depth = job_number(job, "max_depth"),
        .hidden = job_flag(job, "hidden"),
        .gitignore = job_flag(job, "gitignore"),
        .exclude = &exclude,
        .visit = visit,
        .context = context,
    };
    if (walk_tree(&walk, err) < 0)
        return error_code(err);
    job_report_cut(job);
    return 0;
}
