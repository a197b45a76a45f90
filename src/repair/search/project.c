/* Builds once, traces once, and tries the likeliest edits until one passes. An edit that mends only
 * some checks starts a line of search of its own, and the lines take turns. */
#include "repair/search/project.h"

#include "base/text.h"
#include "repair/search/rig.h"
#include "repair/search/suspects.h"
#include "repair/search/trial.h"
#include "repair/search/wave.h"
#include "sandbox/checkpoint/checkpoint.h"

#define LINES_MAX 8
#define TIES_MAX 3
#define TRIES_MAX 20000
#define PLAIN_WAVE_PER_TESTER 6
#define LIMIT_FACTOR 3 /* over what the original takes */
#define LIMIT_SLACK_MS 1500
#define PROGRESS_MS 5000

struct line {
    struct version version;
    struct evaluation evaluation; /* but for the first, which has the baseline */
    char summary[sizeof(((struct attempt *)0)->summary)];
    struct edits edits;
    size_t next;
    struct wave wave; /* in hand */
};

struct project {
    const struct briefing *briefing;
    struct track track;
    struct checkpoint *built;
    struct line lines[LINES_MAX];
    size_t line_count;
    json_t *seen; /* hashes of the programs that were handed out */
    int64_t progress_at;
};

static int localise(struct project *p, struct line *line, bool *ret_traced, struct error *err)
{
    const struct track *track = &p->track;
    cleanup(clues_done) struct clues *clues = calloc(1, sizeof(*clues));
    cleanup(trace_done) struct trace trace = { 0 };
    if (!clues)
        return error_memory(err);
    clues_read(&track->task.public, line->version.evaluation, clues);
    edits_done(&line->edits);
    if (trace_take(&track->run, &track->task, &line->version, clues, 2 * track->limit_ms, &trace,
                   err) < 0)
        return error_code(err);
    *ret_traced = trace.ran;
    return suspects_edit(&track->run, &track->task, &line->version.changes, clues, &trace,
                         &line->edits, err);
}

static bool fares_alike(const struct evaluation *baseline, const struct evaluation *again)
{
    for (size_t i = 0; i < again->total; i++)
        if (again->outcomes[i].settled && again->outcomes[i].kind != baseline->outcomes[i].kind)
            return false;
    return true;
}

/* Keeps what a run of the tests leaves, such as objects and caches, unless that changes results. */
static int build(struct project *p, struct error *err)
{
    struct track *track = &p->track;
    cleanup(rig_done) struct rig rig = { 0 };
    cleanup(evaluation_done) struct evaluation again = { 0 };
    if (rig_open(&track->run, &track->task, NULL, &rig, err) < 0 ||
        rig_rehearse(&rig, track->limit_ms, err) < 0 ||
        checkpoint_create_hidden(rig.sandbox, false, &p->built, err) < 0)
        return error_code(err);
    rig_done(&rig);

    struct run run = track->run;
    int64_t start = clock_ms();
    run.prepared = p->built;
    if (evaluate(&run, &track->task, NULL, &track->task.public, PACE_UNTIL_FAILURE, &again, err) <
        0)
        return error_code(err);
    if (fares_alike(p->briefing->baseline, &again)) {
        track->run = run;
        track->idle_ms = clock_ms() - start;
    }
    return 0;
}

static void set_limits(struct track *track, const struct evaluation *baseline)
{
    struct suite *suite = &track->task.public.suite;
    int64_t took = track->task.oracle == ORACLE_TESTS ? suite->took_ms : baseline->spent_ms;
    int64_t left = deadline_left(track->run.deadline);
    track->run.deadline -= MIN(left / 2, left / 10 + 5 * took); /* to judge what is found */
    track->limit_ms = LIMIT_FACTOR * took + LIMIT_SLACK_MS;
    track->idle_ms = track->task.build ? 0 : NEVER;
    if (track->task.oracle == ORACLE_COMMAND) {
        track->limit_ms += LIMIT_SLACK_MS;
        track->run.evaluation_ms = MIN(track->run.evaluation_ms, track->limit_ms);
    } else if (took) {
        suite->limit_ms = track->limit_ms = MIN(suite->limit_ms, track->limit_ms);
    } else {
        track->limit_ms = suite->limit_ms;
    }
}

static int start(struct project *p, struct error *err)
{
    const struct briefing *briefing = p->briefing;
    struct track *track = &p->track;
    bool editable = false, has_c = false, traceable = false, traced = false;
    *track = (struct track){ .run = *briefing->run, .task = *briefing->task };
    for (size_t i = 0; i < track->task.patchable_count; i++) {
        const struct dialect *dialect = editable_dialect(track->task.patchable[i]);
        editable |= dialect != NULL;
        has_c |= dialect == &dialect_c;
        traceable |= dialect && dialect->tracer;
    }
    if (!editable)
        return error_set(err, ENODATA,
                         "the search can edit no patchable file: it reads Python, JavaScript, C "
                         "and languages like them, up to %zu KiB a file. Name a model with --model",
                         EDITED_FILE_MAX / KIB);
    set_limits(track, briefing->baseline);
    track->no_switches = !has_c;

    struct line *first = &p->lines[p->line_count++];
    first->version.evaluation = briefing->baseline;
    bool builds = track->task.oracle == ORACLE_TESTS && track->task.public.suite.took_ms;
    if ((builds && traceable && build(p, err) < 0) || localise(p, first, &traced, err) < 0)
        return error_code(err);

    /* Only a trace shows that the command works a second time, and notices a change. */
    if (!traced && track->run.prepared != briefing->run->prepared) {
        track->run.prepared = briefing->run->prepared;
        track->idle_ms = NEVER;
        if (localise(p, first, &traced, err) < 0)
            return error_code(err);
    }
    run_progress(briefing->run, "search: %zu edits, ranked by %s", first->edits.count,
                 traced ? "what the failing tests execute" : "the lines and names in the failure");
    return 0;
}

static bool is_new(struct project *p, const struct line *line, const struct edit *edit)
{
    cleanup(buf_done) struct buf text = { .limit = SOURCE_MAX };
    edit_apply(edit, patchable_text(&p->track.task, &line->version.changes, edit->file), &text);
    uint64_t hash = span_hash((struct span){ text.data, text.len },
                              edit->file * LINES_MAX + (size_t)(line - p->lines));
    return !text.error && !json_object_getn(p->seen, (char *)&hash, sizeof(hash)) &&
           json_object_setn_new_nocheck(p->seen, (char *)&hash, sizeof(hash), json_null()) == 0;
}

static void fill_wave(struct project *p, struct line *line)
{
    struct wave *wave = &line->wave;
    size_t size = track_switches(&p->track) ? WAVE_EDITS_MAX
                  : p->track.tried          ? testers_wanted() * PLAIN_WAVE_PER_TESTER
                                            : testers_wanted();
    size_t kept = 0;
    for (size_t i = 0; i < wave->count; i++)
        if (wave->tries[i].standing == TRY_PENDING)
            wave->tries[kept++] = wave->tries[i];
    wave->version = &line->version;
    for (wave->count = kept; wave->count < size && line->next < line->edits.count; line->next++)
        if (is_new(p, line, &line->edits.items[line->next]))
            wave->tries[wave->count++] = (struct try){ &line->edits.items[line->next] };
}

static int apply(const struct project *p, const struct line *line, const struct edit *edit,
                 struct files *out, char *summary, struct error *err)
{
    const struct task *task = &p->track.task;
    text_copy(summary, sizeof(line->summary), line->summary);
    edit_describe(edit, patchable_text(task, &line->version.changes, edit->file),
                  task->patchable[edit->file]->path, summary, sizeof(line->summary));
    return version_edit(task, &line->version, edit, out, err);
}

static void line_done(struct line *line)
{
    files_done(&line->version.changes);
    evaluation_done(&line->evaluation);
    edits_done(&line->edits);
}

static int follow(struct project *p, const struct line *from, const struct edit *edit,
                  struct error *err)
{
    const struct track *track = &p->track;
    struct line *line = &p->lines[p->line_count];
    bool traced;
    line_done(line);
    line->version.evaluation = &line->evaluation;
    if (apply(p, from, edit, &line->version.changes, line->summary, err) < 0 ||
        evaluate(&track->run, &track->task, &line->version.changes, &track->task.public,
                 PACE_PATIENT, &line->evaluation, err) < 0)
        return error_code(err);
    if (!checks_mended(&track->task, from->version.evaluation, &line->evaluation))
        return 0;
    p->line_count++;
    return localise(p, line, &traced, err);
}

/* Follows up the edits of a wave that mended most, if they get further than any line has. Several
 * may do equally well, and only one be right. */
static int branch(struct project *p, const struct line *from, struct error *err)
{
    const struct try *tries = from->wave.tries, *end = tries + from->wave.count;
    size_t most = 0, furthest = p->lines[p->line_count - 1].version.evaluation->passed;
    size_t limit = MIN(p->line_count + TIES_MAX, (size_t)LINES_MAX);
    for (const struct try *try = tries; try < end; try++)
        most = MAX(most, try->mended);
    if (most == 0 || from->version.evaluation->passed + most <= furthest)
        return 0;
    for (const struct try *try = tries; try < end && p->line_count < limit; try++)
        if (try->mended == most && follow(p, from, try->edit, err) < 0)
            return error_code(err);
    return 0;
}

/* The line that has had the fewest tries, or NULL if all are spent. */
static struct line *next_line(struct project *p)
{
    struct line *next = NULL;
    for (struct line *line = p->lines; line < p->lines + p->line_count; line++) {
        bool spent = line->next == line->edits.count && line->wave.count == 0;
        if (!spent && (!next || line->next < next->next))
            next = line;
    }
    return p->track.tried < TRIES_MAX ? next : NULL;
}

/* Returns 1 if one that passed was waiting. */
static int offer(struct project *p, struct attempt *attempt, struct error *err)
{
    for (struct line *line = p->lines; line < p->lines + p->line_count; line++) {
        for (struct try *try = line->wave.tries; try < line->wave.tries + line->wave.count; try++) {
            if (try->standing != TRY_PASSED)
                continue;
            *try = (struct try){ try->edit, TRY_FAILED };
            run_progress(p->briefing->run, "search: chose one of %zu candidates", p->track.tried);
            return apply(p, line, try->edit, &attempt->changes, attempt->summary, err) ?: 1;
        }
    }
    return 0;
}

static int explore(struct project *p, struct attempt *attempt, struct error *err)
{
    for (struct line *line, *last = NULL;; last = line) {
        int r = offer(p, attempt, err);
        if (r != 0)
            return r;
        if (last && branch(p, last, err) < 0)
            return error_code(err);
        if (!(line = next_line(p)))
            return 0;
        if (clock_ms() >= p->progress_at && p->track.tried) {
            run_progress(p->briefing->run, "search: %zu candidates tried", p->track.tried);
            p->progress_at = clock_ms() + PROGRESS_MS;
        }
        fill_wave(p, line);
        if (wave_run(&p->track, &line->wave, err) < 0)
            return error_code(err);
    }
}

static int project_propose(void *state, struct attempt *attempt, struct error *err)
{
    struct project *p = state;
    int r = p->line_count ? 0 : start(p, err);
    if (r >= 0)
        r = explore(p, attempt, err);
    bool late = r == -ETIME;
    if (late)
        r = run_check(p->briefing->run, err) ?: offer(p, attempt, err);
    if (r == 0)
        return error_set(err, ENODATA, "the search found no %spatch among %zu candidates%s",
                         p->briefing->attempt_count ? "other " : "", p->track.tried,
                         late ? "; to try more, run fewer tests or raise --run-timeout" : "");
    return MIN(r, 0);
}

static int project_open(const struct briefing *briefing, void **ret_state, struct error *err)
{
    cleanup(mem_done) struct project *p = calloc(1, sizeof(*p));
    if (!p || !(p->seen = json_object()))
        return error_memory(err);
    p->briefing = briefing;
    p->progress_at = clock_ms() + PROGRESS_MS;
    *ret_state = take_ptr(&p);
    return 0;
}

static void project_close(void *state)
{
    struct project *p = state;
    for (size_t i = 0; i < LINES_MAX; i++)
        line_done(&p->lines[i]);
    checkpoint_done(&p->built);
    json_done(&p->seen);
    free(p);
}

const struct proposer_ops project_search = { project_open, project_propose, project_close };
