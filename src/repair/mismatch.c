#include "repair/mismatch.h"

#include "base/text.h"

#define WHOLE_MAX (3 * CHECK_FILE_MAX)

static void cut(struct buf *text, size_t limit)
{
    if (text->len <= limit)
        return;
    size_t len = text->len;
    buf_truncate(text, limit - utf8_unfinished(text->data, limit));
    buf_addf(text, "... (%zu bytes in all)", len);
}

static void describe_call(const struct task *task, const struct check *check, struct buf *out)
{
    switch (task->oracle) {
    case ORACLE_FUNCTION:
        buf_addf(out, "%s(%.*s)", task->function, (int)strlen(check->args) - 2, check->args + 1);
        break;
    case ORACLE_COMMAND: {
        cleanup(json_done) json_t *input = json_lossy(check->args, strlen(check->args));
        buf_addf(out, "%s < ", task->command);
        json_write(out, input, JSON_ENCODE_ANY);
        break;
    }
    case ORACLE_TESTS:
        buf_adds(out, check->name);
        break;
    }
}

void mismatch_describe_any(const struct task *task, const struct evaluation *evaluation,
                           size_t index, size_t limit, struct mismatch *ret)
{
    const struct check *check = &task->public.items[index];
    const struct outcome *outcome = &evaluation->outcomes[index];
    struct buf empty = { .limit = WHOLE_MAX };
    *ret = (struct mismatch){ check->line, empty, empty, empty };
    describe_call(task, check, &ret->call);
    check_describe(&ret->expected, check);
    outcome_describe(&ret->actual, outcome);
    cut(&ret->call, limit);
    cut(&ret->expected, limit);
    cut(&ret->actual, limit);
}

bool mismatch_describe(const struct task *task, const struct evaluation *evaluation, size_t index,
                       size_t limit, struct mismatch *ret)
{
    const struct check *check = &task->public.items[index];
    const struct outcome *outcome = &evaluation->outcomes[index];
    if (check_passes(check, outcome, task->tolerance) ||
        (task->oracle == ORACLE_TESTS && !outcome->settled))
        return false;
    mismatch_describe_any(task, evaluation, index, limit, ret);
    return true;
}

void mismatch_done(struct mismatch *mismatch)
{
    buf_done(&mismatch->call);
    buf_done(&mismatch->expected);
    buf_done(&mismatch->actual);
}
