/* Tasks, patches, test reports and source files. */
#include "fuzz.h"

#include "repair/compare.h"
#include "repair/model/relevance.h"
#include "repair/model/reply.h"
#include "repair/search/clues.h"
#include "repair/setup/setup.h"
#include "repair/suite/results.h"
#include "repair/suite/run.h"
#include "repair/suite/suite.h"
#include "repair/task/load.h"
#include "repair/value.h"

/* Files, each with its path on its first line. One called "options" is the request's too. */
FUZZ(task, "repair/task/load.c repair/task/keys.c repair/task/checks.c repair/command.c "
           "repair/task/patchable.c "
           "repair/task/withhold.c repair/task/protect.c repair/task/files.c repair/setup/plan.c")
{
    struct files files = { 0 };
    while (in.len > 0) {
        struct input part = next_part(&in);
        char *name = text_of(part), path[PATH_MAX];
        size_t skipped = MIN(part.len, strcspn(name, "\n") + 1);
        if (path_tidy(strsep(&name, "\n"), path))
            REQUIRE(files_put(&files, path, part.data + skipped, part.len - skipped, ERR) == 0);
    }
    const json_t *options = NULL;
    for (const struct file *file = files.items; file && file < files.items + files.count; file++)
        if (streq(file->path, "options"))
            options = json_of((struct input){ file->data, file->len });
    cleanup(task_done) struct full_task *full = NULL;
    if (task_load_with(&files, options, &full, ERR) < 0)
        return false;
    const struct task *task = &full->task;
    REQUIRE(!files_find(&task->files, "repair.yaml"));
    REQUIRE(!full->hidden.path || !files_find(&task->files, full->hidden.path));
    for (size_t i = 0; i < task->patchable_count; i++)
        REQUIRE(utf8_valid(task->patchable[i]->data, task->patchable[i]->len));
    cleanup(setup_plan_done) struct setup_plan plan = { 0 };
    REQUIRE(setup_plan(task, &plan, ERR) == 0);
    return true;
}

/* What a model wrote, and the file that it is about. */
FUZZ(patch_reply, "repair/model/reply.c repair/model/edits.c")
{
    const char *reply = next_text(&in);
    BUF(old);
    utf8_add_lossy(&old, text_of(in), strlen(text_of(in)));
    struct file file = { "a.py", (char *)buf_str(&old), old.len }, other = { "b/c.js", "x\r\n", 3 };
    struct task task = { .patchable = (const struct file *[]){ &file, &other },
                         .patchable_count = 1 + old.len % 2 };
    struct attempt attempt = { 0 };
    int r = reply_parse(&task, reply, strlen(reply), &attempt, ERR);
    REQUIRE(r == 0 || r == -EBADMSG);
    for (size_t i = 0; i < attempt.changes.count; i++)
        REQUIRE(task_patchable(&task, attempt.changes.items[i].path));
    files_done(&attempt.changes);
    return r == 0;
}

/* A failure's text, and a file that it may be about. */
FUZZ(relevance, "repair/model/relevance.c repair/model/names.c")
{
    const char *failure = next_text(&in), *text = text_of(in);
    struct file files[] = { { "a.py", (char *)text, strlen(text) }, { "b/c.js", "f()\n", 4 } };
    struct task task = { .files = { files, ARRAY_LEN(files), .sorted = true } };
    struct relevance *found = scrap(sizeof(*found));
    relevance_find(&task, failure, found);
    for (const struct spot *spot = found->spots; spot < found->spots + found->count; spot++)
        REQUIRE(spot->start <= spot->end && spot->end <= spot->file->len);
    return found->count > 0;
}

FUZZ(values, "repair/value.c repair/compare.c")
{
    BUF(text);
    cleanup(outcome_done) struct outcome outcome = outcome_parse(in.data, in.len);
    REQUIRE(outcome.kind < OUTCOME_PASSED);
    outcome_describe(&text, &outcome);
    REQUIRE(utf8_valid(buf_str(&text), text.len));
    if (outcome.kind != OUTCOME_RETURNED)
        return false;
    JSON(again) = NULL;
    buf_clear(&text);
    value_write(&text, outcome.value);
    REQUIRE(value_parse(text.data, text.len, &again, NULL, ERR) == 0);
    REQUIRE(value_equal(outcome.value, again, 0));
    return true;
}

static bool read_report(void (*read)(struct results *, const char *, size_t), struct input in)
{
    cleanup(results_done) struct results results = { 0 };
    BUF(text); /* as its callers have it */
    buf_add(&text, in.data, in.len);
    read(&results, buf_str(&text), text.len);
    REQUIRE(results.error != ENOMEM);
    for (size_t i = 0; i < results.count; i++) {
        const struct test_result *test = &results.items[i];
        REQUIRE(utf8_valid(test->id, strlen(test->id)) && results_find(&results, test->id) == test);
        REQUIRE(!test->detail || utf8_valid(test->detail, strlen(test->detail)));
    }
    return results.count > 0;
}

FUZZ(report_records, "repair/suite/results.c")
{
    return read_report(results_read_records, in);
}

FUZZ(report_tap, "repair/suite/tap.c")
{
    return read_report(results_read_tap, in);
}

FUZZ(report_junit, "repair/suite/junit.c")
{
    return read_report(results_read_junit, in);
}

/* What a test command printed, and the program under test. */
FUZZ(test_output, "repair/suite/missing.c repair/search/clues.c")
{
    char *printed = next_text(&in), *text = text_of(in);
    struct file file = { "src/a.py", text, strlen(text) };
    struct task task = { .files = { &file, 1, .sorted = true },
                         .patchable = (const struct file *[]){ &file },
                         .patchable_count = 1 };
    struct test_result whole = { WHOLE_COMMAND, "", file.len ? TEST_FAILED : TEST_PASSED };
    BUF(output);
    buf_adds(&output, printed);
    struct suite_run run = { .results = { .items = &whole, .count = 1 }, .output = output };
    struct suite_plan plan = { &(struct run){ .deadline = NEVER }, &task };
    int r = suite_check_missing(&plan, &run, ERR);
    REQUIRE(r == 0 || r == -ENOEXEC);

    cleanup(clues_done) struct clues *clues = calloc(1, sizeof(*clues));
    REQUIRE(clues);
    clues_read(&(struct checks){ 0 }, &(struct evaluation){ .output = output }, clues);
    /* A last line that had no end is given one. */
    REQUIRE(!clues_mention(clues, span_of(text)) || strstr(printed, text) || strchr(text, '\n'));
    return clues->count > 0;
}
