/* The bridge's path rule. It keeps clients' habits in line and is not what isolates: it reads a
 * path as text, and the guest resolves the result inside the sandbox's own root. */
#pragma once
#include "sandbox/path.h"

/* As path_fold(), and -EACCES unless the result is the workspace or below it. */
must_check int workspace_path(const char *base, const char *path, char ret[static PATH_MAX],
                              struct error *err);
