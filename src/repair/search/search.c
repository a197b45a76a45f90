/* The search for a function task: tries the frontier's candidates in waves, and offers the
 * likeliest of those that pass every public check. */
#include "base/text.h"
#include "repair/search/frontier.h"
#include "repair/search/project.h"

#define SEARCH_MS_MAX 40000
#define PROGRESS_MS 2000
#define GUESSING_MS 3000 /* for taking the cases that were stopped early to be endless */
#define WAVE_PER_TESTER 128
#define WAVE_MAX (WAVE_PER_TESTER * TESTERS_MAX)
#define WAVE_BYTES_MAX (16 * MIB)

#define FINALISTS_MAX 256
#define LINGER_CANDIDATES 1500 /* tried after a find, in case a likelier one is still to come */
#define COST_OF_LIKENESS 20    /* to a version that the hidden checks rejected */
#define COST_OF_BREAKING_MAX 12

#define SLOW_MAX 24
#define SLOW_PRIORITY 48 /* when those that were cut off get their second chance */
#define SLOW_EFFORT 4

struct search {
    const struct briefing *briefing;
    struct run run; /* the briefing's, with the search's own deadline */
    struct trials trials;
    struct frontier frontier;
    struct candidate original; /* its measurements; it has no files */
    bool started;
    int64_t progress_at, guess_until;

    struct candidate wave[WAVE_MAX];
    struct candidate finalists[FINALISTS_MAX]; /* one that was offered has no files left */
    size_t finalist_count;
    struct candidate slow[SLOW_MAX];
    size_t slow_count;
    bool slow_retried;
};

static void release(struct candidate *candidates, size_t count)
{
    for (size_t i = 0; i < count; i++)
        files_done(&candidates[i].changes);
}

static struct candidate candidate_take(struct candidate *candidate)
{
    struct candidate taken = *candidate;
    candidate->changes = (struct files){ 0 };
    return taken;
}

static int keep_for_later(struct search *s, const struct candidate *c, struct error *err)
{
    struct candidate *copy = &s->slow[s->slow_count++];
    *copy = *c;
    copy->changes = (struct files){ 0 };
    copy->cut_off = false;
    return files_copy(&c->changes, &copy->changes, err);
}

static bool was_offered(const struct candidate *finalist)
{
    return finalist->changes.count == 0;
}

static bool must_learn_to_throw(const struct search *s)
{
    for (size_t i = 0; i < s->trials.sample_count; i++)
        if (!s->trials.sample[i]->expect && !(s->original.passing & bit(i)))
            return true;
    return false;
}

/* Its cost, and what is known against it. */
static int doubt(const struct search *s, const struct candidate *c)
{
    int broken = must_learn_to_throw(s) ? 0 : bit_count(s->original.sound & ~c->sound);
    bool like_a_reject =
        s->original.passing == s->trials.all && c->behaviour == s->original.behaviour;
    for (size_t i = 0; i < s->finalist_count; i++)
        like_a_reject |= was_offered(&s->finalists[i]) && s->finalists[i].behaviour == c->behaviour;
    return c->cost + MIN(2 * broken, COST_OF_BREAKING_MAX) + (like_a_reject ? COST_OF_LIKENESS : 0);
}

static struct candidate *best_finalist(struct search *s, int *ret_doubt)
{
    struct candidate *best = NULL;
    *ret_doubt = 0;
    for (struct candidate *c = s->finalists; c < s->finalists + s->finalist_count; c++) {
        if (!was_offered(c) && (!best || doubt(s, c) < *ret_doubt)) {
            best = c;
            *ret_doubt = doubt(s, c);
        }
    }
    return best;
}

static int consider_finalist(struct search *s, struct candidate *c, struct error *err)
{
    int r = s->finalist_count < FINALISTS_MAX ? trials_examine(&s->trials, c, err) : 0;
    if (r <= 0)
        return r;
    /* Rewordings of one patch must not crowd out different patches. */
    int alike = 0;
    for (size_t i = 0; i < s->finalist_count; i++)
        alike += s->finalists[i].behaviour == c->behaviour && s->finalists[i].cost <= c->cost;
    if (alike < 4)
        s->finalists[s->finalist_count++] = candidate_take(c);
    return 0;
}

static int try_candidates(struct search *s, struct candidate *candidates, size_t count,
                          int extra_effort, struct error *err)
{
    int r = trials_run(&s->trials, candidates, count, extra_effort, err);
    for (struct candidate *c = candidates; r >= 0 && c < candidates + count; c++) {
        if (c->cut_off && !s->slow_retried && s->slow_count < SLOW_MAX)
            r = keep_for_later(s, c, err);
        if (r >= 0)
            r = c->passing == s->trials.all ? consider_finalist(s, c, err)
                                            : frontier_offer(&s->frontier, c, err);
    }
    release(candidates, count);
    return r;
}

/* The right program may need far more steps than the faulty one did. */
static int retry_slow(struct search *s, struct error *err)
{
    s->slow_retried = true;
    return try_candidates(s, s->slow, s->slow_count, SLOW_EFFORT, err);
}

static int run_wave(struct search *s, struct error *err)
{
    if (!s->slow_retried && frontier_priority(&s->frontier) >= SLOW_PRIORITY)
        return retry_slow(s, err);

    /* Small at first, when a repair is likeliest; and few if each is large or slow. */
    size_t size = MIN(16 + s->frontier.handed_out / 4, (size_t)WAVE_PER_TESTER);
    size = MAX(size >> (s->trials.effort - 1), (size_t)2) * s->trials.tester_count;
    size_t count = 0, bytes = 0;
    while (count < size && bytes < WAVE_BYTES_MAX &&
           frontier_priority(&s->frontier) < PRIORITY_END) {
        int taken = frontier_take(&s->frontier, s->wave + count, size - count, err);
        if (taken < 0)
            return taken;
        for (; taken > 0; taken--)
            bytes += s->wave[count++].changes.items[0].len;
    }
    return try_candidates(s, s->wave, count, 0, err);
}

static int start(struct search *s, struct error *err)
{
    const struct task *task = s->briefing->task;
    bool editable = false;
    for (size_t i = 0; i < task->patchable_count; i++)
        editable |= patchable_dialect(task, i) != NULL;
    if (!editable)
        return error_set(err, ENODATA,
                         "the search edits only files in the function's language, of up to %zu KiB",
                         SOURCE_MAX / 2 / KIB);

    /* The last quarter of the run is left for evaluating what was found. */
    int64_t now = clock_ms();
    s->run = *s->briefing->run;
    s->run.deadline = now + MIN((s->run.deadline - now) / 4 * 3, SEARCH_MS_MAX);
    s->progress_at = now + PROGRESS_MS;
    s->guess_until = now + GUESSING_MS;
    s->frontier.trials = &s->trials;
    s->started = true;
    if (trials_open(&s->trials, s->briefing, &s->run, &s->original, err) < 0)
        return error_code(err);
    return frontier_offer(&s->frontier, &s->original, err);
}

static void report_progress(struct search *s)
{
    if (clock_ms() < s->progress_at)
        return;
    s->progress_at = clock_ms() + PROGRESS_MS;
    run_progress(s->briefing->run, "search: %zu candidates tried", s->frontier.handed_out);
}

/* A case that was stopped early may be right but slow, and the search must then allow for it. That
 * is unlikely if another had its full time and did not end. */
static bool may_be_misled(const struct search *s)
{
    const struct evaluation *baseline = s->briefing->baseline;
    for (size_t i = 0; i < baseline->total; i++)
        if (baseline->outcomes[i].settled && baseline->outcomes[i].kind == OUTCOME_TIMED_OUT)
            return false;
    return !s->finalist_count && evaluation_unsettled(baseline);
}

/* Until nothing untried could beat the best finalist. */
static int explore(struct search *s, struct error *err)
{
    size_t linger_until = SIZE_MAX;
    while (clock_ms() < s->run.deadline) {
        int best, priority = frontier_priority(&s->frontier);
        bool exhausted = priority == PRIORITY_END && s->slow_retried;
        if ((exhausted || clock_ms() >= s->guess_until) && may_be_misled(s))
            return error_set(err, EINPROGRESS,
                             "search: nothing yet, so slow checks get their time");
        if (exhausted)
            break;
        const struct candidate *leader = best_finalist(s, &best);
        if (leader && best - leader->cost < COST_OF_LIKENESS) {
            if (linger_until == SIZE_MAX)
                linger_until = s->frontier.handed_out + LINGER_CANDIDATES;
            if (best <= priority || s->frontier.handed_out >= linger_until)
                break;
        }
        if (run_wave(s, err) < 0)
            return error_code(err);
        report_progress(s);
    }
    return 0;
}

static int search_propose(void *state, struct attempt *attempt, struct error *err)
{
    struct search *s = state;
    int r = s->started ? 0 : start(s, err);
    if (r >= 0)
        r = explore(s, err);
    trials_pause(&s->trials);
    if (r == -ETIME)
        r = run_check(s->briefing->run, err);
    if (r < 0)
        return r;

    int ignored;
    struct candidate *best = best_finalist(s, &ignored);
    if (!best)
        return error_set(err, ENODATA, "the search found no %spatch among %zu candidates",
                         s->finalist_count ? "other " : "", s->frontier.handed_out);
    run_progress(s->briefing->run, "search: chose one of %zu candidates", s->frontier.handed_out);
    text_copy(attempt->summary, sizeof(attempt->summary), best->summary);
    attempt->changes = candidate_take(best).changes;
    return 0;
}

static int search_open(const struct briefing *briefing, void **ret_state, struct error *err)
{
    if (briefing->task->patchable_count > SEARCH_FILES_MAX)
        return error_set(err, EINVAL, SEARCH_MODEL " takes %d patchable files", SEARCH_FILES_MAX);
    struct search *s = calloc(1, sizeof(*s));
    if (!s)
        return error_memory(err);
    s->briefing = briefing;
    *ret_state = s;
    return 0;
}

static void search_close(void *state)
{
    struct search *s = state;
    release(s->wave, WAVE_MAX);
    release(s->finalists, s->finalist_count);
    release(s->slow, s->slow_count);
    frontier_done(&s->frontier);
    trials_done(&s->trials);
    free(s);
}

const struct proposer_ops *search_for(const struct task *task)
{
    static const struct proposer_ops function_search = { search_open, search_propose,
                                                         search_close };
    return task->oracle == ORACLE_FUNCTION ? &function_search : &project_search;
}
