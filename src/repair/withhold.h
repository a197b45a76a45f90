/* Keeps expected values out of sandboxes, under whatever name they lie in the directory. */
#pragma once
#include "repair/task.h"

/* Moves from `files` to `withheld`, which must be empty: the files at `paths` (ending in NULL),
 * their copies in any encoding, and other files that hold a whole line of their checks, such as
 * old backups. Files in `needed` are moved only if they are whole copies. */
must_check int withhold(struct files *files, const char *const *paths, const struct files *needed,
                        struct files *withheld, struct error *err);
