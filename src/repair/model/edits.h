/* Changes to patchable files, as a model gives them. Files keep their line ends and byte-order
 * mark. Each fails with -EBADMSG, and a reason that the model can act on. */
#pragma once
#include "repair/task/task.h"

#define EDITS_MAX 1000

/* `name` is a path as the model wrote it. */
must_check int edit_whole(const struct task *task, const char *name, const char *content,
                          struct files *changes, struct error *err);

/* `search` must be in the file just once, as earlier edits have left it. Of several places, one
 * that begins a line counts alone if `search` is whole lines. */
must_check int edit_replace(const struct task *task, const char *name, const char *search,
                            const char *replace, struct files *changes, struct error *err);

/* Applies the SEARCH/REPLACE blocks in `text`, and returns how many there were. A block's file is
 * named on a line before it, or is that of the last block, or the only patchable one. */
must_check int edit_blocks(const struct task *task, const char *text, struct files *changes,
                           struct error *err);
