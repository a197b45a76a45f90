/* The oracle that is a project's own test command. docs/repair-judge.md has the reasoning. */
#pragma once
#include "repair/evaluate.h"

/* The check that stands for the command as a whole, where no test accounts for how it ends. */
#define WHOLE_COMMAND "the test command"

#define HIDDEN_TESTS_UNUSED                                                                        \
    "the test command runs none of hidden_tests, so they would verify nothing"

/* The longest that the first run may take, unless the task has a limit of its own. */
#define SUITE_FIRST_RUN_MS (180 * 1000)

/* The longest that all the runs of one program can take, on checks from suite_baseline(). */
static inline int64_t suite_allowance_ms(const struct checks *checks)
{
    return checks->suite.limit_ms * checks->suite.rounds;
}

/* Runs the command on the program as it is, several times. Fills `ret_checks`, which must be empty,
 * with a check for each test that gave one result every time, and `ret` with their outcomes;
 * release both whatever the result. With `laid`, those files are added to every run, only the tests
 * that they bring become checks, and no message quotes a sandbox. -ENOEXEC if no patch could help:
 * a missing tool or dependency, or no test. Other errors are as for evaluate(). */
must_check int suite_baseline(const struct run *run, const struct task *task,
                              const struct files *laid, struct checks *ret_checks,
                              struct evaluation *ret, struct error *err);

/* evaluate() for ORACLE_TESTS, on checks from suite_baseline(). Where the runner allows, the files
 * of tests that failed go first, and if those still fail the rest are left unsettled. A
 * run that passes is repeated, except at PACE_HASTY. Only PACE_PATIENT goes on after the first of
 * those tests fails. */
must_check int suite_evaluate(const struct run *run, const struct task *task,
                              const struct files *changes, const struct checks *checks,
                              enum pace pace, struct evaluation *evaluation, struct error *err);
