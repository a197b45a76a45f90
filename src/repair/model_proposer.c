/* Asks a language model for whole files. */
#include "base/diff.h"
#include "base/text.h"
#include "repair/judge.h"
#include "repair/mismatch.h"
#include "repair/purse.h"
#include "repair/reply.h"

#define PROMPT_MAX (8 * MIB)
#define FAILURES_TEXT_MAX (128 * KIB) /* for one evaluation */
#define VALUE_SHOWN_MAX (16 * KIB)
#define REPLY_TOKENS_MIN 4096
#define REPLY_TOKENS_MAX 32000

static const char system_prompt[] =
    "You repair programs. Change the patchable files as little as is needed for the code to meet "
    "its contract on every input. The patch is judged on checks that you cannot see, so answers "
    "fitted to the checks shown are rejected. Keep the function's name and how it is exported.\n\n"
    "Reply with one JSON object, holding each file that you change, whole:\n" REPLY_FORM;

struct asker {
    const struct briefing *briefing;
    struct model *model;
};

static void add_failures(struct buf *out, const struct task *task, const struct evaluation *result)
{
    size_t start = out->len, left = result->total - result->passed;
    for (size_t i = 0; i < result->total && out->len - start < FAILURES_TEXT_MAX; i++) {
        cleanup(mismatch_done) struct mismatch m = { 0 };
        if (!mismatch_describe(task, result, i, VALUE_SHOWN_MAX, &m))
            continue;
        buf_addf(out, "- %s\n  expected: %s\n  actual: %s\n", buf_str(&m.call),
                 buf_str(&m.expected), buf_str(&m.actual));
        left--;
    }
    if (left)
        buf_addf(out, "- and %zu more\n", left);
}

/* In a fence longer than any run of backticks in the text. */
static void add_fenced(struct buf *out, const char *text)
{
    size_t ticks = 3;
    for (const char *p = text; (p = strchr(p, '`')); p += strspn(p, "`"))
        ticks = MAX(ticks, strspn(p, "`") + 1);
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < ticks; i++)
            buf_addc(out, '`');
        buf_addc(out, '\n');
        if (side == 0)
            buf_addf(out, "%s%s", text, text_ends_with(text, "\n") ? "" : "\n");
    }
}

static void add_attempt(struct buf *out, const struct task *task, const struct attempt *attempts,
                        size_t index)
{
    const struct attempt *attempt = &attempts[index];
    buf_addf(out, "\n# Your attempt %zu was rejected\nThe reason: %s.\n", index + 1,
             judge_feedback(attempts, index));
    cleanup(buf_done) struct buf diff = { .limit = PROMPT_MAX };
    for (size_t i = 0; i < attempt->changes.count; i++) {
        const struct file *file = &attempt->changes.items[i];
        diff_write(&diff, file->path, task_patchable(task, file->path)->data, file->data);
    }
    if (diff.len) {
        buf_adds(out, "It made this change, which has been undone:\n");
        add_fenced(out, diff.data);
    }
    add_failures(out, task, &attempt->public);
    if (attempt->verdict == VERDICT_FAILED_HIDDEN)
        buf_adds(out, "It passes every public check. Compare the code with the whole contract.\n");
}

static void write_prompt(struct buf *out, const struct briefing *b)
{
    const struct task *task = b->task;
    buf_addf(out, "# Contract\nFor the function %s in %s:\n%s\n", task->function, task->module,
             task->contract);
    if (*b->instructions)
        buf_addf(out, "\n# Instructions\n%s\n", b->instructions);
    for (size_t i = 0; i < task->patchable_count; i++) {
        buf_addf(out, "\n# Patchable file: %s\n", task->patchable[i]->path);
        add_fenced(out, task->patchable[i]->data);
    }
    buf_addf(out, "\n# Checks\n%zu of %zu public checks fail",
             b->baseline->total - b->baseline->passed, b->baseline->total);
    if (b->baseline_hidden.total)
        buf_addf(out, ", and %zu of %zu hidden ones",
                 b->baseline_hidden.total - b->baseline_hidden.passed, b->baseline_hidden.total);
    buf_adds(out, ".\n");
    if (task->tolerance > 0)
        buf_addf(out, "Numbers may be off by %g.\n", task->tolerance);
    add_failures(out, task, b->baseline);
    for (size_t i = 0; i < b->attempt_count; i++)
        add_attempt(out, task, b->attempts, i);
    buf_adds(out, "\nReply with " REPLY_FORM "\n");
}

/* Room to write every file again. More would overflow the window of a small model. */
static unsigned reply_tokens(const struct task *task)
{
    size_t tokens = REPLY_TOKENS_MIN;
    for (size_t i = 0; i < task->patchable_count; i++)
        tokens += task->patchable[i]->len / 2;
    return (unsigned)MIN(tokens, REPLY_TOKENS_MAX);
}

static bool cancelled(const void *run)
{
    struct error err;
    return run_check(run, &err) == -ECANCELED;
}

static void retrying(const void *run, const char *why, int64_t wait_ms)
{
    run_progress(run, "%s; trying again in %.1f s", why, (double)wait_ms / 1000);
}

static int propose(void *state, struct attempt *attempt, struct error *err)
{
    const struct asker *asker = state;
    const struct briefing *b = asker->briefing;
    cleanup(buf_done) struct buf draft = { .limit = PROMPT_MAX }, prompt = { .limit = PROMPT_MAX };
    write_prompt(&draft, b);
    utf8_add_lossy(&prompt, buf_str(&draft), draft.len); /* a reason may be cut mid-character */
    if (draft.error || prompt.error)
        return error_set(err, EFBIG, "the prompt would be over %zu MiB", PROMPT_MAX / MIB);

    struct model_request request = {
        .system = system_prompt,
        .prompt = prompt.data,
        .max_tokens = reply_tokens(b->task),
        .deadline = b->run->deadline,
        .context = b->run,
        .cancelled = cancelled,
        .retrying = retrying,
    };
    cleanup(model_reply_done) struct model_reply reply = { 0 };
    if (run_check(b->run, err) < 0)
        return error_code(err);
    int result = purse_complete(b->purse, asker->model, &request, &reply, err);
    if (result == -EFBIG)
        return error_set(err, EBADMSG, "%s", err->message);
    if (result < 0)
        return result;
    result = reply_parse(b->task, buf_str(&reply.text), reply.text.len, attempt, err);
    if (result == -EBADMSG && reply.truncated)
        return error_set(err, EBADMSG, "the reply was truncated at the model's token limit");
    return result;
}

static void close_asker(void *state)
{
    struct asker *asker = state;
    model_done(&asker->model);
    free(asker);
}

static int open_asker(const struct briefing *briefing, void **ret_state, struct error *err)
{
    cleanup(mem_done) struct asker *asker = calloc(1, sizeof(*asker));
    if (!asker)
        return error_memory(err);
    asker->briefing = briefing;
    if (model_open(briefing->model, &asker->model, err) < 0)
        return error_code(err);
    *ret_state = take_ptr(&asker);
    return 0;
}

const struct proposer_ops model_proposer = { open_asker, propose, close_asker };
