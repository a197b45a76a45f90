#include "archive/tar.h"

#include "base/text.h"

#include <archive.h>
#include <archive_entry.h>

struct reader {
    struct archive *archive;
    tar_source *source;
    void *context;
    struct error *err;
    bool failed, ended; /* the source */
};

static void reader_done(struct reader *r)
{
    archive_read_free(r->archive);
}

static la_ssize_t pull(maybe_unused struct archive *archive, void *context, const void **ret)
{
    struct reader *r = context;
    const char *piece = NULL;
    ssize_t len = r->failed ? -1 : r->ended ? 0 : r->source(r->context, &piece, r->err);
    r->failed = len < 0;
    r->ended = len == 0;
    *ret = piece;
    return MAX(len, -1);
}

static int damaged(const struct reader *r)
{
    return r->failed ? error_code(r->err)
                     : error_set(r->err, EINVAL, "not a whole, uncompressed tar archive: %s",
                                 archive_error_string(r->archive) ?: "it ends early");
}

static int read_member(struct reader *r, struct archive_entry *entry, tar_place *place)
{
    struct tar_file member = { archive_entry_pathname(entry), .mode = archive_entry_mode(entry) };
    const char *target = S_ISLNK(member.mode) ? archive_entry_symlink(entry) ?: "" : NULL;
    if (!member.path || archive_entry_size(entry) < 0)
        return damaged(r);
    if (archive_entry_hardlink(entry))
        return error_set(r->err, EINVAL, "%.200s is a hard link; use tar --hard-dereference",
                         member.path);
    if (!target && !S_ISREG(member.mode))
        return 0;
    member.len = target ? strlen(target) : (size_t)archive_entry_size(entry);
    char *room = place(r->context, &member, r->err);
    if (!room)
        return error_code(r->err);
    if (target)
        memcpy(room, target, member.len);
    else if (member.len && archive_read_data(r->archive, room, member.len) != (ssize_t)member.len)
        return damaged(r);
    return 0;
}

int tar_read(tar_source *source, tar_place *place, void *context, struct error *err)
{
    cleanup(reader_done) struct reader r = { archive_read_new(), source, context, err };
    if (!r.archive)
        return error_memory(err);
    if (archive_read_support_format_tar(r.archive) != ARCHIVE_OK ||
        archive_read_open(r.archive, &r, NULL, pull, NULL) != ARCHIVE_OK)
        return damaged(&r);
    struct archive_entry *entry;
    /* A warning is about a name's encoding, and names are bytes. */
    for (int status; (status = archive_read_next_header(r.archive, &entry)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return damaged(&r);
        if (read_member(&r, entry, place) < 0)
            return error_code(err);
    }
    /* libarchive also takes the source's end for the archive's, though it has read no marker. */
    if (archive_filter_bytes(r.archive, 0) == archive_read_header_position(r.archive))
        return damaged(&r);
    while (pull(NULL, &r, &(const void *){ NULL }) > 0)
        continue;
    return r.failed ? error_code(err) : 0;
}
