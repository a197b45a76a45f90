/* An uploaded tar archive, kept in a file without a name so that its members can be read in any
 * order. Nothing is unpacked: no member's name is ever a path on this machine. */
#pragma once
#include "archive/tar.h"

#include <sys/stat.h>

#define SPOOL_MEMBERS_MAX 250000

struct member {
    char *name;  /* folded: "a/b" */
    char *link;  /* a symlink's or a hard link's target, or NULL */
    mode_t mode; /* with no type, for a hard link */
    bool sparse;
    uint64_t size;
    uint64_t header_at, data_at, end_at;
};

struct spool {
    int fd;
    uint64_t size;
    struct member *members; /* in the archive's order */
    size_t count;
    const struct member **by_name; /* the same, sorted; namesakes in that order */
};

#define SPOOL_NONE ((struct spool){ .fd = -1 })

/* Decompresses and keeps up to `limit` bytes, checks the archive, and lists the members whose names
 * have up to `depth` components. */
must_check int spool_fill(struct spool *spool, tar_source *source, void *context, uint64_t limit,
                          size_t depth, struct error *err);
void spool_done(struct spool *spool);

/* The last member of that name, or where its links lead within the archive. NULL for none. */
const struct member *spool_find(const struct spool *spool, const char *name);

struct stretch {
    const struct member *at, *end;
};

/* The shortest run of members that has all whose names start with the first `len` of `prefix`. */
struct stretch spool_narrow(const struct spool *spool, const char *prefix, size_t len);

/* Appends a file's contents. */
must_check int spool_read(const struct spool *spool, const struct member *member, struct buf *out,
                          struct error *err);

/* Bytes of the spool, as a tar_source. */
struct range {
    const struct spool *spool;
    uint64_t at, end;
    char piece[64 * KIB];
};

void range_of_data(struct range *range, const struct spool *spool, const struct member *member);
must_check ssize_t range_read(void *range, const char **ret, struct error *err);
