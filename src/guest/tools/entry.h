/* How replies describe a file. */
#pragma once
#include "guest/tools/tools.h"

/* Of DT_REG and its kin. */
const char *entry_type(unsigned char type);

/* `name` is in `parent`, and is reported as `shown`. With the request's `details` it says more.
 * NULL with errno. */
json_t *entry_describe(struct job *job, int parent, const char *name, const char *shown,
                       int stat_flags);
