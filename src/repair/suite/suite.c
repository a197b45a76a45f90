/* Holds a candidate to what the baseline found. */
#include "repair/suite/suite.h"

#include "base/text.h"
#include "repair/suite/run.h"

#define FIRST_MAX (64 * KIB)
#define OBJECTION_MAX (4 * KIB)

static bool is_flaky(const struct suite *suite, const struct test_result *test)
{
    return json_object_get(suite->flaky, test->id);
}

/* The result that speaks for tests that did not load in the baseline: a failure, or else a pass. */
static const struct test_result *find_within(const struct suite *suite,
                                             const struct results *results, const char *group)
{
    const struct test_result *best = NULL;
    for (size_t i = 0; i < results->count; i++) {
        const struct test_result *test = &results->items[i];
        if (!test_within(test->id, group) || is_flaky(suite, test))
            continue;
        if (test->status >= TEST_STARTED)
            return test;
        if (!best || test->status < best->status)
            best = test;
    }
    return best;
}

/* For a check that did not run: the file or group around it, if that failed to load. */
static const struct test_result *find_around(const struct results *results, const char *id)
{
    char group[TEST_ID_MAX];
    text_copy(group, sizeof(group), id);
    for (size_t len = strlen(group); len-- > 0;) {
        if (!strchr(":./", group[len]))
            continue;
        group[len] = '\0';
        const struct test_result *test = results_find(results, group);
        if (test && test->status == TEST_BROKEN)
            return test;
    }
    return NULL;
}

static const struct test_result *
find_result(const struct suite *suite, const struct results *results, const struct check *check)
{
    const struct test_result *test = results_find(results, check->name);
    if (streq(check->name, WHOLE_COMMAND))
        return test ? test : find_within(suite, results, ".");
    if (check->group)
        return find_within(suite, results, check->name);
    return test ? test : find_around(results, check->name);
}

/* Why a run in which every check passed is still no pass. Adds nothing if it is one. */
static void object(const struct suite *suite, const struct suite_run *run, struct buf *why)
{
    const struct results *results = &run->results;
    const struct test_result *whole = results_find(results, WHOLE_COMMAND);
    if (*results->doubt) {
        buf_adds(why, results->doubt);
        return;
    }
    for (size_t i = 0; i < results->count; i++) {
        const struct test_result *test = &results->items[i];
        if (test->status >= TEST_STARTED && !is_flaky(suite, test)) {
            buf_addf(why, "%.500s fails: %.3000s", test->id,
                     *test->detail ? test->detail : run->ending);
            return;
        }
    }
    if (results->unfinished || results->stopped || run->timed_out) {
        buf_adds(why, "the tests did not finish");
        return;
    }
    if (suite->source && whole && whole->status == TEST_PASSED) {
        buf_adds(why, "no test ran");
        return;
    }
    const char *id;
    json_t *always_ran;
    json_object_foreach(suite->flaky, id, always_ran)
        if (json_is_true(always_ran) && !results_find(results, id) && !why->len)
            buf_addf(why, "%.500s did not run", id);
}

/* An objection falls on the tests that the patch was to mend, or if there are none on the first. */
static void overrule(const struct checks *checks, const char *why, struct evaluation *evaluation)
{
    bool any_failed = false;
    for (size_t i = 0; i < checks->count; i++)
        any_failed |= checks->items[i].failed;
    char detail[OBJECTION_MAX];
    text_format(detail, sizeof(detail), "its pass does not count, since %s", why);
    for (size_t i = 0; i < checks->count; i++) {
        if (any_failed ? !checks->items[i].failed : i > 0)
            continue;
        outcome_done(&evaluation->outcomes[i]);
        evaluation->outcomes[i] = outcome_of(OUTCOME_FAILED, detail);
        evaluation->outcomes[i].settled = true;
        evaluation->passed--;
        evaluation->failed++;
    }
}

static int score(const struct suite_plan *plan, const struct checks *checks,
                 const struct suite_run *run, struct evaluation *ret, struct error *err)
{
    if (suite_evaluation(run, checks->count, ret, err) < 0)
        return error_code(err);
    bool still_fails = false;
    for (size_t i = 0; i < checks->count; i++) {
        if (run_check(plan->run, err) < 0) /* a group is looked for among all the results */
            return error_code(err);
        const struct test_result *test =
            find_result(&checks->suite, &run->results, &checks->items[i]);
        ret->outcomes[i] = suite_outcome(run, test);
        still_fails |= test && test->status != TEST_PASSED;
    }
    for (size_t i = 0; i < checks->count; i++) {
        struct outcome *outcome = &ret->outcomes[i];
        outcome->settled = !(outcome->kind == OUTCOME_LOST && run->results.stopped && still_fails);
        if (outcome->settled)
            ++*(outcome->kind == OUTCOME_PASSED ? &ret->passed : &ret->failed);
    }
    cleanup(buf_done) struct buf why = { .limit = OBJECTION_MAX };
    if (!ret->failed)
        object(&checks->suite, run, &why);
    if (why.len)
        overrule(checks, why.data, ret);
    return buf_check(&why, err);
}

static void mark_as_repeat(struct evaluation *evaluation, bool reordered)
{
    for (size_t i = 0; i < evaluation->total; i++) {
        struct outcome *outcome = &evaluation->outcomes[i];
        if (outcome->kind == OUTCOME_PASSED)
            continue;
        char detail[OBJECTION_MAX];
        text_format(detail, sizeof(detail), "it passed once, but not when run again%s: %s",
                    reordered ? " in another order" : "", outcome->detail ? outcome->detail : "");
        enum outcome_kind kind = outcome->kind;
        outcome_done(outcome);
        *outcome = outcome_of(kind, detail);
        outcome->settled = true;
    }
}

/* A pass must come again under each of the baseline's seeds and orders. */
static int confirm(const struct suite_plan *plan, const struct checks *checks,
                   struct evaluation *evaluation, struct error *err)
{
    cleanup(suite_runs_done) struct suite_run runs[SUITE_ROUNDS_MAX] = { 0 };
    if (suite_run_rounds(plan, 1, plan->suite->rounds, runs, err) < 0)
        return error_code(err);
    for (unsigned round = 1; round < plan->suite->rounds && !evaluation->failed; round++) {
        cleanup(evaluation_done) struct evaluation again = { 0 };
        if (score(plan, checks, &runs[round], &again, err) < 0)
            return error_code(err);
        if (!again.failed)
            continue;
        mark_as_repeat(&again, round_reorders(plan->suite, round));
        evaluation_done(evaluation);
        *evaluation = again;
        again = (struct evaluation){ 0 };
    }
    return 0;
}

/* Where no hidden test can be told from the rest, only spoiling them shows that they are used. */
static int check_laid_are_run(struct suite_plan plan, struct error *err)
{
    struct suite suite = *plan.suite;
    cleanup(files_done) struct files spoilt = { 0 };
    for (size_t i = 0; i < suite.laid->count; i++)
        if (files_put(&spoilt, suite.laid->items[i].path, RUBBISH, strlen(RUBBISH), err) < 0)
            return error_code(err);
    suite.laid = &spoilt;
    plan.suite = &suite;
    cleanup(suite_runs_done) struct suite_run runs[SUITE_ROUNDS_MAX] = { 0 };
    if (suite_run_rounds(&plan, 0, 1, runs, err) < 0)
        return error_code(err);
    const struct test_result *test = find_within(&suite, &runs->results, ".");
    return test && test->status == TEST_PASSED ? error_set(err, ENOEXEC, HIDDEN_TESTS_UNUSED) : 0;
}

int suite_evaluate(const struct run *run, const struct task *task, const struct files *changes,
                   const struct checks *checks, enum pace pace, struct evaluation *evaluation,
                   struct error *err)
{
    if (!checks->count)
        return 0;
    const struct suite *suite = &checks->suite;
    cleanup(buf_done) struct buf first = { .limit = FIRST_MAX };
    for (size_t i = 0; i < checks->count && !suite->laid && !suite->order_matters; i++)
        if (checks->items[i].failed)
            buf_addf(&first, "%s\n", checks->items[i].name);
    struct suite_plan plan = {
        run, task, suite, changes, first.data, pace != PACE_PATIENT, suite->limit_ms,
    };

    evaluation_done(evaluation);
    cleanup(suite_runs_done) struct suite_run runs[SUITE_ROUNDS_MAX] = { 0 };
    if (suite_run_rounds(&plan, 0, 1, runs, err) < 0 ||
        score(&plan, checks, runs, evaluation, err) < 0)
        return error_code(err);
    if (evaluation->failed || pace == PACE_HASTY)
        return 0;
    plan.first = NULL;
    if (confirm(&plan, checks, evaluation, err) < 0)
        return error_code(err);
    bool unseen = suite->laid && streq(checks->items->name, WHOLE_COMMAND);
    return unseen && !evaluation->failed ? check_laid_are_run(plan, err) : 0;
}
