/* What `bothy repair` offers its private server from this machine: toolchains, and a cache. */
#pragma once
#include "base/json.h"

/* Appends the value of bothyd's --offer (see repair/setup/setup.h). `toolchains` is NULL or ends in
 * NULL. -EINVAL for one that would show more than a toolchain, such as the home or `task_dir`. */
must_check int offer_write(const char *const *toolchains, const char *task_dir, struct buf *out,
                           struct error *err);

/* If a report's error may come of a program that only this user's PATH has, adds to its message the
 * flag that offers it. `command`, the test command, and `toolchains` may be NULL. */
void offer_suggest(json_t *report, const char *command, const char *const *toolchains);
