#include "image/spool.h"

#include "base/fs.h"
#include "base/io.h"
#include "base/text.h"
#include "image/decompress.h"
#include "image/words.h"

#include <archive.h>
#include <archive_entry.h>

#define NAMES_MAX (32 * MIB)
#define LINKS_MAX 8
#define BLOCK_SIZE 10240

static void reader_done(struct archive **archive)
{
    archive_read_free(*archive);
}

static int add_member(struct spool *spool, struct member member, const char *name, const char *link,
                      struct error *err)
{
    if (spool->count == SPOOL_MEMBERS_MAX)
        return error_set(err, EFBIG, "the archive has more than %d entries", SPOOL_MEMBERS_MAX);
    if ((spool->count & (spool->count - 1)) == 0) {
        struct member *grown = reallocarray(spool->members, spool->count * 2 + 1, sizeof(*grown));
        if (!grown)
            return error_memory(err);
        spool->members = grown;
    }
    member.name = strdup(name);
    member.link = link ? strdup(link) : NULL;
    spool->members[spool->count++] = member;
    return !member.name || (link && !member.link) ? error_memory(err) : 0;
}

static int invalid(struct archive *archive, struct error *err)
{
    const char *cause = archive_error_string(archive);
    return error_set(err, EINVAL, "not a valid tar archive (plain, gzip, zstd or xz): %s",
                     cause ? cause : "damaged");
}

static int list_members(struct spool *spool, size_t depth, struct error *err)
{
    cleanup(reader_done) struct archive *archive = archive_read_new();
    if (!archive || archive_read_support_format_tar(archive) != ARCHIVE_OK)
        return error_memory(err);
    if (lseek(spool->fd, 0, SEEK_SET) < 0 ||
        archive_read_open_fd(archive, spool->fd, BLOCK_SIZE) != ARCHIVE_OK)
        return invalid(archive, err);

    struct archive_entry *entry;
    size_t names = 0;
    for (int r; (r = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF;) {
        if (r != ARCHIVE_OK && (r != ARCHIVE_WARN || archive_errno(archive) != EILSEQ))
            return invalid(archive, err);
        const char *given = archive_entry_pathname(entry), *hard = archive_entry_hardlink(entry);
        const char *link = hard ? hard : archive_entry_symlink(entry);
        struct member member = {
            .mode = hard ? archive_entry_perm(entry) : archive_entry_mode(entry),
            .sparse = archive_entry_sparse_count(entry) > 0,
            .size = (uint64_t)archive_entry_size(entry),
            .header_at = (uint64_t)archive_read_header_position(archive),
            .data_at = (uint64_t)archive_filter_bytes(archive, 0),
        };
        if (archive_read_data_skip(archive) != ARCHIVE_OK)
            return invalid(archive, err);
        member.end_at = (uint64_t)archive_filter_bytes(archive, 0);
        char path[PATH_MAX];
        if (path_resolve("/", given ? given : "", path, err) < 0)
            return error_code(err);
        if (!path[1] || path_depth(path + 1) > depth)
            continue;
        if ((names += strlen(path) + (link ? strlen(link) : 0)) > NAMES_MAX)
            return error_set(err, EFBIG, "the archive's names take over %zu MiB", NAMES_MAX / MIB);
        if (add_member(spool, member, path + 1, link, err) < 0)
            return error_code(err);
    }
    if (archive_filter_bytes(archive, 0) == archive_read_header_position(archive))
        return error_set(err, EINVAL, "the tar archive is truncated: it has no end marker");
    return 0;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = *(const struct member *const *)left,
                        *b = *(const struct member *const *)right;
    return strcmp(a->name, b->name) ?: (a > b) - (a < b);
}

static int sort_members(struct spool *spool, struct error *err)
{
    spool->by_name = calloc(spool->count + 1, sizeof(struct member *));
    if (!spool->by_name)
        return error_memory(err);
    for (size_t i = 0; i < spool->count; i++)
        spool->by_name[i] = &spool->members[i];
    qsort(spool->by_name, spool->count, sizeof(struct member *), compare_members);
    return 0;
}

int spool_fill(struct spool *spool, tar_source *source, void *context, uint64_t limit, size_t depth,
               struct error *err)
{
    spool->fd = open(".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (spool->fd < 0)
        return error_sys(err, "make a temporary file");
    cleanup(decompressor_done) struct decompressor plain = { source, context, limit };
    const char *piece = NULL;
    ssize_t len;
    while ((len = decompressor_read(&plain, &piece, err)) > 0) {
        if (fd_write_all(spool->fd, piece, (size_t)len, err) < 0)
            return error_wrap(err, "keep the upload");
        spool->size += (uint64_t)len;
    }
    if (len < 0)
        return error_code(err);
    if (spool->size == 0)
        return error_set(err, EINVAL, "the upload is empty: send a tar archive");
    return list_members(spool, depth, err) < 0 ? error_code(err) : sort_members(spool, err);
}

void spool_done(struct spool *spool)
{
    for (size_t i = 0; i < spool->count; i++) {
        free(spool->members[i].name);
        free(spool->members[i].link);
    }
    free(spool->members);
    free(spool->by_name);
    fd_done(&spool->fd);
    *spool = SPOOL_NONE;
}

/* The place in `by_name` after all names that start with `prefix`, or sort before it. */
static size_t place_after(const struct spool *spool, const char *prefix, size_t len)
{
    size_t low = 0, high = spool->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strncmp(spool->by_name[middle]->name, prefix, len) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct member *named(const struct spool *spool, const char *name)
{
    size_t after = place_after(spool, name, strlen(name) + 1);
    return after && streq(spool->by_name[after - 1]->name, name) ? spool->by_name[after - 1] : NULL;
}

struct stretch spool_narrow(const struct spool *spool, const char *prefix, size_t len)
{
    struct stretch all = { 0 };
    for (size_t i = place_after(spool, prefix, len); i-- > 0;) {
        const struct member *member = spool->by_name[i];
        if (strncmp(member->name, prefix, len) != 0)
            break;
        all.at = all.at ? MIN(all.at, member) : member;
        all.end = all.end ? MAX(all.end, member + 1) : member + 1;
    }
    return all;
}

const struct member *spool_find(const struct spool *spool, const char *name)
{
    char path[PATH_MAX], base[PATH_MAX];
    struct error ignored;
    text_copy(base, sizeof(base), "/");
    for (int links = 0; links <= LINKS_MAX; links++) {
        if (path_resolve(base, name, path, &ignored) < 0)
            return NULL;
        const struct member *member = named(spool, path + 1);
        if (!member || !member->link)
            return member;
        text_format(base, sizeof(base), "%s/..", S_ISLNK(member->mode) ? path : "");
        name = member->link;
    }
    return NULL;
}

void range_of_data(struct range *range, const struct spool *spool, const struct member *member)
{
    range->spool = spool;
    range->at = member->data_at;
    range->end = MIN(member->data_at + member->size, member->end_at); /* holes are not stored */
}

ssize_t range_read(void *context, const char **ret, struct error *err)
{
    struct range *range = context;
    if (range->at >= range->end)
        return 0;
    ssize_t len = pread(range->spool->fd, range->piece,
                        MIN(range->end - range->at, sizeof(range->piece)), (off_t)range->at);
    if (len <= 0)
        return len < 0 ? error_sys(err, "read the upload")
                       : error_set(err, EINVAL, "the tar archive is truncated");
    range->at += (uint64_t)len;
    *ret = range->piece;
    return len;
}

int spool_read(const struct spool *spool, const struct member *member, struct buf *out,
               struct error *err)
{
    struct range range;
    range_of_data(&range, spool, member);
    const char *piece = NULL;
    ssize_t len;
    while (!out->error && (len = range_read(&range, &piece, err)) != 0) {
        if (len < 0)
            return error_code(err);
        buf_add(out, piece, (size_t)len);
    }
    return buf_check(out, err) < 0 ? error_wrap(err, "%s", member->name) : 0;
}
