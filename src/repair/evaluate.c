#include "repair/evaluate.h"

#include "repair/caller.h"
#include "repair/value.h"

#define CASE_SHARE_MAX_MS 150
#define CASE_MIN_MS 10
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

static int run_cases(struct caller *caller, const struct checks *checks, struct evaluation *result,
                     struct error *err)
{
    cleanup(buf_done) struct buf wrong_values = { .limit = WRONG_VALUES_MAX };
    for (size_t i = 0; i < checks->count; i++) {
        struct outcome *outcome = &result->outcomes[i];
        if (!deadline_left(caller->deadline) && !caller->broken.detail) {
            *outcome = outcome_of(OUTCOME_TIMED_OUT, "the evaluation ended before its turn");
            continue;
        }
        if (caller_prepare(caller, err) < 0)
            return error_code(err);
        int64_t limit = case_limit(caller, i, checks->count);
        if (caller_call(caller, checks->items[i].args, limit, outcome, err) < 0)
            return error_code(err);
        if (check_passes(&checks->items[i], outcome, caller->task->tolerance))
            result->passed++;
        else
            keep_within(&wrong_values, outcome);
    }
    return 0;
}

int evaluate(const struct run *run, const struct task *task, const struct files *changes,
             const struct checks *checks, struct evaluation *ret, struct error *err)
{
    cleanup(evaluation_done) struct evaluation result = { .output.limit = EVALUATION_OUTPUT_MAX };
    if (!(result.outcomes = calloc(checks->count + 1, sizeof(*result.outcomes))))
        return error_memory(err);
    result.total = checks->count;

    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (evaluation_sandbox(run, task, changes, caller_runners(task->language), &sandbox, err) < 0)
        return error_code(err);
    cleanup(caller_done) struct caller caller = {
        .run = run,
        .task = task,
        .sandbox = sandbox,
        .deadline = clock_ms() + run->evaluation_ms,
        .output = &result.output,
    };
    if (run_cases(&caller, checks, &result, err) < 0)
        return error_code(err);
    *ret = result;
    result = (struct evaluation){ 0 };
    return 0;
}

void evaluation_done(struct evaluation *evaluation)
{
    for (size_t i = 0; i < evaluation->total; i++)
        outcome_done(&evaluation->outcomes[i]);
    free(evaluation->outcomes);
    buf_done(&evaluation->output);
    *evaluation = (struct evaluation){ 0 };
}
