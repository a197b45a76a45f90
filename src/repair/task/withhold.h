/* Keeps expected values out of sandboxes, under whatever name they lie in the directory. */
#pragma once
#include "repair/task/task.h"

/* `secret` has an item for each of `files`, and is set for those that hold expected values. Sets it
 * also for their copies in any encoding, for editors' backups of them, for version control's
 * files, and for others that hold a whole line of their checks. Files that are `needed` count only
 * if they are whole copies.
 */
must_check int withhold_copies(const struct files *files, const bool *needed, bool *secret,
                               struct error *err);
