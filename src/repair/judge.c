#include "repair/judge.h"

#include "base/text.h"

#include <pthread.h>

struct hidden_job {
    const struct run *run;
    const struct full_task *full;
    const struct files *changes;
    struct score score;
    int result;
    struct error err;
};

static void *score_hidden(void *context)
{
    struct hidden_job *job = context;
    cleanup(evaluation_done) struct evaluation evaluation = { 0 };
    if (job->full->hidden.count)
        job->result = evaluate(job->run, &job->full->task, job->changes, &job->full->hidden,
                               &evaluation, &job->err);
    job->score = (struct score){ evaluation.passed, evaluation.total };
    return NULL;
}

static int take_score(const struct hidden_job *job, struct score *ret, struct error *err)
{
    if (job->result < 0)
        return error_set(err, job->err.code, "%s", job->err.message);
    *ret = job->score;
    return 0;
}

int judge_baseline(const struct run *run, const struct full_task *full,
                   struct evaluation *ret_public, struct score *ret_hidden, struct error *err)
{
    struct hidden_job job = { run, full };
    pthread_t thread;
    bool apart = pthread_create(&thread, NULL, score_hidden, &job) == 0;
    struct evaluation public = { 0 };
    int result = evaluate(run, &full->task, NULL, &full->task.public, &public, err);
    if (apart)
        pthread_join(thread, NULL);
    else if (result >= 0)
        score_hidden(&job);
    if (result < 0 || take_score(&job, ret_hidden, err) < 0) {
        evaluation_done(&public);
        return error_code(err);
    }
    *ret_public = public;
    return 0;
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

int judge_attempt(const struct run *run, const struct full_task *full, struct attempt *attempt,
                  struct error *err)
{
    const struct task *task = &full->task;
    struct evaluation *public = &attempt->public;
    if (check_changes(task, &attempt->changes, err) < 0 ||
        evaluate(run, task, &attempt->changes, &task->public, public, err) < 0)
        return error_code(err);
    if (public->passed < public->total) {
        reject(attempt, VERDICT_FAILED_PUBLIC, "public", public->passed, public->total);
        return 0;
    }

    struct hidden_job job = { run, full, &attempt->changes };
    score_hidden(&job);
    if (take_score(&job, &attempt->hidden, err) < 0)
        return error_code(err);
    if (job.score.passed < full->hidden.count)
        reject(attempt, VERDICT_FAILED_HIDDEN, "hidden", job.score.passed, job.score.total);
    else
        attempt->verdict = VERDICT_ACCEPTED;
    return 0;
}
