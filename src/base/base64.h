/* Standard, padded base64. Written here because command output passes through it at pipe speed,
 * and libsodium's is constant-time and many times slower. */
#pragma once
#include "base/buf.h"

#define BASE64_LEN(bytes) (((bytes) + 2) / 3 * 4)

void base64_encode(struct buf *out, const void *data, size_t len);

/* Appends to `out`. -EINVAL if `text` is not base64. */
must_check int base64_decode(struct buf *out, const char *text, size_t len, struct error *err);
