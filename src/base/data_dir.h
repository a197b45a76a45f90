#pragma once
#include "base/base.h"

#include <limits.h>

/* The file, in a data directory, that holds the generated API key. */
#define DATA_DIR_KEY_FILE "api-key"

/* Where a server keeps its state unless told: BOTHY_DATA_DIR, else /var/lib/bothy for root, else
 * bothy/ in the user's XDG data directory. */
must_check int data_dir_default(char ret[static PATH_MAX], struct error *err);
