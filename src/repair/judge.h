/* The only code that runs hidden checks. Nothing of them leaves it but a count. */
#pragma once
#include "repair/load.h"
#include "repair/proposer.h"

/* The program as it is, on both sets at once, in place of what `ret_public` held. If `hasty`, slow
 * cases are waited for only until some check has surely failed. Errors are as for evaluate(). */
must_check int judge_baseline(const struct run *run, const struct full_task *full, bool hasty,
                              struct evaluation *ret_public, struct score *ret_hidden,
                              struct error *err);

/* Gives a proposed attempt its verdict, reason and scores. It meets the hidden checks only after
 * passing every public one. -EBADMSG if its changes are no patch that the task allows. */
must_check int judge_attempt(const struct run *run, const struct full_task *full,
                             struct attempt *attempt, struct error *err);
