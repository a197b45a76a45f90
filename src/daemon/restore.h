#pragma once
#include "base/base.h"

/* `bothy restore`: fills a new data directory from the backup at `path`, or on standard input if
 * that is "-", and says what is left to do. Returns the exit status. */
int restore_main(const char *path, const char *data_dir);
