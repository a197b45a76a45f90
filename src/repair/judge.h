/* The only code that runs hidden checks. Nothing of them leaves it but a count. */
#pragma once
#include "repair/proposer.h"
#include "repair/task/load.h"

/* The program as it is, on both sets at once, in place of what `ret_public` held. If `hasty`, slow
 * cases are waited for only until some check has surely failed. For ORACLE_TESTS it also fills
 * both sets of checks. Errors are as for evaluate() and suite_baseline(). */
must_check int judge_baseline(const struct run *run, struct full_task *full, bool hasty,
                              struct evaluation *ret_public, struct score *ret_hidden,
                              struct error *err);

/* These give a proposed attempt its verdict, reason and scores. It is fit for the second only if
 * the first leaves `reason` empty. -EBADMSG if its changes are no patch that the task allows. */
must_check int judge_public(const struct run *run, const struct task *task, enum pace pace,
                            struct attempt *attempt, struct error *err);
must_check int judge_hidden(const struct run *run, const struct full_task *full,
                            struct attempt *attempt, struct error *err);

/* What a proposer may be told of why `attempts[index]` was rejected. Only the first few that fail
 * hidden checks come with a count, so that resubmitting teaches little. Never show it `hidden`. */
const char *judge_feedback(const struct attempt *attempts, size_t index);

/* After a baseline in which no check failed: whether that is only because the tests that did fail
 * are flaky. If so `ret` says it in a sentence; the program is not passing, nor can it be repaired.
 */
bool judge_only_flaky(const struct full_task *full, char ret[static ERROR_MESSAGE_MAX]);

/* For the report, after the baseline and `attempts`. An object, or NULL if memory ran out:
 *   "results"  where they were read: "calls", "output", "runner", "junit", "tap" or "exit_status"
 *   "flaky"    the ids of public tests whose results vary
 *   "caveats"  sentences on what a pass does not show */
json_t *judge_notes(const struct full_task *full, const struct attempt *attempts, size_t count);
