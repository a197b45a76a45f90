/* What a patch may not change unless the user names it: whatever decides if tests pass. */
#pragma once
#include "repair/task/task.h"

/* Tests, their fixtures and configuration, build and CI files, lock files and dependencies. */
bool path_is_protected(const char *path);

/* Not a program, by its name. A test may well compare with it, so it takes a pattern to patch it.
 */
bool path_is_data(const char *path);

/* Sets `guarded`, which has an item for each file, for those that a test command names. */
must_check int protect_named(const struct files *files, const char *command, bool *guarded,
                             struct error *err);
