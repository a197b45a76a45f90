#include "store/content.h"

#include "base/fs.h"

static char scratch[PIECE_MAX];

static int read_extent(int fd, uint64_t from, uint64_t to, content_sink *sink, void *context,
                       struct error *err)
{
    while (from < to) {
        size_t len = MIN(to - from, PIECE_MAX - from % PIECE_MAX);
        ssize_t n = pread(fd, scratch, len, (off_t)from);
        if (n < 0)
            return error_sys(err, "read");
        if ((size_t)n != len)
            return error_set(err, EIO, "it changed while it was being read");
        if (sink(context, from, scratch, len, err) < 0)
            return error_code(err);
        from += len;
    }
    return 0;
}

static int read_file(int fd, uint64_t size, content_sink *sink, void *context, struct error *err)
{
    if (size <= 4 * KIB) /* one block: not worth two seeks */
        return read_extent(fd, 0, size, sink, context, err);
    for (off_t data, hole = 0; (uint64_t)hole < size;) {
        if ((data = lseek(fd, hole, SEEK_DATA)) < 0 || (hole = lseek(fd, data, SEEK_HOLE)) < 0)
            return errno == ENXIO ? 0 : error_sys(err, "seek");
        if (read_extent(fd, (uint64_t)data, MIN((uint64_t)hole, size), sink, context, err) < 0)
            return error_code(err);
    }
    return 0;
}

static int read_any(int dir_fd, const char *name, const struct meta *meta, bool *ret_in_use,
                    content_sink *sink, void *context, struct error *err)
{
    if (S_ISLNK(meta->mode)) {
        ssize_t len = readlinkat(dir_fd, name, scratch, PATH_MAX);
        return len < 0 ? error_sys(err, "read the link")
                       : sink(context, 0, scratch, (size_t)len, err);
    }
    cleanup(fd_done) int fd = file_open_regular(dir_fd, name, O_RDONLY | O_NOFOLLOW, NULL, err);
    if (fd < 0)
        return fd;
    /* The kernel grants a read lease only if no descriptor or mapping can write. */
    if (ret_in_use && !(*ret_in_use = fcntl(fd, F_SETLEASE, F_RDLCK) < 0))
        fcntl(fd, F_SETLEASE, F_UNLCK);
    return read_file(fd, meta->size, sink, context, err);
}

int content_read(int dir_fd, const char *name, const struct meta *meta, content_sink *sink,
                 void *context, struct error *err)
{
    return read_any(dir_fd, name, meta, NULL, sink, context, err);
}

struct putting {
    struct store *store;
    struct buf pieces;
    struct piece last;
    uint64_t bytes;
};

static int put_piece(void *context, uint64_t offset, const char *data, size_t len,
                     struct error *err)
{
    struct putting *p = context;
    p->last = (struct piece){ .offset = offset, .len = len };
    p->bytes += len;
    if (object_put(p->store, OBJECT_DATA, data, len, &p->last.hash, err) < 0)
        return error_code(err);
    buf_add(&p->pieces, &p->last, sizeof(p->last));
    return buf_check(&p->pieces, err) < 0 ? error_set(err, EFBIG, "it has too many holes") : 0;
}

static void putting_done(struct putting *p)
{
    buf_done(&p->pieces);
}

int content_put(struct store *store, int dir_fd, const char *name, struct meta *meta,
                bool *ret_in_use, struct error *err)
{
    cleanup(putting_done) struct putting p = { store, { .limit = OBJECT_MAX } };
    if (meta->size > 0 && read_any(dir_fd, name, meta, ret_in_use, put_piece, &p, err) < 0)
        return error_code(err);
    meta->bytes = p.bytes;
    meta->hash = p.last.hash;
    if (p.last.len == meta->size)
        return 0;
    return object_put(store, OBJECT_PIECES, p.pieces.data, p.pieces.len, &meta->hash, err);
}

static int malformed(struct error *err)
{
    return error_set(err, EUCLEAN, "a file's pieces do not add up");
}

int content_pieces(struct store *store, const struct meta *meta, struct buf *ret, struct error *err)
{
    buf_clear(ret);
    if (meta->hash.bytes[0] == OBJECT_DATA)
        buf_add(ret, &(struct piece){ meta->hash, 0, meta->size }, sizeof(struct piece));
    else if (object_get(store, &meta->hash, ret, err) < 0)
        return error_code(err);
    if (buf_check(ret, err) < 0)
        return error_code(err);

    const struct piece *pieces = (const void *)ret->data;
    uint64_t end = 0, bytes = 0;
    for (size_t i = 0; i < ret->len / sizeof(*pieces); i++) {
        const struct piece *piece = &pieces[i];
        if (piece->hash.bytes[0] != OBJECT_DATA || piece->len > PIECE_MAX || piece->offset < end ||
            piece->offset > meta->size || piece->len > meta->size - piece->offset)
            return malformed(err);
        end = piece->offset + piece->len;
        bytes += piece->len;
    }
    return ret->len % sizeof(*pieces) == 0 && bytes == meta->bytes ? 0 : malformed(err);
}

int content_get(struct store *store, const struct meta *meta, content_sink *sink, void *context,
                struct error *err)
{
    cleanup(buf_done) struct buf list = { .limit = OBJECT_MAX };
    cleanup(buf_done) struct buf data = { .limit = PIECE_MAX };
    if (content_pieces(store, meta, &list, err) < 0)
        return error_code(err);
    const struct piece *pieces = (const void *)list.data;
    for (size_t i = 0; i < list.len / sizeof(*pieces); i++) {
        if (object_get(store, &pieces[i].hash, &data, err) < 0)
            return error_code(err);
        if (data.len != pieces[i].len)
            return malformed(err);
        if (sink(context, pieces[i].offset, data.data, data.len, err) < 0)
            return error_code(err);
    }
    return 0;
}
