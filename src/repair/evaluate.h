/* Runs checks against a program, in a sandbox that is used for nothing else. */
#pragma once
#include "repair/compare.h"
#include "repair/run.h"
#include "repair/runners.h"
#include "sandbox/sandbox.h"

#define EVALUATION_OUTPUT_MAX (16 * KIB)

/* No language takes this, so a file that holds it shows whether it is used. */
#define RUBBISH "\1 ) this is no program (\n"

struct evaluation {
    struct outcome *outcomes;     /* one for each check, in order */
    size_t passed, failed, total; /* the rest ran out of a hasty limit, and may only be slow */
    int64_t spent_ms;             /* on those that passed or failed */
    struct exit_code exit;        /* of the program; see caller_finish() for a function's */
    struct buf output;            /* the start of what the program printed */
};

enum pace {
    PACE_PATIENT,       /* settles every case */
    PACE_UNTIL_FAILURE, /* as patient, but stops at the first case that fails */
    PACE_HASTY,         /* settles the quick ones */
};

/* Evaluates the task's files with `changes` (may be NULL) laid over them, on the cases that
 * `evaluation` has not settled. Start it zeroed, and release it whatever the result. Whatever the
 * program does is an outcome; an error is the runtime's (-ENOEXEC: no interpreter) or
 * run_check()'s. */
must_check int evaluate(const struct run *run, const struct task *task, const struct files *changes,
                        const struct checks *checks, enum pace pace, struct evaluation *evaluation,
                        struct error *err);

static inline size_t evaluation_unsettled(const struct evaluation *evaluation)
{
    return evaluation->total - evaluation->passed - evaluation->failed;
}

void evaluation_done(struct evaluation *evaluation);

/* A checkpoint whose workspace holds the task's files, and RUNNERS_DIR the runners. Nothing of the
 * task's has run in it but the set-up (setup.h). It goes once it is released, or the server stops.
 */
must_check int evaluation_prepare(const struct run *run, const struct task *task,
                                  struct checkpoint **ret, struct error *err);

/* An unprivileged, ephemeral fork of that, with `changes` (may be NULL) over the task's files.
 * Waits while the server is full. Release it with sandbox_discard(). */
must_check int evaluation_sandbox(const struct run *run, const struct task *task,
                                  const struct files *changes, struct sandbox **ret,
                                  struct error *err);
