/* A sandbox with a long-lived interpreter that runs one version of the program after another.
 *
 * The runner (runners/search.*) says that it is ready with an empty line. Each request is a line of
 * JSON: {"programs": [{PATH: TEXT}], "cases": [ARGUMENTS], "steps", "ms", "trace", "thorough"}.
 * For each program it answers a line for each case that it ran, then an empty line. A line is a
 * result as compare.h reads it; when tracing, "PROBE,PROBE|" comes first. No expected value is ever
 * sent, and nothing that comes back is trusted further than to choose what to try next. */
#pragma once
#include "repair/evaluate.h"
#include "repair/search/dialect.h"

/* Set `run` and `task`, and zero the rest. For one thread at a time. */
#define SEARCH_FILES_MAX 64

struct tester {
    const struct run *run;
    const struct task *task;
    struct sandbox *sandbox;
    struct process *process;
    struct buf unread;
    int64_t load_ms; /* how long a healthy program may take to load */
    size_t wear;     /* a measure of what the interpreter has loaded and cannot free */
};

struct batch {
    const struct files *const *programs; /* changes to the task's files */
    size_t program_count;
    const char *const *cases;
    size_t case_count;
    int effort;    /* each level allows four times the steps and more time */
    bool trace;    /* report probes; implies `thorough` */
    bool thorough; /* go on after a case that hangs or crashes */

    /* Called in order, and not for the cases that were skipped. */
    void (*report)(void *context, size_t program, size_t index, const struct outcome *outcome,
                   struct span probes);
    void *context;
};

#define EFFORT_MAX 9

/* NULL if the search cannot edit that patchable file. */
const struct dialect *patchable_dialect(const struct task *task, size_t file);

/* That patchable file with `changes` applied. */
struct span patchable_text(const struct task *task, const struct files *changes, size_t file);

/* Makes the sandbox now. -ETIME if the server has no room for it by `deadline`. */
must_check int tester_start(struct tester *tester, int64_t deadline, struct error *err);

/* A program that kills or stalls the interpreter costs a restart, and harms no other. */
must_check int tester_run(struct tester *tester, const struct batch *batch, struct error *err);

/* The tester may be used again afterwards. */
void tester_stop(struct tester *tester);
