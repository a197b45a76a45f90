#include "store/bundle.h"

#include "base/io.h"
#include "store/walk.h"

#define MAGIC "bothy objects 1\n"
#define ROOTS_MAGIC "bothy roots 1\n"
#define KIND_ROOT 0x100
#define WRITE_AT (256 * KIB)

struct record {
    uint32_t kind, len;
};

struct root_record {
    char id[ID_SIZE], parent[ID_SIZE];
    struct hash tree;
};

struct writer {
    struct store *store;
    int fd;
    struct buf object, out;
    struct walk walk;
};

static void writer_done(struct writer *w)
{
    buf_done(&w->object);
    buf_done(&w->out);
    walk_done(&w->walk);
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

static void writer_begin(struct writer *w, struct store *store, int fd, const char *magic)
{
    *w = (struct writer){
        store, fd, { .limit = OBJECT_MAX }, { .limit = 2 * OBJECT_MAX }, walk_make(store),
    };
    w->walk.visit = write_object;
    w->walk.context = w;
    buf_adds(&w->out, magic);
}

int bundle_write(struct store *store, const struct hash *tree, int fd, struct error *err)
{
    cleanup(writer_done) struct writer w = { 0 };
    writer_begin(&w, store, fd, MAGIC);
    if (walk_tree(&w.walk, tree, NULL, err) < 0)
        return error_code(err);
    return write_record(&w, 0, tree, sizeof(*tree), err);
}

int bundle_write_roots(struct store *store, const struct buf *ids, int fd, struct error *err)
{
    cleanup(writer_done) struct writer w = { 0 };
    writer_begin(&w, store, fd, ROOTS_MAGIC);
    for (size_t at = 0; at < ids->len; at += ID_SIZE) {
        struct root root = { 0 };
        if (root_get(store, ids->data + at, &root, err) < 0 ||
            walk_tree(&w.walk, &root.tree, NULL, err) < 0)
            return error_wrap(err, "checkpoint %s", ids->data + at);
        struct root_record record = { .tree = root.tree };
        memcpy(record.id, root.id, ID_SIZE);
        memcpy(record.parent, root.parent, ID_SIZE);
        if (write_record(&w, KIND_ROOT, &record, sizeof(record), err) < 0)
            return error_code(err);
    }
    return write_record(&w, 0, &(struct hash){ 0 }, sizeof(struct hash), err);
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

struct reader {
    int fd;
    uint64_t bytes_left;
    struct buf data;
    struct table brought;
    struct walk walk; /* fails at any object that was not brought */
};

static void reader_done(struct reader *r)
{
    buf_done(&r->data);
    table_done(&r->brought);
    walk_done(&r->walk);
}

static int check_brought(const struct hash *hash, void *brought, struct error *err)
{
    return table_find(brought, hash) ? 0
                                     : error_set(err, EUCLEAN, "an object is missing or altered");
}

static int reader_begin(struct reader *r, struct store *store, const char *magic, struct error *err)
{
    r->data.limit = OBJECT_MAX;
    r->brought = table_make(sizeof(struct hash), sizeof(struct hash));
    r->walk = walk_make(store);
    r->walk.visit = check_brought;
    r->walk.context = &r->brought;
    if (read_exactly(r->fd, strlen(magic), &r->data, err) < 0)
        return error_code(err);
    if (memcmp(r->data.data, magic, r->data.len) != 0)
        return error_set(err, EINVAL, "the file is not a checkpoint, or is from a newer bothy");
    return 0;
}

static int damaged(struct error *err)
{
    return error_set(err, EINVAL, "the file is damaged");
}

static bool is_well_formed(struct record record)
{
    if (record.kind == 0 || record.kind == KIND_ROOT)
        return record.len == (record.kind ? sizeof(struct root_record) : sizeof(struct hash));
    return record.kind <= OBJECT_TREE && record.len > 0 &&
           record.len <= (record.kind == OBJECT_DATA ? PIECE_MAX : OBJECT_MAX);
}

/* Stores objects up to a record that is none. Returns its kind, and leaves its bytes in `data`. */
static int read_objects(struct reader *r, struct error *err)
{
    for (;;) {
        struct record record;
        if (read_exactly(r->fd, sizeof(record), &r->data, err) < 0)
            return error_code(err);
        memcpy(&record, r->data.data, sizeof(record));
        if (!is_well_formed(record))
            return damaged(err);
        if (sizeof(record) + record.len > r->bytes_left)
            return error_set(err, EFBIG, "the file is larger than is allowed");
        r->bytes_left -= sizeof(record) + record.len;
        if (read_exactly(r->fd, record.len, &r->data, err) < 0)
            return error_code(err);
        if (record.kind == 0 || record.kind == KIND_ROOT)
            return (int)record.kind;
        struct hash hash;
        if (object_put(r->walk.store, record.kind, r->data.data, r->data.len, &hash, err) < 0 ||
            table_add(&r->brought, &hash, err) < 0)
            return error_code(err);
    }
}

static int check_tree(struct reader *r, const struct hash *tree, struct meta *ret,
                      struct error *err)
{
    int result = walk_tree(&r->walk, tree, ret, err);
    return result == -EUCLEAN ? error_set(err, EINVAL, "the file is damaged: %s", err->message)
                              : result;
}

int bundle_read(struct store *store, int fd, uint64_t max_bytes, uint64_t max_entries,
                struct meta *ret, struct error *err)
{
    cleanup(reader_done) struct reader r = { fd, max_bytes };
    int kind = reader_begin(&r, store, MAGIC, err) ?: read_objects(&r, err);
    if (kind != 0)
        return kind < 0 ? kind : damaged(err);
    struct hash tree;
    memcpy(&tree, r.data.data, sizeof(tree));
    if (check_tree(&r, &tree, ret, err) < 0)
        return error_code(err);
    if (ret->bytes > max_bytes || ret->size > max_entries)
        return error_set(err, EFBIG, "the checkpoint has more bytes or files than are allowed");
    return 0;
}

int bundle_read_roots(struct store *store, int fd, struct error *err)
{
    cleanup(reader_done) struct reader r = { fd, UINT64_MAX };
    int kind = reader_begin(&r, store, ROOTS_MAGIC, err);
    while (kind >= 0 && (kind = read_objects(&r, err)) == KIND_ROOT) {
        const struct root_record *record = (const void *)r.data.data;
        struct root root = { .tree = record->tree };
        memcpy(root.id, record->id, ID_SIZE - 1);
        memcpy(root.parent, record->parent, ID_SIZE - 1);
        if (!id_valid(root.id) || (*root.parent && !id_valid(root.parent)))
            return damaged(err);
        struct meta totals;
        if (check_tree(&r, &root.tree, &totals, err) < 0 || root_add(store, &root, false, err) < 0)
            return error_code(err);
    }
    return kind;
}
