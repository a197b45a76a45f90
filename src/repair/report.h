/* The JSON report of a repair, as docs/repair.md describes it. */
#pragma once
#include "repair/repair.h"

/* NULL if memory ran out. */
json_t *repair_report(const struct repair *repair);

/* Parts of it, which are also the events `baseline`, `proposed` and `judged`. */
json_t *report_baseline(const struct repair *repair);
json_t *report_proposal(const struct task *task, const struct attempt *attempt);
json_t *report_attempt(const struct task *task, const struct attempt *attempt);

const char *repair_status_name(enum repair_status status);
const char *oracle_name(enum oracle oracle);
