/* A repair as a participant sees it: the report's parts, with passing checks and a preview too. */
#include "lab/internal.h"

#include "base/text.h"
#include "repair/mismatch.h"
#include "repair/report.h"

#define CHECKS_SHOWN_MAX 100
#define VALUE_SHOWN_MAX (2 * KIB)

static json_t *text_json(const char *text)
{
    return *text ? json_lossy(text, strlen(text)) : json_null();
}

static json_t *score_json(struct score score)
{
    return json_pack("{sIsI}", "passed", (json_int_t)score.passed, "total",
                     (json_int_t)score.total);
}

static bool passed(const struct task *task, const struct evaluation *evaluation, size_t index)
{
    return check_passes(&task->public.items[index], &evaluation->outcomes[index], task->tolerance);
}

static json_t *check_json(const struct task *task, const struct evaluation *evaluation,
                          size_t index)
{
    cleanup(mismatch_done) struct mismatch m = { 0 };
    mismatch_describe_any(task, evaluation, index, VALUE_SHOWN_MAX, &m);
    const char *name = task->public.items[index].name;
    return json_pack("{so ss ss ss ss sb}", "name", text_json(name ? name : ""), "call",
                     buf_str(&m.call), "expected", buf_str(&m.expected), "actual",
                     buf_str(&m.actual), "outcome", outcome_name(evaluation->outcomes[index].kind),
                     "passed", passed(task, evaluation, index));
}

static json_t *checks_json(const struct task *task, const struct evaluation *evaluation)
{
    cleanup(json_done) json_t *list = json_array();
    size_t total = evaluation->outcomes ? evaluation->total : 0;
    bool failures_first = total > CHECKS_SHOWN_MAX;
    for (int round = 0; round <= failures_first; round++)
        for (size_t i = 0; i < total && json_array_size(list) < CHECKS_SHOWN_MAX; i++)
            if ((!failures_first || passed(task, evaluation, i) == round) &&
                json_array_append_new(list, check_json(task, evaluation, i)) < 0)
                return NULL;
    return take_ptr(&list);
}

/* `hidden` is NULL if they were not run. */
static json_t *evaluation_json(const struct full_task *full, const struct evaluation *public,
                               const struct score *hidden)
{
    bool ran = public->outcomes && public->total;
    /* clang-format off */
    return json_pack("{so so so so so so}",
        "public", ran ? score_json((struct score){ public->passed, public->total }) : json_null(),
        "hidden", hidden ? score_json(*hidden) : json_null(),
        "output", json_lossy(buf_str(&public->output), public->output.len),
        "exit_code", public->exit.known ? json_integer(public->exit.code) : json_null(),
        "checks", checks_json(&full->task, public),
        "preview", lab_preview_json(yaml_get(full->yaml, "preview"),
                                    ran ? public->outcomes[0].value : NULL));
    /* clang-format on */
}

json_t *lab_baseline_json(const struct repair *repair)
{
    return evaluation_json(repair->full, &repair->baseline, &repair->baseline_hidden);
}

static const struct file *module_of(const struct repair *repair)
{
    return repair->full->task.patchable[0];
}

static const struct file *patched(const struct repair *repair, size_t index)
{
    return files_find(&repair->attempts[index].changes, module_of(repair)->path);
}

json_t *lab_attempt_json(const struct repair *repair, size_t index)
{
    const struct attempt *a = &repair->attempts[index];
    bool met_hidden = a->verdict == VERDICT_FAILED_HIDDEN || a->verdict == VERDICT_ACCEPTED;
    cleanup(json_done) json_t *item = report_attempt(&repair->full->task, a);
    json_object_del(item, "failures");
    json_t *evaluation = evaluation_json(repair->full, &a->public, met_hidden ? &a->hidden : NULL);
    return json_object_update_new(item, evaluation) < 0 ? NULL : take_ptr(&item);
}

static json_t *proposal_json(const struct repair *repair, const json_t *attempts)
{
    size_t chosen = SIZE_MAX;
    bool accepted = false;
    for (size_t i = 0; i < repair->attempt_count && !accepted; i++) {
        accepted = repair->attempts[i].verdict == VERDICT_ACCEPTED;
        chosen = patched(repair, i) ? i : chosen;
    }
    if (chosen == SIZE_MAX)
        return json_null();
    return json_pack("{sI sO ss sb}", "attempt", (json_int_t)chosen + 1, "patch",
                     json_object_get(json_array_get(attempts, chosen), "patch"), "module",
                     patched(repair, chosen)->data, "verified",
                     accepted && repair->attempts[chosen].hidden.total > 0);
}

json_t *lab_result_json(const struct repair *repair, const char *status)
{
    cleanup(json_done) json_t *attempts = json_array();
    for (size_t i = 0; i < repair->attempt_count; i++)
        if (json_array_append_new(attempts, lab_attempt_json(repair, i)) < 0)
            return NULL;
    /* clang-format off */
    return json_pack("{ss so ss ss so sO so sI sI so}",
        "status", status,
        "message", text_json(repair->message),
        "model", repair->options.model,
        "module", module_of(repair)->data,
        "baseline", lab_baseline_json(repair),
        "attempts", attempts,
        "proposal", proposal_json(repair, attempts),
        "tokens", (json_int_t)repair->tokens.input + repair->tokens.output,
        "elapsed_ms", (json_int_t)repair->elapsed_ms,
        "finished_at", json_timestamp(clock_wall_ms()));
    /* clang-format on */
}
