/* The stored forms of checkpoints, which may come back damaged or forged. */
#include "fuzz.h"

#include "sandbox/backup/format.h"
#include "sandbox/depot/pack.h"
#include "store/bundle.h"

#define OBJECTS_MAX 10
#define HASH_MARK "#HASH"

static struct store *store;

static void close_store(void)
{
    store_close(&store);
}

static struct store *the_store(void)
{
    if (!store)
        REQUIRE(store_open(scratch_dir(), &store, ERR) == 0 &&
                store_lock(store, STORE_SHARED, ERR) == 0 && atexit(close_store) == 0);
    return store;
}

FUZZ(tree, "store/tree.c")
{
    struct hash hash;
    struct meta totals, again = { 0 };
    cleanup(tree_done) struct tree tree = { 0 };
    REQUIRE(object_put(the_store(), OBJECT_TREE, in.data, in.len, &hash, ERR) == 0);
    if (tree_load_root(store, &hash, &tree, &totals, ERR) < 0)
        return false;
    BUF(written);
    for (size_t i = 0; i < tree.count; i++) {
        REQUIRE(tree_find(&tree, tree.entries[i].name) == &tree.entries[i]);
        tree_add(&written, &again, &tree.entries[i]);
    }
    REQUIRE(same_bytes(in, input_of(&written)) && again.size == totals.size);
    return tree.count > 0;
}

/* Where a record has "#HASH" and a digit, puts in the hash of that earlier record. */
static struct input with_hashes(struct input in)
{
    char *copy = memcpy(scrap(in.len), in.data, in.len), *end = copy + in.len;
    char *at = memchr(copy, '\n', in.len);
    struct hash hashes[OBJECTS_MAX] = { 0 };
    uint32_t head[2]; /* the kind and the length */
    at = at ? at + 1 : end;
    for (size_t i = 0; i < OBJECTS_MAX && (size_t)(end - at) >= sizeof(head); i++) {
        memcpy(head, at, sizeof(head));
        at += sizeof(head);
        size_t len = MIN(head[1], (size_t)(end - at));
        for (char *mark = at; mark + sizeof(struct hash) <= at + len; mark++)
            if (*mark == '#' && memcmp(mark, HASH_MARK, strlen(HASH_MARK)) == 0)
                memcpy(mark, &hashes[(unsigned char)(mark[strlen(HASH_MARK)] - '0') % OBJECTS_MAX],
                       sizeof(struct hash));
        hashes[i] = hash_of(head[0] % 4, at, len);
        at += len;
    }
    return (struct input){ copy, in.len };
}

FUZZ(bundle, "store/bundle.c store/walk.c store/content.c")
{
    the_store();
    in = with_hashes(in);
    struct meta totals, again;
    if (bundle_read_roots(store, file_with(in), ERR) == 0)
        return true;
    if (bundle_read(store, file_with(in), GIB, 1000, &totals, ERR) < 0)
        return false;
    int fd = file_with((struct input){ "" });
    REQUIRE(bundle_write(store, &totals.hash, fd, ERR) == 0 && lseek(fd, 0, SEEK_SET) == 0);
    REQUIRE(bundle_read(store, fd, GIB, 1000, &again, ERR) == 0);
    REQUIRE(memcmp(&totals, &again, sizeof(totals)) == 0);
    return true;
}

/* Only what the writer could have made is read. */
FUZZ(backup, "sandbox/backup/format.c")
{
    BUF(written);
    struct backup_writer writer = { add_piece, &written };
    cleanup(backup_reader_done) struct backup_reader reader = { file_with(in) };
    while (backup_read(&reader, ERR) == 0) {
        REQUIRE(backup_write(&writer, reader.kind, buf_str(&reader.data), reader.data.len, ERR) ==
                0);
        REQUIRE(written.len <= in.len && memcmp(written.data, in.data, written.len) == 0);
        if (reader.kind == BACKUP_END)
            return true;
    }
    return false;
}

/* A choice of entries, a pack's index, and its blocks. */
FUZZ(pack, "sandbox/depot/pack.c")
{
    const char *runs = next_text(&in);
    struct input head = next_part(&in);
    cleanup(pack_index_done) struct pack_index index = { .bytes.limit = PACK_INDEX_MAX };
    buf_add(&index.bytes, head.data, head.len);
    if (pack_index_parse(&index, head.len + in.len, ERR) < 0)
        return false;

    bool *chosen = scrap(index.count), *again = scrap(index.count);
    if (runs_read(runs, index.count, chosen, ERR) == 0) {
        cleanup(buf_done) struct buf text = { 0 };
        runs_write(chosen, index.count, &text);
        REQUIRE(runs_read(buf_str(&text), index.count, again, ERR) == 0);
        REQUIRE(memcmp(chosen, again, index.count) == 0);
    }

    const struct pack_entry *entries = index.entries;
    cleanup(buf_done) struct buf objects = { .limit = MIB };
    for (const struct pack_block *block = index.blocks; block < index.blocks + index.block_count;
         block++) {
        REQUIRE(block->stored <= in.len && entries + block->count <= index.entries + index.count);
        if (pack_block_read(block, entries, in.data, &objects, ERR) < 0)
            return false;
        entries += block->count;
        in = (struct input){ in.data + block->stored, in.len - block->stored };
    }
    return true;
}
