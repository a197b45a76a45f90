#include "store/bundle.h"

#include "base/io.h"
#include "store/walk.h"

#define MAGIC "bothy objects 1\n"
#define WRITE_AT (256 * KIB)

struct record {
    uint32_t kind, len;
};

struct writer {
    struct store *store;
    int fd;
    struct buf object, out;
};

static void writer_done(struct writer *w)
{
    buf_done(&w->object);
    buf_done(&w->out);
}

static int write_record(struct writer *w, uint32_t kind, const void *data, size_t len,
                        struct error *err)
{
    buf_add(&w->out, &(struct record){ kind, (uint32_t)len }, sizeof(struct record));
    buf_add(&w->out, data, len);
    if (buf_check(&w->out, err) < 0)
        return error_code(err);
    if (kind != 0 && w->out.len < WRITE_AT)
        return 0;
    int r = fd_write_all(w->fd, w->out.data, w->out.len, err);
    buf_clear(&w->out);
    return r;
}

static int write_object(const struct hash *hash, void *context, struct error *err)
{
    struct writer *w = context;
    if (object_get(w->store, hash, &w->object, err) < 0)
        return error_code(err);
    return write_record(w, hash->bytes[0], w->object.data, w->object.len, err);
}

int bundle_write(struct store *store, const struct hash *tree, int fd, struct error *err)
{
    cleanup(writer_done) struct writer w = {
        store, fd, { .limit = OBJECT_MAX }, { .limit = 2 * OBJECT_MAX }
    };
    cleanup(walk_done) struct walk walk = walk_make(store);
    walk.visit = write_object;
    walk.context = &w;
    buf_adds(&w.out, MAGIC);
    if (walk_tree(&walk, tree, NULL, err) < 0)
        return error_code(err);
    return write_record(&w, 0, tree, sizeof(*tree), err);
}

/* Replaces the contents of `ret`. Memory is taken as the bytes come, not as they are promised. */
static int read_exactly(int fd, size_t len, struct buf *ret, struct error *err)
{
    buf_clear(ret);
    while (ret->len < len) {
        size_t want = MIN(len - ret->len, PIECE_MAX);
        char *room = buf_reserve(ret, want);
        if (!room)
            return buf_check(ret, err);
        ssize_t n = read(fd, room, want);
        if (n <= 0)
            return n < 0 ? error_sys(err, "read") : error_set(err, EINVAL, "the file is cut short");
        buf_commit(ret, (size_t)n);
    }
    return 0;
}

static int read_objects(struct store *store, int fd, uint64_t max_bytes, struct table *brought,
                        struct hash *ret, struct error *err)
{
    cleanup(buf_done) struct buf data = { .limit = OBJECT_MAX };
    if (read_exactly(fd, strlen(MAGIC), &data, err) < 0)
        return error_code(err);
    if (memcmp(data.data, MAGIC, data.len) != 0)
        return error_set(err, EINVAL, "the file is not a checkpoint, or is from a newer bothy");
    for (uint64_t total = 0;;) {
        struct record record;
        if (read_exactly(fd, sizeof(record), &data, err) < 0)
            return error_code(err);
        memcpy(&record, data.data, sizeof(record));
        size_t longest = record.kind == OBJECT_DATA ? PIECE_MAX : OBJECT_MAX;
        if (record.kind > OBJECT_TREE || record.len == 0 || record.len > longest ||
            (record.kind == 0 && record.len != sizeof(*ret)))
            return error_set(err, EINVAL, "the file is damaged");
        if ((total += sizeof(record) + record.len) > max_bytes)
            return error_set(err, EFBIG, "the file is larger than is allowed");
        if (read_exactly(fd, record.len, &data, err) < 0)
            return error_code(err);
        if (record.kind == 0) {
            memcpy(ret, data.data, sizeof(*ret));
            return 0;
        }
        if (object_put(store, record.kind, data.data, data.len, ret, err) < 0 ||
            table_add(brought, ret, err) < 0)
            return error_code(err);
    }
}

static int check_brought(const struct hash *hash, void *brought, struct error *err)
{
    return table_find(brought, hash) ? 0
                                     : error_set(err, EUCLEAN, "an object is missing or altered");
}

int bundle_read(struct store *store, int fd, uint64_t max_bytes, uint64_t max_entries,
                struct meta *ret, struct error *err)
{
    cleanup(table_done) struct table brought = table_make(sizeof(struct hash), sizeof(struct hash));
    struct hash tree;
    if (read_objects(store, fd, max_bytes, &brought, &tree, err) < 0)
        return error_code(err);
    cleanup(walk_done) struct walk walk = walk_make(store);
    walk.visit = check_brought;
    walk.context = &brought;
    int r = walk_tree(&walk, &tree, ret, err);
    if (r < 0)
        return r == -EUCLEAN ? error_set(err, EINVAL, "the file is damaged: %s", err->message) : r;
    if (ret->bytes > max_bytes || ret->size > max_entries)
        return error_set(err, EFBIG, "the checkpoint has more bytes or files than are allowed");
    return 0;
}
