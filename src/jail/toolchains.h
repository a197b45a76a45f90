/* Directories of the host that every sandbox of a private server sees, read-only and at the same
 * paths. Only the jail's command line names them, so no request can. */
#pragma once
#include "base/base.h"

/* Absolute paths without symlinks, ending in NULL; borrowed for the process's life. */
void toolchains_offer(char *const *dirs);

/* Two steps of mounts.h: while the host's files can still be reached, and once the root is made. */
must_check int toolchains_stage(struct error *err);
must_check int toolchains_enter(struct error *err);
