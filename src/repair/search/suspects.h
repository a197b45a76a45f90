/* The edits to try in a project, ranked by their own likelihood and by that of their place. */
#pragma once
#include "repair/search/edits.h"
#include "repair/search/trace.h"

#define SUSPECT_FILES_MAX 32

/* Adds to `edits`, whose `file` counts among the patchable ones. */
must_check int suspects_edit(const struct run *run, const struct task *task,
                             const struct files *changes, const struct clues *clues,
                             const struct trace *trace, struct edits *edits, struct error *err);
