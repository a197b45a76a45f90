/* Asks a language model for a patch. */
#include "base/diff.h"
#include "base/text.h"
#include "repair/judge.h"
#include "repair/mismatch.h"
#include "repair/model/context.h"
#include "repair/model/purse.h"
#include "repair/model/reply.h"

#define PROMPT_MAX (8 * MIB)
#define FAILURES_TEXT_MAX (128 * KIB) /* for the baseline; a quarter for an attempt */
#define DIFF_SHOWN_MAX (16 * KIB)
#define ATTEMPTS_SHOWN_MAX 8 /* the latest, when there are several candidates to each */
#define VALUE_SHOWN_MAX (16 * KIB)
#define REPLY_TOKENS_MIN 4096
#define REPLY_TOKENS_MAX 32000

static const char system_prompt[] =
    "You repair programs. Change the patchable files as little as is needed for the code to meet "
    "its contract on every input. The patch may be judged on checks that you cannot see, so "
    "answers "
    "fitted to the checks shown are rejected. Keep public names, and how they are exported.\n\n"
    "Reply with one JSON object of exact edits:\n" REPLY_EDITS_FORM "\n"
    "Or, for files that you were shown whole:\n" REPLY_FILES_FORM;

struct asker {
    const struct briefing *briefing;
    struct model *model;
    struct buf opening; /* of every prompt, so that providers can cache it */
    unsigned reply_tokens;
};

static void add_failures(struct buf *out, const struct task *task, const struct evaluation *result,
                         size_t limit)
{
    size_t start = out->len, left = result->total - result->passed;
    for (size_t i = 0; i < result->total && out->len - start < limit; i++) {
        cleanup(mismatch_done) struct mismatch m = { 0 };
        if (!mismatch_describe(task, result, i, VALUE_SHOWN_MAX, &m))
            continue;
        buf_addf(out, "- %s\n  expected: %s\n  actual: %s\n", buf_str(&m.call),
                 buf_str(&m.expected), buf_str(&m.actual));
        left--;
    }
    if (left)
        buf_addf(out, "- and %zu more\n", left);
    if (task->oracle != ORACLE_FUNCTION && result->output.len && result->passed < result->total) {
        buf_adds(out, "It printed:\n");
        context_add_fenced(out, result->output.data, MIN(result->output.len, limit));
    }
}

static void add_shortfall(struct buf *out, const struct task *task, const struct attempt *attempt)
{
    add_failures(out, task, &attempt->public, FAILURES_TEXT_MAX / 4);
    if (attempt->verdict == VERDICT_FAILED_HIDDEN)
        buf_adds(out, "It passes every public check. Compare the code with the whole contract.\n");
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
        context_add_fenced(out, diff.data, MIN(diff.len, DIFF_SHOWN_MAX));
    }
    add_shortfall(out, task, attempt);
}

static void add_contract(struct buf *out, const struct briefing *b)
{
    const struct task *task = b->task;
    buf_adds(out, "# Contract\n");
    if (task->oracle == ORACLE_FUNCTION)
        buf_addf(out, "For the function %s in %s:\n", task->function, task->module);
    else if (task->oracle == ORACLE_COMMAND)
        buf_addf(out, "For the command `%s`:\n", task->command);
    else
        buf_addf(out, "The tests of `%s` must pass. They are right; fix the code.\n",
                 task->command);
    buf_addf(out, "%s\n", task->contract ? task->contract : "");
    if (*b->instructions)
        buf_addf(out, "\n# Instructions\n%s\n", b->instructions);
}

static void add_baseline(struct buf *out, const struct briefing *b)
{
    buf_addf(out, "\n# Checks\n%zu of %zu public checks fail",
             b->baseline->total - b->baseline->passed, b->baseline->total);
    if (b->baseline_hidden.total)
        buf_addf(out, ", and %zu of %zu hidden ones",
                 b->baseline_hidden.total - b->baseline_hidden.passed, b->baseline_hidden.total);
    buf_adds(out, ".\n");
    if (b->task->tolerance > 0)
        buf_addf(out, "Numbers may be off by %g.\n", b->task->tolerance);
    add_failures(out, b->task, b->baseline, FAILURES_TEXT_MAX);
}

/* Excerpts may be cut mid-character, and a program may print anything. */
static void add_text(struct buf *out, const struct buf *bytes)
{
    utf8_add_lossy(out, buf_str(bytes), bytes->len);
    for (size_t i = 0; i < out->len; i++)
        if (!out->data[i])
            out->data[i] = ' ';
    out->error = out->error ? out->error : bytes->error;
}

void briefing_write_task(struct buf *out, const struct briefing *briefing)
{
    cleanup(buf_done) struct buf draft = { .limit = PROMPT_MAX };
    add_contract(&draft, briefing);
    add_baseline(&draft, briefing);
    add_text(out, &draft);
}

void briefing_write_rejection(struct buf *out, const struct briefing *briefing, size_t index)
{
    cleanup(buf_done) struct buf draft = { .limit = PROMPT_MAX };
    buf_addf(&draft, "Your patch was rejected: %s.\n", judge_feedback(briefing->attempts, index));
    add_shortfall(&draft, briefing->task, &briefing->attempts[index]);
    add_text(out, &draft);
}

static void write_opening(struct asker *asker)
{
    const struct briefing *b = asker->briefing;
    struct buf *out = &asker->opening;
    cleanup(buf_done) struct buf clues = { .limit = PROMPT_MAX };
    briefing_write_task(&clues, b);

    out->limit = PROMPT_MAX;
    add_contract(out, b);
    size_t whole = context_write(out, b->task, buf_str(&clues),
                                 b->context_size ? b->context_size : CONTEXT_SIZE_DEFAULT);
    add_baseline(out, b);
    /* Room to write every file again. More would overflow the window of a small model. */
    asker->reply_tokens = (unsigned)MIN(REPLY_TOKENS_MIN + whole / 2, REPLY_TOKENS_MAX);
}

static void write_prompt(struct buf *out, const struct asker *asker, size_t lane)
{
    const struct briefing *b = asker->briefing;
    cleanup(buf_done) struct buf draft = { .limit = PROMPT_MAX };
    buf_add(&draft, buf_str(&asker->opening), asker->opening.len);
    size_t shown = b->lanes > 1 ? ATTEMPTS_SHOWN_MAX : ATTEMPTS_MAX;
    for (size_t i = b->attempt_count - MIN(b->attempt_count, shown); i < b->attempt_count; i++)
        add_attempt(&draft, b->task, b->attempts, i);
    if (lane)
        buf_addf(&draft,
                 "\nOthers are being asked too. Think of %zu different fixes, and give the last.\n",
                 lane + 1);
    buf_adds(&draft, "\nReply with " REPLY_EDITS_FORM "\n");
    add_text(out, &draft);
    out->error = out->error ? out->error : asker->opening.error;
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
    cleanup(buf_done) struct buf prompt = { .limit = PROMPT_MAX };
    write_prompt(&prompt, asker, attempt->lane);
    if (prompt.error)
        return error_set(err, EFBIG, "the prompt would be over %zu MiB", PROMPT_MAX / MIB);

    struct model_request request = {
        .system = system_prompt,
        .prompt = prompt.data,
        .max_tokens = asker->reply_tokens,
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
    buf_done(&asker->opening);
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
    write_opening(asker);
    *ret_state = take_ptr(&asker);
    return 0;
}

const struct proposer_ops model_proposer = { open_asker, propose, close_asker };
