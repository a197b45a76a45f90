/* Text files as people save them. */
#pragma once
#include "base/buf.h"

/* Appends `data` as UTF-8 with LF line ends and no byte-order mark. Reads UTF-8 and UTF-16, with or
 * without a mark, and LF, CRLF or CR. -EINVAL, naming `name` and the line, for anything else or a
 * NUL. The result is at most DECODED_MAX(len) bytes. */
must_check int text_decode(const char *name, const char *data, size_t len, struct buf *out,
                           struct error *err);

#define DECODED_MAX(len) ((len) / 2 * 3 + 4)
