/* The options that s3fs is given. */
#pragma once
#include "base/json.h"

#define TUNING_MAX 1023

/* Appends the server's own, then those of a mount request's `s3fsOptions`. -EINVAL for one that is
 * not known to be harmless: none names a file, a program or an address. */
must_check int tuning_write(const json_t *request, uint32_t owner, struct buf *out,
                            struct error *err);
