#include "repair/judge.h"

#include "base/text.h"
#include "repair/judge_screen.h"
#include "repair/mismatch.h"
#include "repair/suite/suite.h"
#include "repair/task/checks.h"

#include <pthread.h>

#define FLAKY_ANNOUNCED_MAX 20
#define REASON_PART_MAX 400

struct hidden_job {
    const struct run *run;
    const struct full_task *full;
    enum pace pace;
    struct evaluation *evaluation;
    int result;
    struct error err;
};

static void *run_hidden(void *context)
{
    struct hidden_job *job = context;
    job->result = evaluate(job->run, &job->full->task, NULL, &job->full->hidden, job->pace,
                           job->evaluation, &job->err);
    return NULL;
}

static int run_both(const struct run *run, const struct full_task *full, enum pace pace,
                    struct evaluation *public, struct evaluation *hidden, struct error *err)
{
    struct hidden_job job = { run, full, pace, hidden };
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, run_hidden, &job)))
        return error_sys(err, "start a thread");
    int result = evaluate(run, &full->task, NULL, &full->task.public, pace, public, err);
    pthread_join(thread, NULL);
    if (result >= 0 && job.result < 0)
        *err = job.err;
    return result < 0 ? result : job.result;
}

static int find_tests(const struct run *run, struct full_task *full, struct evaluation *public,
                      struct evaluation *hidden, struct error *err)
{
    struct task *task = &full->task;
    checks_done(&task->public);
    checks_done(&full->hidden);
    if (suite_baseline(run, task, NULL, &task->public, public, err) < 0)
        return error_code(err);
    size_t flaky = json_object_size(task->public.suite.flaky), named = 0;
    const char *id;
    json_t *value;
    json_object_foreach(task->public.suite.flaky, id, value)
        if (named++ < FLAKY_ANNOUNCED_MAX)
            run_progress(run, "baseline: flaky, and not counted (%zu of %zu): %s", named, flaky,
                         id);
    return full->hidden_tests.count
               ? suite_baseline(run, task, &full->hidden_tests, &full->hidden, hidden, err)
               : 0;
}

int judge_baseline(const struct run *run, struct full_task *full, bool hasty,
                   struct evaluation *ret_public, struct score *ret_hidden, struct error *err)
{
    cleanup(evaluation_done) struct evaluation public = { 0 }, hidden = { 0 };
    enum pace pace = hasty ? PACE_HASTY : PACE_PATIENT;
    if ((full->task.oracle == ORACLE_TESTS ? find_tests(run, full, &public, &hidden, err)
                                           : run_both(run, full, pace, &public, &hidden, err)) < 0)
        return error_code(err);
    if (!public.failed && !hidden.failed &&
        (evaluation_unsettled(&public) || evaluation_unsettled(&hidden))) {
        run_progress(run, "baseline: waiting to see whether the slow checks end");
        if (run_both(run, full, PACE_UNTIL_FAILURE, &public, &hidden, err) < 0)
            return error_code(err);
    }
    evaluation_done(ret_public);
    *ret_public = public;
    public = (struct evaluation){ 0 };
    *ret_hidden = (struct score){ hidden.passed, hidden.total };
    return 0;
}

/* Only a runner says where its tests are. */
static bool may_hold_tests(const struct checks *tests, const char *path)
{
    for (size_t i = 0; i < tests->count; i++) {
        const char *rest = text_after(tests->items[i].name, path);
        if (rest && text_after(rest, "::"))
            return true;
    }
    return tests->suite.source != SOURCE_RUNNER;
}

static int screen(const struct checks *tests, const struct file *old, const struct file *new,
                  struct error *why)
{
    if (screen_change(old, new, tests->suite.source, why) < 0)
        return error_code(why);
    return may_hold_tests(tests, old->path) ? screen_assertions(old, new, why) : 0;
}

/* Why the changes are no patch, if they are not. */
static int check_changes(const struct task *task, const struct files *changes, struct error *why)
{
    bool differs = false;
    for (size_t i = 0; i < changes->count; i++) {
        const struct file *file = &changes->items[i], *old = task_patchable(task, file->path);
        if (!old)
            return error_set(why, EBADMSG, "%s is not a patchable file", file->path);
        if (file->len > PATCHABLE_SIZE_MAX)
            return error_set(why, EBADMSG, "%s would be over %zu MiB", file->path,
                             PATCHABLE_SIZE_MAX / MIB);
        if (strlen(file->data) != file->len || !utf8_valid(file->data, file->len))
            return error_set(why, EBADMSG, "%s would not be UTF-8 text", file->path);
        if (task->oracle == ORACLE_TESTS && screen(&task->public, old, file, why) < 0)
            return error_code(why);
        differs |= !streq(file->data, old->data);
    }
    return differs ? 0 : error_set(why, EBADMSG, "the patch changes nothing");
}

static void reject(struct attempt *attempt, enum verdict verdict, const char *set, size_t passed,
                   size_t total)
{
    attempt->verdict = verdict;
    text_format(attempt->reason, sizeof(attempt->reason), "it fails %zu of %zu %s checks",
                total - passed, total, set);
}

/* A count would mislead, since the tests stop once those that go first have failed. */
static void name_failure(const struct task *task, struct attempt *attempt)
{
    for (size_t i = 0; i < task->public.count; i++) {
        cleanup(mismatch_done) struct mismatch m = { 0 };
        if (!mismatch_describe(task, &attempt->public, i, REASON_PART_MAX, &m))
            continue;
        char others[48] = "";
        if (attempt->public.failed > 1)
            text_format(others, sizeof(others), " (and %zu more)", attempt->public.failed - 1);
        const char *actual = buf_str(&m.actual);
        text_format(attempt->reason, sizeof(attempt->reason), "%s%s gave %.*s", buf_str(&m.call),
                    others, (int)strcspn(actual, "\n"), actual);
        return;
    }
}

int judge_public(const struct run *run, const struct task *task, enum pace pace,
                 struct attempt *attempt, struct error *err)
{
    struct evaluation *public = &attempt->public;
    const struct files *changes = &attempt->changes;
    if (check_changes(task, changes, err) < 0 ||
        evaluate(run, task, changes, &task->public, pace, public, err) < 0)
        return error_code(err);
    if (public->passed < public->total)
        reject(attempt, VERDICT_FAILED_PUBLIC, "public", public->passed, public->total);
    if (task->oracle == ORACLE_TESTS)
        name_failure(task, attempt);
    return 0;
}

int judge_hidden(const struct run *run, const struct full_task *full, struct attempt *attempt,
                 struct error *err)
{
    cleanup(evaluation_done) struct evaluation hidden = { 0 };
    if (evaluate(run, &full->task, &attempt->changes, &full->hidden, PACE_PATIENT, &hidden, err) <
        0)
        return error_code(err);
    attempt->hidden = (struct score){ hidden.passed, hidden.total };
    if (hidden.passed < full->hidden.count)
        reject(attempt, VERDICT_FAILED_HIDDEN, "hidden", hidden.passed, hidden.total);
    else
        attempt->verdict = VERDICT_ACCEPTED;
    return 0;
}
