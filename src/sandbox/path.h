/* A sandbox's paths, as text. */
#pragma once
#include "base/base.h"

#include <limits.h>

/* Takes a relative `path` from the absolute `base`, drops empty and "." segments and folds "..".
 * -ENAMETOOLONG from PATH_MAX bytes. */
must_check int path_fold(const char *base, const char *path, char ret[static PATH_MAX],
                         struct error *err);
