/* A stream that is gzip, zstd, xz or none of them, as its plain bytes:
 *
 *     cleanup(decompressor_done) struct decompressor plain = { source, context, limit }; */
#pragma once
#include "archive/tar.h"

struct decompressor {
    tar_source *source;
    void *context;
    uint64_t limit; /* on what comes out */

    struct decompression *state;
};

/* A tar_source. -EINVAL for a damaged or truncated stream, -EFBIG past the limit. */
must_check ssize_t decompressor_read(void *decompressor, const char **ret, struct error *err);

void decompressor_done(struct decompressor *decompressor);
