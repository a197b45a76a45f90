/* The copying that stands in for a rename between file systems. */
#pragma once
#include "base/base.h"

/* Copies a file, symlink or directory to `to`, which must not exist, with its modes, times, user's
 * attributes and, if allowed, owners. -EXDEV for any other kind of file, or a mount. A failure may
 * leave a part. */
must_check int copy_entry(const char *from, const char *to, struct error *err);
