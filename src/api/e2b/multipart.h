/* A multipart/form-data body, read as it comes. A malformed one is -EINVAL. */
#pragma once
#include "archive/tar.h"
#include "base/buf.h"

#define MULTIPART_HEAD_MAX (16 * KIB) /* of a part */

struct multipart {
    /* Of the current part; empty if it has none. */
    struct buf name, filename;

    tar_source *source;
    void *context;
    struct buf delimiter, window;
    size_t used;  /* of the window */
    bool in_body; /* or in the preamble */
};

/* For a zeroed `form`. `type` is the Content-Type. */
must_check int multipart_begin(struct multipart *form, const char *type, tar_source *source,
                               void *context, struct error *err);

/* Skips to the next part and returns 1; or 0 after the last, with the source read to its end. */
must_check int multipart_next(struct multipart *form, struct error *err);

/* A tar_source of the current part. It ends only once the part is known to be whole. */
must_check ssize_t multipart_read(void *form, const char **ret, struct error *err);

void multipart_done(struct multipart *form);
