/* Paths that the daemon and any upstream read alike. */
#pragma once
#include "base/buf.h"

#define SERVICE_PATH_MAX (8 * KIB)
#define PATH_PATTERN_MAX 255

/* Writes the untrusted `path` to the empty `out`: with a leading '/', no dot segments or doubled
 * slashes, and no escape of a letter, a digit or any of "-._~". -EINVAL, saying why, for one that
 * servers read in different ways. */
must_check int path_normalise(const char *path, struct buf *out, struct error *err);

/* Whether a normal path matches `pattern`, with "%2F" taken for a slash or for part of a name. The
 * pattern has no escapes; '*' stands for anything within a segment, and "**" for anything. */
bool path_matches(const char *pattern, const char *path, bool escapes_divide);
