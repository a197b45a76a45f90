#include "repair/report.h"

#include "base/diff.h"
#include "base/text.h"
#include "repair/judge.h"
#include "repair/mismatch.h"

#define FAILURES_MAX 100
#define VALUE_SHOWN_MAX (4 * KIB)
#define PATCH_MAX (256 * MIB)

/* A NULL from any of these fails the json_pack() that takes it, and so the whole report. */

static json_t *text_json(const char *text)
{
    return json_lossy(text, strlen(text));
}

static json_t *optional_text(const char *text)
{
    return *text ? text_json(text) : json_null();
}

static json_t *score_json(size_t passed, size_t total)
{
    return json_pack("{sIsI}", "passed", (json_int_t)passed, "total", (json_int_t)total);
}

static json_t *failures_json(const struct task *task, const struct evaluation *evaluation)
{
    cleanup(json_done) json_t *list = json_array();
    size_t total = evaluation->outcomes ? evaluation->total : 0;
    for (size_t i = 0; i < total && json_array_size(list) < FAILURES_MAX; i++) {
        cleanup(mismatch_done) struct mismatch m = { 0 };
        if (!mismatch_describe(task, evaluation, i, VALUE_SHOWN_MAX, &m))
            continue;
        json_t *item =
            json_pack("{sI ss ss ss ss}", "line", (json_int_t)m.line, "call", buf_str(&m.call),
                      "expected", buf_str(&m.expected), "actual", buf_str(&m.actual), "outcome",
                      outcome_name(evaluation->outcomes[i].kind));
        if (json_array_append_new(list, item) < 0)
            return NULL;
    }
    return take_ptr(&list);
}

/* `hidden` is NULL if they were not run. */
static json_t *evaluation_json(const struct task *task, const struct evaluation *public,
                               const struct score *hidden)
{
    return json_pack("{sosososo}", "public",
                     public->outcomes ? score_json(public->passed, public->total) : json_null(),
                     "hidden", hidden ? score_json(hidden->passed, hidden->total) : json_null(),
                     "failures", failures_json(task, public), "output",
                     json_lossy(buf_str(&public->output), public->output.len));
}

static json_t *patch_json(const struct task *task, const struct files *changes)
{
    cleanup(buf_done) struct buf patch = { .limit = PATCH_MAX };
    for (size_t i = 0; changes && i < task->patchable_count; i++) {
        const struct file *old = task->patchable[i];
        const struct file *new = files_find(changes, old->path);
        if (new)
            diff_write(&patch, old->path, old->data, new->data);
    }
    return patch.error ? NULL : optional_text(buf_str(&patch));
}

static json_t *files_json(const struct task *task, const struct attempt *attempt)
{
    cleanup(json_done) json_t *list = json_array();
    for (size_t i = 0; attempt && i < attempt->changes.count; i++) {
        const struct file *file = &attempt->changes.items[i];
        if (!streq(file->data, task_patchable(task, file->path)->data) &&
            json_array_append_new(
                list, json_pack("{ssss}", "path", file->path, "content", file->data)) < 0)
            return NULL;
    }
    return take_ptr(&list);
}

static bool met_hidden(const struct attempt *attempt)
{
    return attempt->verdict == VERDICT_FAILED_HIDDEN || attempt->verdict == VERDICT_ACCEPTED;
}

json_t *report_baseline(const struct repair *r)
{
    return r->baseline.outcomes ? evaluation_json(&r->full->task, &r->baseline, &r->baseline_hidden)
                                : json_null();
}

json_t *report_proposal(const struct task *task, const struct attempt *attempt)
{
    return json_pack("{sisisoso}", "number", (int)attempt->round + 1, "candidate",
                     (int)attempt->lane + 1, "summary", optional_text(attempt->summary), "patch",
                     patch_json(task, &attempt->changes));
}

static json_t *cut_json(const struct task *task, const struct attempt *attempt)
{
    if (!attempt->uncut.count)
        return json_null();
    return json_pack("{sisiso}", "hunks", (int)attempt->hunks, "kept", (int)attempt->hunks_kept,
                     "proposed", patch_json(task, &attempt->uncut));
}

json_t *report_attempt(const struct task *task, const struct attempt *a)
{
    static const char *const verdicts[] = {
        [VERDICT_INVALID] = "invalid",
        [VERDICT_FAILED_PUBLIC] = "failed_public",
        [VERDICT_FAILED_HIDDEN] = "failed_hidden",
        [VERDICT_ACCEPTED] = "accepted",
    };
    cleanup(json_done) json_t *item =
        json_pack("{sssoso}", "verdict", verdicts[a->verdict], "reason", optional_text(a->reason),
                  "cut", cut_json(task, a));
    if (json_object_update_new(item, report_proposal(task, a)) < 0 ||
        json_object_update_new(
            item, evaluation_json(task, &a->public, met_hidden(a) ? &a->hidden : NULL)) < 0)
        return NULL;
    return take_ptr(&item);
}

static json_t *attempts_json(const struct repair *r)
{
    cleanup(json_done) json_t *list = json_array();
    for (size_t i = 0; i < r->attempt_count; i++)
        if (json_array_append_new(list, report_attempt(&r->full->task, &r->attempts[i])) < 0)
            return NULL;
    return take_ptr(&list);
}

static json_t *tokens_json(const struct spending *spent)
{
    return json_pack("{sIsIsIsb}", "input", (json_int_t)spent->input, "output",
                     (json_int_t)spent->output, "calls", (json_int_t)spent->calls, "estimated",
                     spent->estimated);
}

static json_t *phases_json(const struct phases *p)
{
    return json_pack("{sIsIsIsIsI}", "setup", (json_int_t)p->setup_ms, "baseline",
                     (json_int_t)p->baseline_ms, "propose", (json_int_t)p->propose_ms, "judge",
                     (json_int_t)p->judge_ms, "cut", (json_int_t)p->cut_ms);
}

const char *repair_status_name(enum repair_status status)
{
    static const char *const statuses[] = {
        [REPAIR_ERROR] = "error",           [REPAIR_PASSING] = "passing",
        [REPAIR_FAILING] = "failing",       [REPAIR_REPAIRED] = "repaired",
        [REPAIR_UNREPAIRED] = "unrepaired",
    };
    return statuses[status];
}

const char *oracle_name(enum oracle oracle)
{
    static const char *const oracles[] = {
        [ORACLE_FUNCTION] = "function",
        [ORACLE_COMMAND] = "command",
        [ORACLE_TESTS] = "tests",
    };
    return oracles[oracle];
}

json_t *repair_report(const struct repair *r)
{
    const struct task *task = &r->full->task;
    const struct attempt *scored = NULL;
    for (size_t i = 0; i < r->attempt_count; i++)
        if (met_hidden(&r->attempts[i]))
            scored = &r->attempts[i];
    const struct attempt *winner = r->status == REPAIR_REPAIRED ? scored : NULL;
    size_t public_passed = scored ? scored->public.passed : r->baseline.passed;
    size_t hidden_passed = scored ? scored->hidden.passed : r->baseline_hidden.passed;
    size_t hidden_total = r->full->hidden.count;

    /* clang-format off */
    return json_pack("{ss so ss so sb so so so so so so ss so so sI}",
        "status", repair_status_name(r->status),
        "message", text_json(r->message),
        "model", r->options.model,
        "patch", patch_json(task, winner ? &winner->changes : NULL),
        "verified", winner && hidden_total,
        "baseline", report_baseline(r),
        "public", score_json(public_passed, task->public.count),
        "hidden", score_json(hidden_passed, hidden_total),
        "attempts", attempts_json(r),
        "files", files_json(task, winner),
        "judge", judge_notes(r->full, r->attempts, r->attempt_count),
        "oracle", oracle_name(task->oracle),
        "tokens", tokens_json(&r->tokens),
        "phases_ms", phases_json(&r->phases),
        "elapsed_ms", (json_int_t)r->elapsed_ms);
    /* clang-format on */
}
