#include "image/decompress.h"

#include <string.h>

#define ZLIB_CONST
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#define PIECE_SIZE (256 * KIB)
#define MAGIC_MAX 6
#define WINDOW_LOG_MAX 27 /* what a stream may ask of our memory: 128 MiB, zstd's own default */

struct decompression {
    const struct codec *codec; /* NULL for a plain stream */
    union {
        z_stream gzip;
        ZSTD_DStream *zstd;
        lzma_stream xz;
    };
    struct buf head; /* the first pieces, gathered to see the magic */
    const char *in;
    size_t in_len;
    bool in_ended;
    bool whole; /* the input so far ends where a frame does */
    uint64_t total;
    char out[PIECE_SIZE];
};

struct codec {
    const char *name, *magic;
    size_t magic_len;
    bool (*begin)(struct decompression *);
    ssize_t (*step)(struct decompression *); /* uses input, and returns the output's length or -1 */
    void (*end)(struct decompression *);
};

static void consume(struct decompression *d, size_t len)
{
    d->in += len;
    d->in_len -= len;
}

static bool gzip_begin(struct decompression *d)
{
    return inflateInit2(&d->gzip, 16 + MAX_WBITS) == Z_OK;
}

static ssize_t gzip_step(struct decompression *d)
{
    z_stream *z = &d->gzip;
    if (d->whole && d->in_len == 0)
        return 0;
    if (d->whole && inflateReset(z) != Z_OK) /* another member follows */
        return -1;
    z->next_in = (const Bytef *)d->in;
    z->avail_in = (uInt)d->in_len;
    z->next_out = (Bytef *)d->out;
    z->avail_out = PIECE_SIZE;
    int r = inflate(z, Z_NO_FLUSH);
    consume(d, d->in_len - z->avail_in);
    d->whole = r == Z_STREAM_END;
    return d->whole || r == Z_OK || r == Z_BUF_ERROR ? (ssize_t)(PIECE_SIZE - z->avail_out) : -1;
}

static void gzip_end(struct decompression *d)
{
    inflateEnd(&d->gzip);
}

static bool zstd_begin(struct decompression *d)
{
    d->zstd = ZSTD_createDStream();
    return d->zstd &&
           !ZSTD_isError(ZSTD_DCtx_setParameter(d->zstd, ZSTD_d_windowLogMax, WINDOW_LOG_MAX));
}

static ssize_t zstd_step(struct decompression *d)
{
    if (d->whole && d->in_len == 0)
        return 0;
    ZSTD_inBuffer in = { d->in, d->in_len };
    ZSTD_outBuffer out = { d->out, PIECE_SIZE };
    size_t r = ZSTD_decompressStream(d->zstd, &out, &in);
    consume(d, in.pos);
    d->whole = r == 0;
    return ZSTD_isError(r) ? -1 : (ssize_t)out.pos;
}

static void zstd_end(struct decompression *d)
{
    ZSTD_freeDStream(d->zstd);
}

static bool xz_begin(struct decompression *d)
{
    return lzma_stream_decoder(&d->xz, 1 << WINDOW_LOG_MAX, LZMA_CONCATENATED) == LZMA_OK;
}

static ssize_t xz_step(struct decompression *d)
{
    lzma_stream *z = &d->xz;
    if (d->whole)
        return 0;
    z->next_in = (const uint8_t *)d->in;
    z->avail_in = d->in_len;
    z->next_out = (uint8_t *)d->out;
    z->avail_out = PIECE_SIZE;
    lzma_ret r = lzma_code(z, d->in_ended ? LZMA_FINISH : LZMA_RUN);
    consume(d, d->in_len - z->avail_in);
    d->whole = r == LZMA_STREAM_END;
    return d->whole || r == LZMA_OK || r == LZMA_BUF_ERROR ? (ssize_t)(PIECE_SIZE - z->avail_out)
                                                           : -1;
}

static void xz_end(struct decompression *d)
{
    lzma_end(&d->xz);
}

static const struct codec codecs[] = {
    { "gzip", "\x1f\x8b\x08", 3, gzip_begin, gzip_step, gzip_end },
    { "zstd", "\x28\xb5\x2f\xfd", 4, zstd_begin, zstd_step, zstd_end },
    { "zstd", "\x50\x2a\x4d\x18", 4, zstd_begin, zstd_step, zstd_end }, /* as pzstd starts */
    { "xz", "\3757zXZ\0", 6, xz_begin, xz_step, xz_end },
};

static int refill(struct decompressor *from, struct error *err)
{
    struct decompression *d = from->state;
    ssize_t len = from->source(from->context, &d->in, err);
    if (len < 0)
        return (int)len;
    d->in_len = (size_t)len;
    d->in_ended = len == 0;
    return 0;
}

static int begin(struct decompressor *from, struct error *err)
{
    struct decompression *d = from->state = calloc(1, sizeof(*d));
    if (!d)
        return error_memory(err);
    d->head.limit = 64 * MIB;
    while (d->head.len < MAGIC_MAX && !d->in_ended) {
        if (refill(from, err) < 0)
            return error_code(err);
        buf_add(&d->head, d->in, d->in_len);
        if (buf_check(&d->head, err) < 0)
            return error_code(err);
    }
    d->in = buf_str(&d->head);
    d->in_len = d->head.len;
    for (const struct codec *codec = codecs; codec < codecs + ARRAY_LEN(codecs); codec++) {
        if (d->in_len >= codec->magic_len && memcmp(d->in, codec->magic, codec->magic_len) == 0) {
            d->codec = codec;
            return codec->begin(d) ? 0 : error_memory(err);
        }
    }
    return 0;
}

static ssize_t next_piece(struct decompressor *from, const char **ret, struct error *err)
{
    struct decompression *d = from->state;
    for (;;) {
        if (d->in_len == 0 && !d->in_ended && refill(from, err) < 0)
            return error_code(err);
        size_t offered = d->in_len;
        if (!d->codec) {
            *ret = d->in;
            d->in_len = 0;
            return (ssize_t)offered;
        }
        *ret = d->out;
        ssize_t len = d->codec->step(d);
        if (len < 0)
            return error_set(err, EINVAL, "the %s stream is damaged, or needs over %d MiB to read",
                             d->codec->name, 1 << (WINDOW_LOG_MAX - 20));
        if (len > 0)
            return len;
        if (d->in_ended && d->in_len == offered)
            return d->whole ? 0
                            : error_set(err, EINVAL, "the %s stream is truncated", d->codec->name);
    }
}

ssize_t decompressor_read(void *decompressor, const char **ret, struct error *err)
{
    struct decompressor *from = decompressor;
    if (!from->state && begin(from, err) < 0)
        return error_code(err);
    ssize_t len = next_piece(from, ret, err);
    if (len > 0 && (from->state->total += (uint64_t)len) > from->limit)
        return error_set(err, EFBIG, "it unpacks to more than the limit of %ju bytes",
                         (uintmax_t)from->limit);
    return len;
}

void decompressor_done(struct decompressor *decompressor)
{
    struct decompression *d = decompressor->state;
    if (d && d->codec)
        d->codec->end(d);
    if (d)
        buf_done(&d->head);
    mem_done(&decompressor->state);
}
