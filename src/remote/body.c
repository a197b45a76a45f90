/* A request's body, which git compresses when it sees fit. */
#include "remote/internal.h"

#include <inttypes.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_ONLY (MAX_WBITS + 16)
#define PIECE_SIZE (32 * KIB)

static void inflater_done(z_stream *stream)
{
    inflateEnd(stream);
}

static int pour_gzip(struct http_request *request, uint64_t limit, byte_sink *sink, void *context,
                     struct error *err)
{
    cleanup(inflater_done) z_stream stream = { 0 };
    if (inflateInit2(&stream, GZIP_ONLY) != Z_OK)
        return error_memory(err);
    char piece[PIECE_SIZE];
    const char *data = NULL;
    for (int state = Z_OK; state != Z_STREAM_END;) {
        if (stream.avail_in == 0) {
            /* The trailer is taken last, so until the end, output never outlasts input. */
            ssize_t len = http_body_read(request, &data, err);
            if (len <= 0)
                return len < 0 ? (int)len : error_set(err, EBADMSG, "the body's gzip is cut short");
            stream.next_in = (const Bytef *)data;
            stream.avail_in = (uInt)len;
        }
        stream.next_out = (Bytef *)piece;
        stream.avail_out = sizeof(piece);
        state = inflate(&stream, Z_NO_FLUSH);
        if (state != Z_OK && state != Z_STREAM_END)
            return error_set(err, EBADMSG, "the body is not valid gzip");
        if (stream.total_out > limit)
            return error_set(err, EMSGSIZE, "the body unpacks to more than %" PRIu64 " bytes",
                             limit);
        if (sink(context, piece, sizeof(piece) - stream.avail_out, err) < 0)
            return error_code(err);
    }
    ssize_t more = stream.avail_in ? 1 : http_body_read(request, &data, err);
    return more > 0 ? error_set(err, EBADMSG, "the body goes on after its gzip") : (int)more;
}

int body_pour(struct http_request *request, uint64_t limit, byte_sink *sink, void *context,
              struct error *err)
{
    if (http_body_limit(request, limit, err) < 0)
        return error_code(err);
    const char *encoding = http_header(request, "Content-Encoding");
    if (encoding && (strcasecmp(encoding, "gzip") == 0 || strcasecmp(encoding, "x-gzip") == 0))
        return pour_gzip(request, limit, sink, context, err);
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return error_set(err, EINVAL, "the only Content-Encoding understood is gzip");
    const char *data;
    ssize_t len;
    while ((len = http_body_read(request, &data, err)) > 0)
        if (sink(context, data, (size_t)len, err) < 0)
            return error_code(err);
    return (int)len;
}
