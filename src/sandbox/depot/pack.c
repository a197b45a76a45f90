#include "sandbox/depot/pack.h"

#include <zstd.h>

#define NAME "bothy pack "
#define BLOCK_FULL (256 * KIB) /* only a block of one object is larger */
#define LEVEL 1

struct header {
    char magic[16];
    uint32_t block_count, count;
};

static const struct header current = { NAME "1\n" };

_Static_assert(sizeof(struct header) == 24 && sizeof(struct pack_entry) == 36 &&
                   __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "this is the stored form");

void pack_add(struct pack_writer *writer, const struct hash *hash, const void *data, size_t len)
{
    const struct pack_entry entry = { *hash, (uint32_t)len };
    buf_add(&writer->entries, &entry, sizeof(entry));
    buf_add(&writer->objects, data, len);
}

bool pack_is_full(const struct pack_writer *writer)
{
    return writer->entries.len + writer->objects.len >= PACK_FULL ||
           writer->entries.len >= PACK_ENTRIES_MAX * sizeof(struct pack_entry) ||
           writer->entries.error || writer->objects.error;
}

void pack_writer_done(struct pack_writer *writer)
{
    buf_done(&writer->entries);
    buf_done(&writer->objects);
}

/* How many of those that are left go in the next block, and their length. */
static uint32_t cut_block(const struct pack_entry *entries, uint32_t left, size_t *ret_len)
{
    uint32_t count = 1;
    size_t len = entries[0].len;
    while (count < left && len + entries[count].len <= BLOCK_FULL)
        len += entries[count++].len;
    *ret_len = len;
    return count;
}

static void compressor_done(ZSTD_CCtx **zstd)
{
    ZSTD_freeCCtx(*zstd);
}

/* Returns how much it appended. */
static int compress_block(ZSTD_CCtx *zstd, const char *data, size_t len, struct buf *out,
                          struct error *err)
{
    size_t bound = ZSTD_compressBound(len);
    char *room = buf_reserve(out, bound);
    if (!room)
        return buf_check(out, err);
    size_t stored = ZSTD_compress2(zstd, room, bound, data, len);
    if (ZSTD_isError(stored))
        return error_set(err, EIO, "compress a pack: %s", ZSTD_getErrorName(stored));
    buf_commit(out, stored);
    return (int)stored;
}

int pack_write(const struct pack_writer *writer, struct buf *ret, struct error *err)
{
    if (buf_check(&writer->entries, err) < 0 || buf_check(&writer->objects, err) < 0)
        return error_code(err);
    const struct pack_entry *entries = (const void *)writer->entries.data;
    struct header header = current;
    header.count = (uint32_t)(writer->entries.len / sizeof(*entries));
    size_t len;
    for (uint32_t i = 0; i < header.count; header.block_count++)
        i += cut_block(entries + i, header.count - i, &len);

    ret->limit = PACK_MAX;
    buf_add(ret, &header, sizeof(header));
    for (uint32_t i = 0; i < header.block_count; i++)
        buf_add(ret, &(struct pack_block){ 0 }, sizeof(struct pack_block));
    buf_add(ret, entries, writer->entries.len);
    int index_len = (int)ret->len;

    cleanup(compressor_done) ZSTD_CCtx *zstd = ZSTD_createCCtx();
    if (!zstd)
        return error_memory(err);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
    const char *data = writer->objects.data;
    for (uint32_t i = 0, first = 0; i < header.block_count; i++, data += len) {
        uint32_t count = cut_block(entries + first, header.count - first, &len);
        int stored = compress_block(zstd, data, len, ret, err);
        if (stored < 0)
            return stored;
        const struct pack_block block = { (uint32_t)stored, count };
        memcpy(ret->data + sizeof(header) + i * sizeof(block), &block, sizeof(block));
        first += count;
    }
    return buf_check(ret, err) < 0 ? error_code(err) : index_len;
}

static int malformed(struct error *err)
{
    return error_set(err, EUCLEAN, "its index is malformed");
}

/* The length of its objects, or 0 if pack_write() would not have put them together. */
static uint64_t block_len(const struct pack_block *block, const struct pack_entry *entries)
{
    uint64_t len = 0;
    for (uint32_t i = 0; i < block->count; i++) {
        uint8_t kind = entries[i].hash.bytes[0];
        if (kind < OBJECT_DATA || kind > OBJECT_TREE || entries[i].len == 0)
            return 0;
        len += entries[i].len;
    }
    return len <= (block->count == 1 ? OBJECT_MAX : BLOCK_FULL) ? len : 0;
}

int pack_index_parse(struct pack_index *index, uint64_t pack_bytes, struct error *err)
{
    struct header header;
    if (index->bytes.len < sizeof(header) || pack_bytes > PACK_MAX)
        return malformed(err);
    memcpy(&header, index->bytes.data, sizeof(header));
    if (memcmp(header.magic, NAME, strlen(NAME)) != 0)
        return malformed(err);
    if (memcmp(header.magic, current.magic, sizeof(header.magic)) != 0)
        return error_set(err, ENOTSUP, "it was written by a newer bothy");
    if (header.count == 0 || header.count > PACK_ENTRIES_MAX ||
        index->bytes.len != sizeof(header) + header.block_count * sizeof(struct pack_block) +
                                header.count * sizeof(struct pack_entry))
        return malformed(err);

    const struct pack_block *blocks = (const void *)(index->bytes.data + sizeof(header));
    const struct pack_entry *entries = (const void *)(blocks + header.block_count);
    uint64_t stored = index->bytes.len, total = 0;
    uint32_t first = 0;
    for (uint32_t i = 0; i < header.block_count; first += blocks[i++].count) {
        uint64_t len =
            blocks[i].count <= header.count - first ? block_len(&blocks[i], entries + first) : 0;
        if (len == 0 || blocks[i].stored == 0)
            return malformed(err);
        stored += blocks[i].stored;
        total += len;
    }
    if (first != header.count || stored != pack_bytes || total > PACK_MAX)
        return malformed(err);
    *index = (struct pack_index){ index->bytes, blocks, entries, header.block_count, header.count };
    return 0;
}

void pack_index_done(struct pack_index *index)
{
    buf_done(&index->bytes);
}

int pack_block_read(const struct pack_block *block, const struct pack_entry *entries,
                    const char *stored, struct buf *ret, struct error *err)
{
    size_t len = block_len(block, entries);
    buf_clear(ret);
    char *room = buf_reserve(ret, len);
    if (!room)
        return buf_check(ret, err);
    if (ZSTD_decompress(room, len, stored, block->stored) != len)
        return error_set(err, EUCLEAN, "a block has been altered");
    buf_commit(ret, len);
    return 0;
}

void runs_write(const bool *chosen, uint32_t count, struct buf *ret)
{
    ret->limit = (size_t)count * 8;
    bool value = true;
    for (uint32_t at = 0, from = 0; at < count; from = at, value = !value) {
        while (at < count && chosen[at] == value)
            at++;
        if (value && at - from == count)
            return;
        buf_addf(ret, "%s%u", ret->len > 0 ? "," : "", at - from);
    }
}

int runs_read(const char *runs, uint32_t count, bool *ret, struct error *err)
{
    memset(ret, true, count);
    uint32_t at = *runs ? 0 : count;
    for (bool value = true; *runs; value = !value) {
        char *end;
        unsigned long len = strtoul(runs, &end, 10);
        if (end == runs || len > count - at)
            break;
        memset(ret + at, value, len);
        at += (uint32_t)len;
        runs = end + (*end == ',');
    }
    return at == count && !*runs ? 0 : error_set(err, EUCLEAN, "its row does not fit its index");
}
