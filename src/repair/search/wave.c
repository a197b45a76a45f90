#include "repair/search/wave.h"

#include "base/lock.h"
#include "base/text.h"
#include "repair/search/instrument.h"
#include "repair/search/rig.h"
#include "repair/search/switches.h"
#include "repair/search/trial.h"
#include "sandbox/checkpoint/checkpoint.h"

#define SWITCHED_BYTES_MAX (384 * KIB) /* of copies, in one build */
#define SWITCHED_MIN 6                 /* fewer are as quickly built one by one */
#define BUILDS_MAX 12                  /* each leaves out what the compiler refused before */
#define SLACK_MS 1000

/* One pass over a wave's pending tries. */
struct heat {
    struct track *track;
    struct wave *wave;
    const struct edit *const *switched; /* for each try; the pass is of those that are not NULL */
    const struct checkpoint *built;     /* with them all */
    pthread_mutex_t lock;
    size_t next;
    bool over;
    struct error err;
};

int version_edit(const struct task *task, const struct version *version, const struct edit *edit,
                 struct files *out, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = SOURCE_MAX };
    edit_apply(edit, patchable_text(task, &version->changes, edit->file), &text);
    if (buf_check(&text, err) < 0 || files_copy(&version->changes, out, err) < 0)
        return error_code(err);
    return files_put(out, task->patchable[edit->file]->path, buf_str(&text), text.len, err);
}

static bool passes(const struct task *task, const struct evaluation *evaluation, size_t check)
{
    const struct outcome *outcome = &evaluation->outcomes[check];
    return task->oracle == ORACLE_TESTS
               ? outcome->kind == OUTCOME_PASSED
               : check_passes(&task->public.items[check], outcome, task->tolerance);
}

size_t checks_mended(const struct task *task, const struct evaluation *before,
                     const struct evaluation *now)
{
    size_t mended = 0;
    for (size_t i = 0; i < now->total; i++) {
        if (passes(task, before, i) && now->outcomes[i].settled && !passes(task, now, i))
            return 0;
        mended += !passes(task, before, i) && passes(task, now, i);
    }
    return mended;
}

bool track_switches(const struct track *track)
{
    return !track->no_switches && (track->task.build || track->idle_ms < track->try_ms / 2);
}

static int try_switched(const struct heat *heat, size_t index, struct evaluation *ret,
                        struct error *err)
{
    struct run run = heat->track->run;
    struct task task = heat->track->task;
    cleanup(buf_done) struct buf command = { .limit = MIB };
    buf_addf(&command, "export " SWITCH_VARIABLE "=%zu; %s", index + 1, task.command);
    run.prepared = heat->built;
    task.command = command.data;
    task.build = NULL;
    task.public.suite.limit_ms =
        MIN(task.public.suite.limit_ms, 3 * heat->track->idle_ms + SLACK_MS);
    if (buf_check(&command, err) < 0)
        return error_code(err);
    return evaluate(&run, &task, &(struct files){ 0 }, &task.public, PACE_UNTIL_FAILURE, ret, err);
}

static int try_alone(struct heat *heat, size_t index, struct evaluation *ret, struct error *err)
{
    struct track *track = heat->track;
    cleanup(files_done) struct files changes = { 0 };
    int64_t start = clock_ms();
    if (version_edit(&track->task, heat->wave->version, heat->wave->tries[index].edit, &changes,
                     err) < 0 ||
        evaluate(&track->run, &track->task, &changes, &track->task.public, PACE_UNTIL_FAILURE, ret,
                 err) < 0)
        return error_code(err);
    HOLD(&heat->lock);
    if (clock_ms() - start < track->limit_ms)
        track->try_ms = MAX(track->try_ms, clock_ms() - start);
    return 0;
}

static int try_one(struct heat *heat, size_t index, struct error *err)
{
    cleanup(evaluation_done) struct evaluation evaluation = { 0 };
    if (heat->built && try_switched(heat, index, &evaluation, err) < 0)
        return error_code(err);
    if (evaluation.passed == evaluation.total) {
        evaluation_done(&evaluation);
        if (try_alone(heat, index, &evaluation, err) < 0)
            return error_code(err);
    }
    struct try *try = &heat->wave->tries[index];
    HOLD(&heat->lock);
    try->standing = evaluation.passed == evaluation.total ? TRY_PASSED : TRY_FAILED;
    try->mended = checks_mended(&heat->track->task, heat->wave->version->evaluation, &evaluation);
    heat->over |= try->standing == TRY_PASSED;
    heat->track->tried++;
    return 0;
}

static bool take_next(struct heat *heat, size_t *ret)
{
    HOLD(&heat->lock);
    while (!heat->over && heat->next < heat->wave->count) {
        *ret = heat->next++;
        if (heat->wave->tries[*ret].standing == TRY_PENDING &&
            (!heat->built || heat->switched[*ret]))
            return true;
    }
    return false;
}

static void *work(void *context)
{
    struct heat *heat = context;
    struct error err;
    for (size_t index; take_next(heat, &index);) {
        if (try_one(heat, index, &err) >= 0)
            continue;
        HOLD(&heat->lock);
        heat->over = true;
        heat->err = err;
    }
    return NULL;
}

/* Returns 1 if one passed. */
static int run_heat(struct heat heat, struct error *err)
{
    pthread_mutex_init(&heat.lock, NULL);
    threads_run(testers_wanted(), work, &heat);
    pthread_mutex_destroy(&heat.lock);
    if (!heat.err.code)
        return heat.over;
    *err = heat.err;
    return error_code(err);
}

/* Switches on the pending edits of one file, as far as `room` allows, and writes it. */
static int switch_file(const struct task *task, const struct wave *wave, size_t file, size_t *room,
                       const struct edit **switched, struct files *out, struct error *err)
{
    const struct edit *own[WAVE_EDITS_MAX] = { 0 };
    cleanup(source_done) struct source source = { 0 };
    if (source_outline(&dialect_c, patchable_text(task, &wave->version->changes, file), &source,
                       err) < 0)
        return error_code(err);
    for (size_t i = 0; i < wave->count; i++) {
        const struct try *try = &wave->tries[i];
        if (try->edit->file != file || try->standing != TRY_PENDING)
            continue;
        size_t size = switch_size(&source, try->edit);
        if (size == 0 || size > *room)
            continue;
        *room -= size;
        switched[i] = own[i] = try->edit;
    }
    cleanup(buf_done) struct buf text = { .limit = INSTRUMENTED_MAX };
    switches_write(&source, own, wave->count, RUNNERS_DIR, &text);
    if (buf_check(&text, err) < 0)
        return error_code(err);
    return files_put(out, task->patchable[file]->path, text.data, text.len, err);
}

/* Returns how many edits are switched. */
static int switch_files(const struct task *task, const struct wave *wave,
                        const struct edit **switched, struct files *out, struct error *err)
{
    size_t room = SWITCHED_BYTES_MAX;
    int count = 0;
    memset(switched, 0, wave->count * sizeof(const struct edit *));
    if (files_copy(&wave->version->changes, out, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < wave->count; i++) {
        size_t file = wave->tries[i].edit->file, first = 0;
        while (wave->tries[first].edit->file != file)
            first++;
        if (first == i && dialect_of(task->patchable[file]->path) == &dialect_c &&
            switch_file(task, wave, file, &room, switched, out, err) < 0)
            return error_code(err);
        count += switched[i] != NULL;
    }
    return count;
}

/* Fails the edits that the compiler complains of, and returns whether there were any. An error
 * inside a macro is reported there, and only a note leads back to the edit. */
static bool drop_refused(struct track *track, struct wave *wave, const struct buf *output)
{
    size_t before = track->tried;
    bool in_error = false;
    struct span rest = { output->data, output->len };
    for (struct span line; lines_next(&rest, &line);) {
        if (memmem(line.text, line.len, "error: ", strlen("error: ")))
            in_error = true;
        else if (memmem(line.text, line.len, "warning: ", strlen("warning: ")))
            in_error = false;
        else if (!memmem(line.text, line.len, "in expansion of", strlen("in expansion of")))
            continue;
        const char *number = text_after(line.text, SWITCH_FILE);
        size_t index = in_error && number ? strtoul(number, NULL, 10) - 1 : SIZE_MAX;
        if (index < wave->count && wave->tries[index].standing == TRY_PENDING) {
            wave->tries[index].standing = TRY_FAILED;
            track->tried++;
        }
    }
    return track->tried > before;
}

/* Returns 1 if it is worth building again. Otherwise `ret` is set if the build worked. */
static int build_switched(struct track *track, struct wave *wave, const struct edit **switched,
                          struct checkpoint **ret, struct error *err)
{
    const struct task *task = &track->task;
    cleanup(files_done) struct files files = { 0 };
    cleanup(rig_done) struct rig rig = { 0 };
    cleanup(buf_done) struct buf trace = { .limit = KIB };
    int count = switch_files(task, wave, switched, &files, err);
    if (count < SWITCHED_MIN)
        return MIN(count, 0);
    if (rig_open(&track->run, task, &files, &rig, err) < 0 ||
        rig_run(&rig, task->build, NULL, 4 * track->limit_ms, err) < 0 ||
        rig_run(&rig, task->command, task->public.items->args,
                (task->build ? 1 : 4) * track->limit_ms, err) < 0 ||
        rig_take_trace(&rig, &trace, err) < 0)
        return error_code(err);
    if (drop_refused(track, wave, &rig.output))
        return 1;
    track->no_switches = trace.len == 0 && !task->build;
    return trace.len ? checkpoint_create_hidden(rig.sandbox, false, ret, err) : 0;
}

int wave_run(struct track *track, struct wave *wave, struct error *err)
{
    const struct edit *switched[WAVE_EDITS_MAX];
    cleanup(checkpoint_done) struct checkpoint *built = NULL;
    int r = track_switches(track);
    for (int builds = 0; r > 0 && builds < BUILDS_MAX; builds++)
        r = build_switched(track, wave, switched, &built, err);
    if (r < 0)
        return r;
    if (built)
        run_progress(&track->run, "search: one build holds the next edits");
    r = built ? run_heat((struct heat){ track, wave, switched, built }, err) : 0;
    if (r == 0)
        r = run_heat((struct heat){ track, wave }, err);
    return MIN(r, 0);
}
