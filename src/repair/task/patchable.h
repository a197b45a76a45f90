/* Which files a patch may change. */
#pragma once
#include "repair/task/load.h"

/* Fills the task's `patchable` anew, from the key of that name or else by default. */
must_check int patchable_read(struct full_task *full, struct error *err);
