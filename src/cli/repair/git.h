/* The host's git, for a directory or a repository that the user has named. It runs no hook, no file
 * monitor and no remote helper but git's own. Any failure of git is -EINVAL with its own words, and
 * a missing git is -ENOEXEC. */
#pragma once
#include "cli/image/image.h"

bool git_is_url(const char *text);

/* Whether the directory has a .git; with `or_above`, or lies below one that has. */
bool git_has_repository(int dir_fd, bool or_above);

/* Runs git in `dir_fd`. `args` ends in NULL. Appends what it prints to `out`, which may be NULL. */
must_check int git_ask(int dir_fd, const char *const *args, struct buf *out, struct error *err);

/* Checks out `ref` (NULL for the default branch), with its submodules. */
must_check int git_fetch(const char *url, const char *ref, struct download *into,
                         struct error *err);
