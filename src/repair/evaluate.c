#include "repair/evaluate.h"

#include "repair/caller.h"
#include "repair/value.h"

#define CASE_SHARE_MAX_MS 150
#define CASE_MIN_MS 10
#define HASTE_FIRST_MS 200 /* halved by each case that runs out of it */
#define HASTE_MIN_MS 25
#define WRONG_VALUES_MAX (4 * MIB) /* of text, kept to show for one evaluation */

/* How long case `index` may take. A share of the time is set aside for each case, and the next one
 * gets most of its own and two thirds of what is spare: a slow one has seconds, and however many
 * hang, each other one has its turn. */
static int64_t case_limit(const struct caller *caller, size_t index, size_t count)
{
    int64_t left = deadline_left(caller->deadline), to_come = (int64_t)(count - index);
    int64_t share = MIN(CASE_SHARE_MAX_MS, caller->run->evaluation_ms * 2 / 3 / (int64_t)count);
    share = MIN(share, left / to_come);
    return MAX(CASE_MIN_MS, share * 3 / 4 + (left - share * to_come) * 2 / 3);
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

static int run_case(struct caller *caller, const struct checks *checks, size_t index,
                    int64_t haste_ms, struct outcome *ret, struct error *err)
{
    if (!deadline_left(caller->deadline) && !caller->broken.detail) {
        *ret = outcome_of(OUTCOME_TIMED_OUT, "the evaluation ended before its turn");
        return 0;
    }
    if (caller_prepare(caller, err) < 0)
        return error_code(err);
    int64_t limit = MIN(haste_ms, case_limit(caller, index, checks->count));
    return caller_call(caller, checks->items[index].args, limit, ret, err);
}

static int run_cases(struct caller *caller, const struct checks *checks, enum pace pace,
                     struct evaluation *result, struct error *err)
{
    cleanup(buf_done) struct buf wrong_values = { .limit = WRONG_VALUES_MAX };
    int64_t haste_ms = pace == PACE_HASTY ? HASTE_FIRST_MS : NEVER;
    for (size_t i = 0; i < checks->count && !(pace == PACE_UNTIL_FAILURE && result->failed); i++) {
        struct outcome *outcome = &result->outcomes[i];
        if (outcome->settled)
            continue;
        outcome_done(outcome);
        int64_t start = clock_ms();
        if (run_case(caller, checks, i, haste_ms, outcome, err) < 0)
            return error_code(err);

        if (pace == PACE_HASTY && outcome->kind == OUTCOME_TIMED_OUT && !caller->broken.detail) {
            outcome_done(outcome);
            *outcome = outcome_of(OUTCOME_TIMED_OUT, "stopped early, since another check fails");
            haste_ms = MAX(haste_ms / 2, HASTE_MIN_MS);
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

int evaluate(const struct run *run, const struct task *task, const struct files *changes,
             const struct checks *checks, enum pace pace, struct evaluation *evaluation,
             struct error *err)
{
    if (!evaluation->outcomes) {
        if (!(evaluation->outcomes = calloc(checks->count + 1, sizeof(*evaluation->outcomes))))
            return error_memory(err);
        evaluation->total = checks->count;
        evaluation->output.limit = EVALUATION_OUTPUT_MAX;
    }
    if (!evaluation_unsettled(evaluation))
        return 0;

    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (evaluation_sandbox(run, task, changes, caller_runners(task->language), &sandbox, err) < 0)
        return error_code(err);
    cleanup(caller_done) struct caller caller = {
        .run = run,
        .task = task,
        .sandbox = sandbox,
        .deadline = clock_ms() + run->evaluation_ms - evaluation->spent_ms,
        .output = &evaluation->output,
        .has_started = evaluation->spent_ms > 0,
    };
    return run_cases(&caller, checks, pace, evaluation, err);
}

void evaluation_done(struct evaluation *evaluation)
{
    for (size_t i = 0; i < evaluation->total; i++)
        outcome_done(&evaluation->outcomes[i]);
    free(evaluation->outcomes);
    buf_done(&evaluation->output);
    *evaluation = (struct evaluation){ 0 };
}
