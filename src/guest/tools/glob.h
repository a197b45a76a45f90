/* Lists of patterns, each as glob_matches() reads it. */
#pragma once
#include "base/json.h"

/* The globs of a request. One without a slash is tried on a name, any other on the path below
 * where the search began. `{a,b}` gives alternatives. */
struct globs {
    struct buf patterns; /* each ends in a NUL */
};

/* `list` is an array of strings, or NULL. */
must_check int globs_read(const json_t *list, struct globs *globs, struct error *err);
bool globs_match(const struct globs *globs, const char *path);
void globs_done(struct globs *globs);

/* Whether there are no globs, or one matches. */
bool globs_admit(const struct globs *globs, const char *path);
