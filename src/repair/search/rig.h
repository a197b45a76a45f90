/* A fork in which the search runs a task's commands for itself: to build, to trace, or to read
 * what a compiler says. No verdict comes from here. */
#pragma once
#include "repair/evaluate.h"
#include "repair/search/dialect.h"

#define RIG_OUTPUT_MAX (2 * MIB) /* the end of it is kept */
#define TRACE_MAX (32 * MIB)

struct rig {
    const struct run *run;
    const struct task *task;
    struct sandbox *sandbox;
    struct buf output;
};

/* With `files` (may be NULL) over the task's, and newer than anything that was built. */
must_check int rig_open(const struct run *run, const struct task *task, const struct files *files,
                        struct rig *ret, struct error *err);

/* Runs a line for the shell, for `limit_ms` at most. `line` and `input` may be NULL. */
must_check int rig_run(struct rig *rig, const char *line, const char *input, int64_t limit_ms,
                       struct error *err);

/* Runs the test command as suite_evaluate() will for a candidate, so as to leave the same caches.
 */
must_check int rig_rehearse(struct rig *rig, int64_t limit_ms, struct error *err);

/* Moves what probes have written since the last call to `out`, as far as it has room. */
must_check int rig_take_trace(struct rig *rig, struct buf *out, struct error *err);

void rig_done(struct rig *rig);

/* What is left of a buffer's text, a line at a time, for as long as there is one. */
bool lines_next(struct span *text, struct span *ret);
