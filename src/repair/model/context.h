/* The source that a model is shown. It comes from `task->files` alone, where nothing withheld is.
 */
#pragma once
#include "base/buf.h"
#include "repair/task/task.h"

#define CONTEXT_SIZE_DEFAULT (96 * KIB)
#define CONTEXT_SIZE_MAX (4 * MIB)

/* Appends about `size` bytes at most: the files that `clues` lead to (see relevance.h), whole or in
 * excerpts, then other patchable ones while there is room, then a short list of the rest. Returns
 * the size of the patchable files that it showed whole. Failure sticks in `out`. */
size_t context_write(struct buf *out, const struct task *task, const char *clues, size_t size);

/* In a fence longer than any run of backticks in the text. */
void context_add_fenced(struct buf *out, const char *text, size_t len);
