/* Calls a task's function in a sandbox, one case at a time, through runners/evaluate.*.
 *
 * A runner reads requests from descriptor 4 and answers on 3, so that the program's own input and
 * output are apart from both. Each answer is a line that starts with its request's random mark:
 *
 *   on starting, with the mark in argv   "MARK started", then "MARK ready" or "MARK RESULT"
 *   to "MARK MILLISECONDS ARGS"          "MARK RESULT"
 *
 * A runner that dies or overstays is replaced. The program could learn a mark and answer for
 * itself, but so could only claim a result that it might as well have returned. */
#pragma once
#include "repair/compare.h"
#include "repair/run.h"
#include "sandbox/process.h"

struct caller {
    const struct run *run;
    const struct task *task;
    struct sandbox *sandbox;
    int64_t deadline;
    struct buf *output;     /* gets what the program prints, as far as it has room */
    struct exit_code *exit; /* gets the status of the runner, or of a case that exits */
    bool has_started;       /* the interpreter is known to work */

    /* Private; start them zeroed. */
    struct process *process;
    struct transfer *requests;
    struct buf answers;
    bool interrupted;      /* a case has timed out in this runner */
    struct outcome broken; /* why no call can be made, if `detail` is set */
};

/* Loads the module, unless it is loaded, taking until the deadline if need be. */
must_check int caller_prepare(struct caller *caller, struct error *err);

/* Follows caller_prepare(). Errors are as for evaluate(). */
must_check int caller_call(struct caller *caller, const char *args, int64_t limit_ms,
                           struct outcome *ret, struct error *err);

/* If the run is watched, ends the runner's input and gives it a moment to exit. */
must_check int caller_finish(struct caller *caller, struct error *err);

void caller_done(struct caller *caller);
