/* Patterns for relative paths. */
#pragma once
#include "base/base.h"

/* Whether `glob` matches `path`, or a directory above it. Within a name, `*`, `?` and `[...]` are
 * the shell's, and match a leading dot too. A whole `**` stands for any number of directories. */
bool glob_covers(const char *glob, const char *path);

/* The same, or could match something beneath it. */
bool glob_reaches_into(const char *glob, const char *path);

/* Whether `pattern` matches the whole of `path`, as git reads it: `*`, `?` and `[a-z]` stay within
 * one name, a `**` that is a whole segment takes any number of directories, and a backslash
 * escapes. Names are bytes. Takes time in proportion to the product of the lengths, at worst. */
bool glob_matches(const char *pattern, const char *path);

/* The same, paid for out of `steps`. If that leaves it below zero, the answer means nothing. */
bool glob_matches_within(const char *pattern, const char *path, int64_t *steps);
