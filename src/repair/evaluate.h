/* Runs checks against a program, in a sandbox that is used for nothing else. */
#pragma once
#include "repair/compare.h"
#include "repair/run.h"
#include "repair/runners.h"
#include "sandbox/sandbox.h"

#define EVALUATION_OUTPUT_MAX (16 * KIB)

struct evaluation {
    struct outcome *outcomes; /* one for each check, in order */
    size_t passed, total;
    struct buf output; /* the start of what the program printed */
};

/* Evaluates the task's files with `changes` (may be NULL) laid over them. Whatever the program does
 * is an outcome; an error is the runtime's (-ENOEXEC: no interpreter) or run_check()'s. */
must_check int evaluate(const struct run *run, const struct task *task, const struct files *changes,
                        const struct checks *checks, struct evaluation *ret, struct error *err);
void evaluation_done(struct evaluation *evaluation);

/* A fresh, unprivileged, ephemeral sandbox. Its workspace holds the task's files with `changes`
 * (may be NULL) over them, and RUNNERS_DIR the named `runners` (ending in NULL). Waits while the
 * server is full. Release it with sandbox_discard(). */
must_check int evaluation_sandbox(const struct run *run, const struct task *task,
                                  const struct files *changes, const char *const *runners,
                                  struct sandbox **ret, struct error *err);
