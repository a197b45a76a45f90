#include "repair/repair.h"

#include "base/text.h"
#include "model/model.h"
#include "repair/judge.h"
#include "repair/mismatch.h"
#include "repair/race.h"
#include "repair/report.h"
#include "repair/stale.h"
#include "repair/suite/suite.h"
#include "sandbox/checkpoint/checkpoint.h"

#define FAILURES_ANNOUNCED_MAX 100
#define VALUE_ANNOUNCED_MAX 500

int repair_check_options(const struct repair_options *options, struct error *err)
{
    cleanup(model_done) struct model *model = NULL;
    return streq(options->model, SEARCH_MODEL) ? 0 : model_open(options->model, &model, err);
}

void repair_done(struct repair *repair)
{
    evaluation_done(&repair->baseline);
    for (size_t i = 0; i < repair->attempt_count; i++)
        attempt_done(&repair->attempts[i]);
    free(take_ptr(&repair->attempts));
    repair->attempt_count = 0;
}

static void announce_baseline(const struct repair *r)
{
    const struct task *task = &r->full->task;
    char hidden[64] = "there are no hidden checks";
    if (r->baseline_hidden.total)
        text_format(hidden, sizeof(hidden), "%zu of %zu hidden", r->baseline_hidden.passed,
                    r->baseline_hidden.total);
    run_progress(r->run, "baseline: %zu of %zu public checks pass; %s", r->baseline.passed,
                 r->baseline.total, hidden);

    size_t shown = 0;
    for (size_t i = 0; i < task->public.count && shown < FAILURES_ANNOUNCED_MAX; i++) {
        cleanup(mismatch_done) struct mismatch m = { 0 };
        if (!mismatch_describe(task, &r->baseline, i, VALUE_ANNOUNCED_MAX, &m))
            continue;
        shown++;
        if (!m.line) { /* a test, whose traceback is left to the report */
            const char *actual = buf_str(&m.actual);
            run_progress(r->run, "  %s: %.*s", buf_str(&m.call), (int)strcspn(actual, "\n"),
                         actual);
            continue;
        }
        run_progress(r->run, "  %s:%zu: %s", task->public.path, m.line, buf_str(&m.call));
        run_progress(r->run, "    expected %s", buf_str(&m.expected));
        run_progress(r->run, "    actual   %s", buf_str(&m.actual));
    }
    size_t more = r->baseline.total - r->baseline.passed - shown;
    if (more)
        run_progress(r->run, "  and %zu more", more);
}

static void conclude(struct repair *r, enum repair_status status, const char *message)
{
    r->status = status;
    text_copy(r->message, sizeof(r->message), message);
}

static int take_baseline(struct repair *r, bool hasty, struct error *err)
{
    int64_t start = clock_ms();
    int result = judge_baseline(r->run, r->full, hasty, &r->baseline, &r->baseline_hidden, err);
    r->phases.baseline_ms += clock_ms() - start;
    if (result < 0)
        return result;
    announce_baseline(r);
    run_event(r->run, "baseline", report_baseline(r));
    return 0;
}

/* Each run of a test command has its own limit, so the repair's clock starts after the baseline,
 * and allows for as many runs as the attempts may need. */
static int take_scaled_baseline(struct repair *r, struct run *run, bool hasty, struct error *err)
{
    const struct full_task *full = r->full;
    if (full->task.oracle != ORACLE_TESTS || full->task.run_ms)
        return take_baseline(r, hasty, err);
    int64_t left = run->deadline - clock_ms();
    run->deadline = NEVER;
    int result = take_baseline(r, hasty, err);
    int64_t each = suite_allowance_ms(&full->task.public) + suite_allowance_ms(&full->hidden);
    run->deadline = clock_ms() + left + (int64_t)r->options.attempts * each;
    return result;
}

static void run_steps(struct repair *r, struct run *run)
{
    struct error err;
    /* A model takes longer than any baseline, and would be misled by a hasty one. */
    bool hasty = !r->options.check_only && streq(r->options.model, SEARCH_MODEL);
    if (take_scaled_baseline(r, run, hasty, &err) < 0) {
        conclude(r, REPAIR_ERROR, err.message);
        return;
    }
    bool has_hidden = r->full->hidden.count > 0;
    if (r->baseline.passed == r->baseline.total &&
        r->baseline_hidden.passed == r->baseline_hidden.total) {
        if (judge_only_flaky(r->full, r->message))
            r->status = r->options.check_only ? REPAIR_FAILING : REPAIR_UNREPAIRED;
        else
            conclude(r, REPAIR_PASSING, "every check passes; there is nothing to repair");
        return;
    }
    bool stale = stale_suspected(run, &r->full->task, &r->baseline);
    if (stale)
        run_progress(run, "warning: " STALE_WARNING);
    if (r->options.check_only) {
        conclude(r, REPAIR_FAILING, "some checks fail");
        return;
    }

    int result = race_for_patch(r, &err);
    if (result == -EINPROGRESS) {
        run_progress(r->run, "%s", err.message);
        result = take_baseline(r, false, &err) < 0 ? error_code(&err) : race_for_patch(r, &err);
    }
    if (result == -ECANCELED)
        result = run_check(run, &err) ?: result; /* which says why */
    if (result == -ENODATA && stale)
        result = error_set(&err, ENODATA, "%s\n" STALE_WARNING, err.message);
    if (result >= 0)
        conclude(r, REPAIR_REPAIRED,
                 has_hidden ? "the patch passes every public check, and every hidden one"
                            : "the patch passes every public check, but is not independently "
                              "verified: the task has no hidden checks");
    else
        conclude(r, result == -ENODATA || result == -ETIME ? REPAIR_UNREPAIRED : REPAIR_ERROR,
                 err.message);
}

void repair_run(struct repair *repair)
{
    int64_t start = clock_ms();
    const struct run *given = repair->run;
    cleanup(checkpoint_done) struct checkpoint *prepared = NULL;
    struct error err;
    int result =
        given->prepared ? 0 : evaluation_prepare(given, &repair->full->task, &prepared, &err);
    repair->phases.setup_ms = clock_ms() - start;
    if (result < 0) {
        conclude(repair, REPAIR_ERROR, err.message);
    } else {
        struct run run = *given;
        run.prepared = given->prepared ?: prepared;
        run_extend(&run, repair->phases.setup_ms);
        run.evaluation_ms = repair->full->task.evaluation_ms ?: run.evaluation_ms;
        if (repair->full->task.run_ms)
            run.deadline = clock_ms() + repair->full->task.run_ms;
        repair->run = &run;
        run_steps(repair, &run);
        repair->run = given;
    }
    repair->elapsed_ms = clock_ms() - start;
}
