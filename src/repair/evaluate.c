#include "repair/evaluate.h"

#include "repair/caller.h"
#include "repair/command.h"
#include "repair/suite/suite.h"
#include "repair/value.h"
#include "sandbox/checkpoint/checkpoint.h"

#define CASE_SHARE_MAX_MS 150
#define CASE_MIN_MS 10
#define HASTE_FIRST_MS 200 /* halved by each case that runs out of it */
#define HASTE_MIN_MS 25
#define WRONG_VALUES_MAX (4 * MIB) /* of text, kept to show for one evaluation */

struct schedule {
    int64_t to_come, share_ms, haste_ms;
};

/* How long the next case may take. A share of the time is set aside for each, and the next gets
 * most of its own and two thirds of what is spare: a slow one has seconds, and however many hang,
 * each other one has its turn. */
static int64_t case_limit(const struct schedule *s, int64_t left)
{
    int64_t share = MIN(s->share_ms, left / s->to_come);
    int64_t limit = MAX(CASE_MIN_MS, share * 3 / 4 + (left - share * s->to_come) * 2 / 3);
    return MIN(limit, s->haste_ms);
}

static void keep_within(struct buf *kept, struct outcome *outcome)
{
    if (!outcome->value)
        return;
    value_write(kept, outcome->value);
    if (kept->error) {
        outcome_done(outcome);
        *outcome = outcome_of(OUTCOME_UNREADABLE, "a wrong value, past the room to show them");
    }
}

/* Calls and runs share the schedule and the comparison; only this step tells them apart. */
static int run_case(struct caller *caller, const char *args, const struct schedule *schedule,
                    struct outcome *ret, struct error *err)
{
    if (!deadline_left(caller->deadline) && !caller->broken.detail) {
        *ret = outcome_of(OUTCOME_TIMED_OUT, "the evaluation ended before its turn");
        return 0;
    }
    if (caller->task->oracle == ORACLE_COMMAND)
        return command_run_case(caller, args, case_limit(schedule, deadline_left(caller->deadline)),
                                ret, err);
    if (caller_prepare(caller, err) < 0)
        return error_code(err);
    return caller_call(caller, args, case_limit(schedule, deadline_left(caller->deadline)), ret,
                       err);
}

static int run_cases(struct caller *caller, const struct checks *checks, enum pace pace,
                     struct evaluation *result, struct error *err)
{
    cleanup(buf_done) struct buf wrong_values = { .limit = WRONG_VALUES_MAX };
    int64_t count = (int64_t)evaluation_unsettled(result);
    struct schedule schedule = {
        .to_come = count,
        .share_ms = MIN(CASE_SHARE_MAX_MS, deadline_left(caller->deadline) * 2 / 3 / count),
        .haste_ms = pace == PACE_HASTY ? HASTE_FIRST_MS : NEVER,
    };
    for (size_t i = 0; i < checks->count && !(pace == PACE_UNTIL_FAILURE && result->failed); i++) {
        struct outcome *outcome = &result->outcomes[i];
        if (outcome->settled)
            continue;
        outcome_done(outcome);
        int64_t start = clock_ms();
        if (run_case(caller, checks->items[i].args, &schedule, outcome, err) < 0)
            return error_code(err);
        schedule.to_come--;

        if (pace == PACE_HASTY && outcome->kind == OUTCOME_TIMED_OUT && !caller->broken.detail) {
            outcome_done(outcome);
            *outcome = outcome_of(OUTCOME_TIMED_OUT, "stopped early, since another check fails");
            schedule.haste_ms = MAX(schedule.haste_ms / 2, HASTE_MIN_MS);
            continue;
        }
        if (check_passes(&checks->items[i], outcome, caller->task->tolerance)) {
            result->passed++;
        } else {
            result->failed++;
            keep_within(&wrong_values, outcome);
        }
        outcome->settled = true;
        result->spent_ms += clock_ms() - start;
    }
    return 0;
}

static int run_unsettled(const struct run *run, const struct task *task,
                         const struct files *changes, const struct checks *checks, enum pace pace,
                         struct evaluation *evaluation, struct error *err)
{
    if (!evaluation_unsettled(evaluation))
        return 0;

    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (evaluation_sandbox(run, task, changes, &sandbox, err) < 0)
        return error_code(err);
    cleanup(caller_done) struct caller caller = {
        .run = run,
        .task = task,
        .sandbox = sandbox,
        .deadline = clock_ms() + run->evaluation_ms - evaluation->spent_ms,
        .output = &evaluation->output,
        .exit = &evaluation->exit,
        .has_started = evaluation->spent_ms > 0,
    };
    if (task->oracle == ORACLE_FUNCTION)
        return run_cases(&caller, checks, pace, evaluation, err) < 0 ? error_code(err)
                                                                     : caller_finish(&caller, err);

    cleanup(checkpoint_done) struct checkpoint *built = NULL;
    if (command_build(&caller, !changes, &built, err) < 0)
        return error_code(err);
    sandbox_discard(&sandbox);
    struct run forks = *run;
    forks.prepared = built;
    caller.run = &forks;
    caller.sandbox = NULL;
    return run_cases(&caller, checks, pace, evaluation, err);
}

int evaluate(const struct run *run, const struct task *task, const struct files *changes,
             const struct checks *checks, enum pace pace, struct evaluation *evaluation,
             struct error *err)
{
    if (task->oracle == ORACLE_TESTS)
        return suite_evaluate(run, task, changes, checks, pace, evaluation, err);

    /* The quick cases always go first, so that no time is set aside for them later. */
    if (!evaluation->outcomes) {
        if (!(evaluation->outcomes = calloc(checks->count + 1, sizeof(*evaluation->outcomes))))
            return error_memory(err);
        evaluation->total = checks->count;
        evaluation->output.limit = EVALUATION_OUTPUT_MAX;
        if (run_unsettled(run, task, changes, checks, PACE_HASTY, evaluation, err) < 0)
            return error_code(err);
    }
    return pace == PACE_HASTY ? 0
                              : run_unsettled(run, task, changes, checks, pace, evaluation, err);
}

void evaluation_done(struct evaluation *evaluation)
{
    for (size_t i = 0; i < evaluation->total; i++)
        outcome_done(&evaluation->outcomes[i]);
    free(evaluation->outcomes);
    buf_done(&evaluation->output);
    *evaluation = (struct evaluation){ 0 };
}
