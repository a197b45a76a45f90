/* Runs of the test command, each in a fork of its own, through runners/suite.sh.
 *
 * The script reads a mark from its input, which the command never sees. The command's output goes
 * to stderr. Stdout carries the reporters' records (results.h) and then lines that start with the
 * mark: "exit STATUS", "junit" before each XML file that the command wrote, and "done". */
#pragma once
#include "repair/evaluate.h"
#include "repair/suite/results.h"

#define SUITE_ROUNDS_MAX 4
#define SUITE_REPORTER_WAYS 3

/* What all the runs of one program share. */
struct suite_plan {
    const struct run *run;
    const struct task *task;
    const struct suite *suite;
    const struct files *changes; /* optional */
    const char *first;           /* optional: ids, a line each. Their files go first */
    bool hasty;                  /* stop as soon as one of those fails */
    int64_t limit_ms;
};

struct suite_run {
    /* WHOLE_COMMAND is among them if there is no test, or if the command ended badly and no test
     * accounts for that. */
    struct results results;
    struct buf output;
    char ending[96]; /* how it ended if that was badly, as in "it exited with status 2"; or "" */
    struct exit_code exit;
    bool timed_out;
    int64_t took_ms;
};

/* Rounds `from` to `to` - 1, all at once, into those places of `runs`. Each round has its own hash
 * seed, and unless the order matters rounds 2 and 3 reverse and shuffle the tests. Release the runs
 * whatever the result. Errors are as for evaluate(). */
must_check int suite_run_rounds(const struct suite_plan *plan, unsigned from, unsigned to,
                                struct suite_run *runs, struct error *err);
void suite_runs_done(struct suite_run (*runs)[SUITE_ROUNDS_MAX]);

static inline bool round_reorders(const struct suite *suite, unsigned round)
{
    return round >= 2 && suite->source == SOURCE_RUNNER && !suite->order_matters;
}

/* `test` is NULL if the run has no result for it. */
struct outcome suite_outcome(const struct suite_run *run, const struct test_result *test);

/* Room for `count` outcomes, with the start and the end of the run's output. */
must_check int suite_evaluation(const struct suite_run *run, size_t count, struct evaluation *ret,
                                struct error *err);

/* -ENOEXEC if a run of the unpatched program lacked what no patch can give it, naming that.
 * Also fails as run_check() does. */
must_check int suite_check_missing(const struct suite_plan *plan, const struct suite_run *run,
                                   struct error *err);
