#include "repair/stale.h"

#include "base/text.h"
#include "repair/setup/setup.h"

#include <string.h>

#define SPOILT_MAX 1000

/* Digits do not count, since times and process ids differ from run to run. */
static bool read_alike(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, DIGITS);
        b += strspn(b, DIGITS);
        if (*a != *b || !*a)
            return *a == *b;
    }
}

static bool same_outcome(const struct outcome *a, const struct outcome *b)
{
    return a->kind == b->kind && (a->value == b->value || json_equal(a->value, b->value)) &&
           read_alike(a->detail ?: "", b->detail ?: "");
}

static bool same_results(const struct task *task, const struct evaluation *a,
                         const struct evaluation *b)
{
    size_t compared = 0;
    for (size_t i = 0; i < MIN(a->total, b->total); i++) {
        if (!a->outcomes[i].settled || !b->outcomes[i].settled)
            continue;
        if (!same_outcome(&a->outcomes[i], &b->outcomes[i]))
            return false;
        compared++;
    }
    bool only_status =
        task->oracle == ORACLE_TESTS && task->public.suite.source == SOURCE_EXIT_STATUS;
    return compared && (!only_status || read_alike(buf_str(&a->output), buf_str(&b->output)));
}

bool stale_suspected(const struct run *run, const struct task *task,
                     const struct evaluation *baseline)
{
    struct error err;
    cleanup(setup_plan_done) struct setup_plan plan = { 0 };
    if (task->patchable_count > SPOILT_MAX || setup_plan(task, &plan, &err) < 0 || !plan.late.len)
        return false;
    cleanup(files_done) struct files spoilt = { 0 };
    for (size_t i = 0; i < task->patchable_count; i++)
        if (files_put(&spoilt, task->patchable[i]->path, RUBBISH, strlen(RUBBISH), &err) < 0)
            return false;
    cleanup(evaluation_done) struct evaluation trial = { 0 };
    return evaluate(run, task, &spoilt, &task->public, PACE_HASTY, &trial, &err) >= 0 &&
           same_results(task, baseline, &trial);
}
