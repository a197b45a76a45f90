/* Learns a test command: where its results are, how long it takes, and which tests are steady. */
#include "base/random.h"
#include "base/text.h"
#include "repair/suite/run.h"
#include "repair/suite/suite.h"

#define QUICK_MS 30000 /* a slower suite is run twice, not four times */
#define LIMIT_FACTOR 5

static bool node_refused_reporters(const struct suite_run *run)
{
    const char *output = buf_str(&run->output);
    return *run->ending && (strstr(output, "must match the number of specified '--test-reporter") ||
                            strstr(output, "is not allowed in NODE_OPTIONS"));
}

static int run_first(const struct suite_plan *plan, struct suite *suite, struct suite_run *runs,
                     struct error *err)
{
    for (;; suite->reporters++) {
        if (suite_run_rounds(plan, 0, 1, runs, err) < 0)
            return error_code(err);
        if (suite->reporters + 1 == SUITE_REPORTER_WAYS || !node_refused_reporters(runs))
            break;
    }
    suite->source = runs->results.source;
    suite->took_ms = runs->timed_out ? 0 : runs->took_ms;
    suite->rounds = runs->timed_out || runs->took_ms > QUICK_MS ? 2 : SUITE_ROUNDS_MAX;
    suite->limit_ms = plan->task->evaluation_ms || runs->timed_out
                          ? plan->limit_ms
                          : MAX(plan->run->evaluation_ms, LIMIT_FACTOR * runs->took_ms);
    return 0;
}

static int check_usable(const struct suite_plan *plan, const struct suite_run *run,
                        struct error *err)
{
    const struct results *results = &run->results;
    if (*results->doubt)
        return error_set(err, ENOEXEC, "the test command cannot be believed: %s", results->doubt);
    if (suite_check_missing(plan, run, err) < 0)
        return error_code(err);
    bool any_ran = !results->source || results->unfinished;
    for (size_t i = 0; i < results->count; i++)
        any_ran |=
            results->items[i].status != TEST_SKIPPED && !streq(results->items[i].id, WHOLE_COMMAND);
    return any_ran ? 0
                   : error_set(err, ENOEXEC, "the test command collected no test%s",
                               results_find(results, WHOLE_COMMAND) ? "" : " but skipped ones");
}

/* Notes in `flaky` the tests whose results in the first `count` runs are not all the same. */
static int find_flaky(const struct suite_run *runs, unsigned count, json_t *flaky,
                      struct error *err)
{
    for (const struct suite_run *run = runs; run < runs + count; run++) {
        for (size_t i = 0; i < run->results.count; i++) {
            const struct test_result *test = &run->results.items[i];
            bool steady = true, always_ran = !streq(test->id, WHOLE_COMMAND);
            for (unsigned round = 0; round < count; round++) {
                const struct test_result *other = results_find(&runs[round].results, test->id);
                steady &= other && other->status == test->status;
                always_ran &= other != NULL;
            }
            if (!steady && json_object_set_new(flaky, test->id, json_boolean(always_ran)) < 0)
                return error_memory(err);
        }
    }
    return 0;
}

static int repeat(const struct suite_plan *plan, struct suite *suite, struct suite_run *runs,
                  struct error *err)
{
    unsigned rounds = suite->rounds;
    if (suite_run_rounds(plan, 1, rounds, runs, err) < 0 ||
        find_flaky(runs, 2, suite->flaky, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *varied = json_object();
    if (find_flaky(runs, rounds, varied, err) < 0)
        return error_code(err);
    if (round_reorders(suite, rounds - 1) &&
        json_object_size(varied) > json_object_size(suite->flaky)) {
        /* Chance, the seed or the order? The same seeds in the usual order tell. */
        suite->order_matters = true;
        if (suite_run_rounds(plan, 2, rounds, runs, err) < 0)
            return error_code(err);
    }
    if (find_flaky(runs, rounds, suite->flaky, err) < 0)
        return error_code(err);
    const char *id;
    json_t *value;
    bool explained = true;
    json_object_foreach(varied, id, value)
        explained &= json_object_get(suite->flaky, id) != NULL;
    suite->order_matters &= !explained;
    return 0;
}

static bool is_hidden(const struct files *laid, const json_t *public_ids, const char *id)
{
    for (size_t i = 0; i < laid->count; i++)
        if (test_within(id, laid->items[i].path))
            return true;
    return !json_object_get(public_ids, id);
}

static int add_check(const struct suite_run *run, const struct test_result *test,
                     struct checks *checks, struct evaluation *evaluation, struct error *err)
{
    struct check check = {
        .name = strdup(test->id),
        .failed = test->status != TEST_PASSED,
        .group = test->status == TEST_BROKEN,
    };
    if (!check.name)
        return error_memory(err);
    evaluation->outcomes[checks->count] = suite_outcome(run, test);
    evaluation->outcomes[checks->count].settled = true;
    ++*(check.failed ? &evaluation->failed : &evaluation->passed);
    checks->items[checks->count++] = check;
    evaluation->total = checks->count;
    return 0;
}

/* No hidden test has an id of its own, so the command as a whole must stand for them. */
static int add_whole_command(const struct task *task, const struct suite_run *run,
                             struct checks *checks, struct evaluation *evaluation,
                             struct error *err)
{
    const struct files *laid = checks->suite.laid;
    bool may_be_run = checks->suite.source != SOURCE_RUNNER || run->results.unfinished;
    for (size_t i = 0; i < laid->count; i++)
        may_be_run |= files_find(&task->files, laid->items[i].path) != NULL;
    if (!may_be_run)
        return error_set(err, ENOEXEC, HIDDEN_TESTS_UNUSED);
    struct test_result whole = { (char *)WHOLE_COMMAND, (char *)"", TEST_PASSED };
    for (size_t i = 0; i < run->results.count; i++)
        if (run->results.items[i].status >= TEST_STARTED &&
            !json_object_get(checks->suite.flaky, run->results.items[i].id))
            whole.status = TEST_FAILED;
    return add_check(run, &whole, checks, evaluation, err);
}

static int make_checks(const struct suite_plan *plan, const struct suite_run *run,
                       struct checks *checks, struct evaluation *evaluation, struct error *err)
{
    const struct task *task = plan->task;
    const struct results *results = &run->results;
    const struct suite *suite = &checks->suite;
    if (suite_evaluation(run, results->count, evaluation, err) < 0)
        return error_code(err);
    evaluation->total = 0;
    if (!(checks->items = calloc(results->count + 1, sizeof(*checks->items))))
        return error_memory(err);
    cleanup(json_done) json_t *public_ids = json_object();
    for (size_t i = 0; suite->laid && i < task->public.count; i++)
        if (json_object_set_new(public_ids, task->public.items[i].name, json_true()) < 0)
            return error_memory(err);

    for (const struct test_result *test = results->items; test < results->items + results->count;
         test++) {
        if (suite->laid && run_check(plan->run, err) < 0) /* is_hidden() tries every file */
            return error_code(err);
        bool counts = test->status != TEST_SKIPPED && !json_object_get(suite->flaky, test->id) &&
                      (!suite->laid || is_hidden(suite->laid, public_ids, test->id));
        if (counts && add_check(run, test, checks, evaluation, err) < 0)
            return error_code(err);
    }
    return suite->laid && !checks->count ? add_whole_command(task, run, checks, evaluation, err)
                                         : 0;
}

int suite_baseline(const struct run *run, const struct task *task, const struct files *laid,
                   struct checks *ret_checks, struct evaluation *ret, struct error *err)
{
    *ret_checks = (struct checks){ .path = "tests" };
    struct suite *suite = &ret_checks->suite;
    const struct suite *public = &task->public.suite;
    if (laid)
        *suite = (struct suite){ .reporters = public->reporters, .laid = laid };
    if (!(suite->flaky = laid ? json_copy(public->flaky) : json_object()))
        return error_memory(err);
    random_hex(suite->shuffle, sizeof(suite->shuffle) - 1);

    struct suite_plan plan = { run, task, suite,
                               .limit_ms = task->evaluation_ms ?: SUITE_FIRST_RUN_MS };
    cleanup(suite_runs_done) struct suite_run runs[SUITE_ROUNDS_MAX] = { 0 };
    if (run_first(&plan, suite, runs, err) < 0)
        return error_code(err);
    if (check_usable(&plan, runs, err) < 0)
        return laid && err->code == ENOEXEC
                   ? error_set(err, ENOEXEC,
                               "the test command does not work with the hidden "
                               "tests laid in; try them as public ones to see why")
                   : error_code(err);
    if (runs->timed_out && !laid)
        run_progress(run, "baseline: the tests were stopped as hung; if they are only slow, raise "
                          "evaluation_timeout_s");
    plan.limit_ms = suite->limit_ms;
    if (!runs->timed_out && repeat(&plan, suite, runs, err) < 0)
        return error_code(err);
    return make_checks(&plan, runs, ret_checks, ret, err);
}
