#include "archive/tar.h"

#include "base/fs.h"
#include "base/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <fnmatch.h>

#define PIECE_SIZE (64 * KIB)

struct packer {
    struct archive *archive;
    struct archive_entry *entry;
    const struct tar_options *options;
    tar_sink *sink;
    void *context;
    struct error *err;
    bool failed;     /* `err` is filled, and the sink gets nothing more */
    struct buf path; /* of the current member, "./a/b" */
    char *piece;
};

static void packer_done(struct packer *p)
{
    p->failed = true; /* closing writes an end marker, which an unfinished stream must not get */
    if (p->archive)
        archive_write_close(p->archive);
    archive_write_free(p->archive);
    archive_entry_free(p->entry);
    buf_done(&p->path);
    free(p->piece);
}

static la_ssize_t on_write(struct archive *archive, void *context, const void *data, size_t len)
{
    (void)archive;
    struct packer *p = context;
    p->failed = p->failed || p->sink(p->context, data, len, p->err) < 0;
    return p->failed ? -1 : (la_ssize_t)len;
}

static int write_error(struct packer *p)
{
    if (p->failed)
        return error_code(p->err);
    const char *cause = archive_error_string(p->archive);
    return error_set(p->err, EIO, "pack %s: %s", p->path.data, cause ? cause : "failed");
}

static bool pattern_matches(const char *pattern, const char *path)
{
    while (text_after(pattern, "./"))
        pattern += 2;
    char trimmed[PATH_MAX];
    size_t len = strlen(pattern);
    while (len > 0 && pattern[len - 1] == '/')
        len--;
    return text_format(trimmed, sizeof(trimmed), "./%.*s", (int)len, pattern) &&
           fnmatch(trimmed, path, 0) == 0;
}

static bool is_excluded(const struct packer *p)
{
    for (size_t i = 0; p->options && i < p->options->exclude_count; i++)
        if (pattern_matches(p->options->excludes[i], p->path.data))
            return true;
    return false;
}

static int write_header(struct packer *p, const struct stat *st, const char *target)
{
    struct archive_entry *entry = archive_entry_clear(p->entry);
    archive_entry_copy_pathname(entry, p->path.data); /* libarchive adds a directory's slash */
    archive_entry_set_mode(entry, st->st_mode);
    archive_entry_set_uid(entry, st->st_uid);
    archive_entry_set_gid(entry, st->st_gid);
    archive_entry_set_mtime(entry, st->st_mtime, 0);
    archive_entry_set_size(entry, S_ISREG(st->st_mode) ? st->st_size : 0);
    if (target)
        archive_entry_copy_symlink(entry, target);
    return archive_write_header(p->archive, entry) == ARCHIVE_OK ? 0 : write_error(p);
}

/* What was removed after its directory was listed is simply not in the archive. */
static int unless_gone(struct packer *p)
{
    return errno == ENOENT ? 0 : error_sys(p->err, "%s", p->path.data);
}

static int pack_open_file(struct packer *p, int fd)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return error_sys(p->err, "%s", p->path.data);
    if (!S_ISREG(st.st_mode))
        return error_set(p->err, EBUSY, "%s changed while it was being packed", p->path.data);
    if (write_header(p, &st, NULL) < 0)
        return error_code(p->err);

    for (off_t left = st.st_size; left > 0;) {
        ssize_t n = TEMP_FAILURE_RETRY(read(fd, p->piece, MIN((size_t)left, PIECE_SIZE)));
        if (n < 0)
            return error_sys(p->err, "read %s", p->path.data);
        if (n == 0)
            return error_set(p->err, EBUSY, "%s shrank while it was being packed", p->path.data);
        if (archive_write_data(p->archive, p->piece, (size_t)n) != n)
            return write_error(p);
        left -= n;
    }
    return 0;
}

static int pack_file(struct packer *p, int parent, const char *name)
{
    cleanup(fd_done) int fd =
        openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? unless_gone(p) : pack_open_file(p, fd);
}

static int pack_symlink(struct packer *p, int parent, const char *name, const struct stat *st)
{
    ssize_t len = readlinkat(parent, name, p->piece, PIECE_SIZE - 1);
    if (len < 0)
        return unless_gone(p);
    p->piece[len] = '\0';
    return write_header(p, st, p->piece);
}

struct listing {
    struct dirent **entries;
    int count;
};

static void listing_done(struct listing *listing)
{
    for (int i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
}

static int is_child(const struct dirent *entry)
{
    return !streq(entry->d_name, ".") && !streq(entry->d_name, "..");
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int pack_member(struct packer *p, int parent, const char *name, int depth);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TAR_DEPTH_MAX */
static int pack_directory(struct packer *p, int parent, const char *name, int depth, bool itself)
{
    if (depth > TAR_DEPTH_MAX)
        return error_set(p->err, ELOOP, "directories nest more than %d deep at %s", TAR_DEPTH_MAX,
                         p->path.data);
    cleanup(fd_done) int fd = openat(parent, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    cleanup(listing_done) struct listing listing = { 0 };
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0 ||
        (listing.count = scandirat(fd, ".", &listing.entries, is_child, by_name)) < 0)
        return unless_gone(p);
    if (itself && write_header(p, &st, NULL) < 0)
        return error_code(p->err);

    size_t own_len = p->path.len;
    for (int i = 0; i < listing.count; i++) {
        const char *child = listing.entries[i]->d_name;
        buf_addf(&p->path, "/%s", child);
        if (buf_check(&p->path, p->err) < 0)
            return error_wrap(p->err, "a path below %s", p->path.data);
        if (!is_excluded(p) && pack_member(p, fd, child, depth + 1) < 0)
            return error_code(p->err);
        buf_truncate(&p->path, own_len);
    }
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TAR_DEPTH_MAX */
static int pack_member(struct packer *p, int parent, const char *name, int depth)
{
    struct stat st;
    if (fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return unless_gone(p);
    enum tar_choice choice = TAR_TAKE;
    if (p->options && p->options->choose)
        choice = p->options->choose(p->options->context, p->path.data + 2, S_ISDIR(st.st_mode));
    if (choice == TAR_LEAVE)
        return 0;
    switch (st.st_mode & S_IFMT) {
    case S_IFREG:
        return pack_file(p, parent, name);
    case S_IFLNK:
        return pack_symlink(p, parent, name, &st);
    case S_IFDIR:
        return pack_directory(p, parent, name, depth, choice == TAR_TAKE);
    default:
        return 0;
    }
}

static int pack_extra(struct packer *p, const struct tar_file *file)
{
    bool is_link = S_ISLNK(file->mode);
    buf_truncate(&p->path, strlen("."));
    buf_addf(&p->path, "/%s", file->path);
    struct stat st = { .st_mode = file->mode | (is_link ? 0 : S_IFREG),
                       .st_size = (off_t)file->len,
                       .st_mtime = file->mtime };
    if (buf_check(&p->path, p->err) < 0 || write_header(p, &st, is_link ? file->data : NULL) < 0)
        return error_code(p->err);
    if (!is_link && archive_write_data(p->archive, file->data, file->len) != st.st_size)
        return write_error(p);
    return 0;
}

static int pack_extras(struct packer *p)
{
    const struct tar_options *options = p->options;
    for (size_t i = 0; options && i < options->extra_count; i++)
        if (pack_extra(p, &options->extras[i]) < 0)
            return error_code(p->err);
    struct tar_file file;
    int more = 0;
    while (options && options->next && (more = options->next(options->context, &file, p->err)) > 0)
        if (pack_extra(p, &file) < 0)
            return error_code(p->err);
    return more;
}

static int pack_root(struct packer *p, int fd)
{
    if (p->options && p->options->root_name) {
        struct stat st;
        buf_addf(&p->path, "/%s", p->options->root_name);
        if (buf_check(&p->path, p->err) < 0)
            return error_code(p->err);
        if (fstat(fd, &st) == 0 && S_ISREG(st.st_mode))
            return pack_open_file(p, fd);
    }
    return pack_directory(p, fd, ".", 0, true);
}

int tar_pack(int dir_fd, const struct tar_options *options, tar_sink *sink, void *context,
             struct error *err)
{
    cleanup(packer_done) struct packer p = {
        .archive = archive_write_new(),
        .entry = archive_entry_new(),
        .options = options,
        .sink = sink,
        .context = context,
        .err = err,
        .path = { .limit = PATH_MAX - 2 },
        .piece = malloc(PIECE_SIZE),
    };
    buf_addc(&p.path, '.');
    if (!p.archive || !p.entry || !p.piece || p.path.error)
        return error_memory(err);
    if (archive_write_set_format_gnutar(p.archive) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(p.archive, PIECE_SIZE) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(p.archive, 1) != ARCHIVE_OK ||
        archive_write_open(p.archive, &p, NULL, on_write, NULL) != ARCHIVE_OK)
        return write_error(&p);
    if ((dir_fd >= 0 && pack_root(&p, dir_fd) < 0) || pack_extras(&p) < 0)
        return error_code(err);
    return archive_write_close(p.archive) == ARCHIVE_OK && !p.failed ? 0 : write_error(&p);
}
