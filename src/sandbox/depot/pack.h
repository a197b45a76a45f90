/* A pack: many of the store's objects as one object in the bucket. Numbers are little-endian.
 *
 *   header    "bothy pack 1\n" and NULs, 16 bytes; how many blocks and entries, 4 bytes each
 *   blocks    for each, its length as stored and how many objects it holds, 4 bytes each
 *   entries   for each object, its hash and 4 bytes of length
 *   then each block: its objects' bytes, one after another, as one zstd frame with a checksum
 *
 * The first three are the *index*. Small objects compress well side by side, and a block is still
 * small enough to fetch for the sake of one. What is read is not trusted: -EUCLEAN. */
#pragma once
#include "store/objects.h"

#define PACK_FULL (16 * MIB) /* the last object may go beyond it */
#define PACK_ENTRIES_MAX 65536
#define PACK_MAX (PACK_FULL + OBJECT_MAX + 16 * MIB)
#define PACK_INDEX_MAX (3 * MIB)

struct pack_block {
    uint32_t stored, count;
};

struct pack_entry {
    struct hash hash;
    uint32_t len;
};

/* What an object counts for, towards PACK_FULL. */
static inline uint64_t pack_weight(const struct pack_entry *entry)
{
    return sizeof(*entry) + entry->len;
}

struct pack_writer {
    struct buf entries, objects;
};

#define PACK_WRITER_EMPTY ((struct pack_writer){ { .limit = PACK_MAX }, { .limit = PACK_MAX } })

void pack_add(struct pack_writer *writer, const struct hash *hash, const void *data, size_t len);
bool pack_is_full(const struct pack_writer *writer);

/* Returns the length of the index. `ret` starts zeroed. */
must_check int pack_write(const struct pack_writer *writer, struct buf *ret, struct error *err);
void pack_writer_done(struct pack_writer *writer);

struct pack_index {
    struct buf bytes;
    const struct pack_block *blocks;
    const struct pack_entry *entries;
    uint32_t block_count, count;
};

/* Fills in the rest from `bytes`, for a pack of that size. -ENOTSUP for a newer version. */
must_check int pack_index_parse(struct pack_index *index, uint64_t pack_bytes, struct error *err);
void pack_index_done(struct pack_index *index);

/* Replaces `ret` by the objects of a block, whose first entry is `entries`. */
must_check int pack_block_read(const struct pack_block *block, const struct pack_entry *entries,
                               const char *stored, struct buf *ret, struct error *err);

/* A choice of a pack's entries, as text: how many in a row are chosen, how many then are not, and
 * so on, with commas between. Empty for all. `ret` starts zeroed. */
void runs_write(const bool *chosen, uint32_t count, struct buf *ret);
must_check int runs_read(const char *runs, uint32_t count, bool *ret, struct error *err);
