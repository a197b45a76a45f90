#pragma once
#include "cli/command.h"

/* `bothy restore --data-dir DIR FILE`. Returns only on failure, with the exit status. */
int backup_restore_main(const struct invocation *in, const char *data_dir);
