/* What the judge says about its own verdicts, to proposers and to people. */
#include "base/text.h"
#include "repair/judge.h"

#define COUNTS_TOLD_MAX 3
#define FLAKY_NAMED_MAX 100

static size_t hidden_rejections(const struct attempt *attempts, size_t count)
{
    size_t rejections = 0;
    for (size_t i = 0; i < count; i++)
        rejections += attempts[i].verdict == VERDICT_FAILED_HIDDEN;
    return rejections;
}

const char *judge_feedback(const struct attempt *attempts, size_t index)
{
    bool blunt = attempts[index].verdict == VERDICT_FAILED_HIDDEN &&
                 hidden_rejections(attempts, index) >= COUNTS_TOLD_MAX;
    return blunt ? "it fails some hidden checks" : attempts[index].reason;
}

bool judge_only_flaky(const struct full_task *full, char ret[static ERROR_MESSAGE_MAX])
{
    json_t *flaky = full->task.public.suite.flaky;
    size_t shown = json_object_size(flaky);
    size_t count = shown ? shown : json_object_size(full->hidden.suite.flaky);
    char others[32] = "";
    if (shown > 1)
        text_format(others, sizeof(others), " and %zu more", shown - 1);
    if (count)
        text_format(ret, ERROR_MESSAGE_MAX,
                    "the baseline is flaky: the result of %.500s%s varies from run to run, and no "
                    "test fails every time, so a patch could not be told from luck",
                    shown ? json_object_iter_key(json_object_iter(flaky)) : "a hidden test",
                    others);
    return count;
}

static const char *source_name(const struct task *task)
{
    static const char *const names[] = {
        [SOURCE_EXIT_STATUS] = "exit_status",
        [SOURCE_TAP] = "tap",
        [SOURCE_JUNIT] = "junit",
        [SOURCE_RUNNER] = "runner",
    };
    if (task->oracle == ORACLE_TESTS)
        return names[task->public.suite.source];
    return task->oracle == ORACLE_FUNCTION ? "calls" : "output";
}

static json_t *flaky_json(const struct suite *suite)
{
    json_t *names = json_array(), *value;
    const char *name;
    json_object_foreach(suite->flaky, name, value)
        if (json_array_size(names) < FLAKY_NAMED_MAX)
            json_array_append_new(names, json_string(name));
    return names;
}

static json_t *caveats_json(const struct full_task *full, size_t rejections)
{
    const struct suite *suite = &full->task.public.suite;
    bool tests = full->task.oracle == ORACLE_TESTS;
    const struct {
        bool applies;
        const char *text;
    } caveats[] = {
        { tests && suite->source == SOURCE_EXIT_STATUS,
          "Only the test command's exit status was read: nothing shows which tests ran, and code "
          "that ends them early with status 0 would pass." },
        { tests && (suite->source == SOURCE_TAP || suite->source == SOURCE_JUNIT),
          "Results were read from the test command's own report, which the code under test could "
          "forge. The tests ran in one order, and nothing checked that their assertions can "
          "fail." },
        { tests && suite->source != SOURCE_RUNNER,
          "Tests were told from the program by their names and looks: see that the patch changes "
          "only the program." },
        { tests,
          "The code under test runs beside the tests: a patch written to deceive could read their "
          "expected values or tamper with their runner. Known ways are rejected; read the diff." },
        { !full->hidden.count,
          "There are no hidden checks, so a patch that only memorises the public answers, by their "
          "inputs or their order, could pass." },
        { suite->order_matters,
          "Some tests depend on their order, so it was not varied: a patch that answers from the "
          "order of calls would pass." },
        { json_object_size(suite->flaky) || json_object_size(full->hidden.suite.flaky),
          "The baseline is flaky. Tests whose results vary count neither for nor against a "
          "patch." },
        { rejections >= COUNTS_TOLD_MAX,
          "The hidden checks rejected several candidates, and each rejection tells the proposer a "
          "little about them." },
    };
    json_t *list = json_array();
    for (size_t i = 0; i < ARRAY_LEN(caveats); i++)
        if (caveats[i].applies && json_array_append_new(list, json_string(caveats[i].text)) < 0)
            json_done(&list);
    return list;
}

json_t *judge_notes(const struct full_task *full, const struct attempt *attempts, size_t count)
{
    return json_pack("{sssoso}", "results", source_name(&full->task), "flaky",
                     flaky_json(&full->task.public.suite), "caveats",
                     caveats_json(full, hidden_rejections(attempts, count)));
}
