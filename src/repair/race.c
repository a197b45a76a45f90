#include "repair/race.h"

#include "base/lock.h"
#include "base/text.h"
#include "repair/cut.h"
#include "repair/judge.h"
#include "repair/report.h"

#include <stdatomic.h>

struct lane {
    struct race *race;
    pthread_t thread;
    struct attempt attempt;
    bool claimed; /* no other lane may judge these changes */
    int result;
    struct error err;
};

struct race {
    struct repair *repair;
    const struct proposer_ops *ops;
    void *state;
    struct briefing briefing;
    struct run run;      /* the repair's, for every thread to speak through */
    struct run lane_run; /* the same, but cancelled once the round is decided */
    atomic_bool decided;
    size_t round, spent; /* of `options.attempts` */

    pthread_mutex_t voice;
    pthread_mutex_t lock; /* over the rest, and the repair's attempts and phases */
    pthread_cond_t arrived;
    struct lane lanes[CANDIDATES_AT_ONCE_MAX], *arrivals[CANDIDATES_AT_ONCE_MAX];
    size_t arrival_count;
};

void attempt_done(struct attempt *attempt)
{
    files_done(&attempt->changes);
    files_done(&attempt->uncut);
    evaluation_done(&attempt->public);
}

/* ---- The repair's listener, shared between threads. */

static bool run_cancelled(void *context)
{
    const struct run *run = ((struct race *)context)->repair->run;
    return run->cancelled && run->cancelled(run->context);
}

static bool lane_cancelled(void *context)
{
    return ((struct race *)context)->decided || run_cancelled(context);
}

static void pass_progress(void *context, const char *message)
{
    struct race *race = context;
    HOLD(&race->voice);
    run_progress(race->repair->run, "%s", message);
}

static void pass_event(void *context, const char *type, json_t *data)
{
    struct race *race = context;
    HOLD(&race->voice);
    run_event(race->repair->run, type, json_incref(data));
}

static void add_time(struct race *race, int64_t *phase, int64_t since)
{
    HOLD(&race->lock);
    *phase += clock_ms() - since;
}

/* ---- A lane. */

/* Whether every file of `some` is as `others` leave it. */
static bool within(const struct task *task, const struct files *some, const struct files *others)
{
    for (const struct file *file = some->items; file < some->items + some->count; file++) {
        const struct file *other = files_find(others, file->path);
        other = other ? other : task_patchable(task, file->path);
        if (!other || !streq(file->data, other->data))
            return false;
    }
    return true;
}

static bool same_patch(const struct task *task, const struct attempt *a, const struct attempt *b)
{
    return b->changes.count && within(task, &a->changes, &b->changes) &&
           within(task, &b->changes, &a->changes);
}

static int claim(struct lane *lane)
{
    struct race *race = lane->race;
    const struct repair *r = race->repair;
    HOLD(&race->lock);
    bool seen = false;
    for (size_t i = 0; race->briefing.lanes > 1 && i < r->attempt_count; i++)
        seen |= same_patch(&r->full->task, &lane->attempt, &r->attempts[i]);
    for (const struct lane *other = race->lanes; other < race->lanes + CANDIDATES_AT_ONCE_MAX;
         other++)
        seen |= other->claimed && same_patch(&r->full->task, &lane->attempt, &other->attempt);
    lane->claimed = !seen;
    return seen ? error_set(&lane->err, EBADMSG, "it repeats another candidate's patch") : 0;
}

static int propose_and_test(struct lane *lane)
{
    struct race *race = lane->race;
    struct repair *r = race->repair;
    int64_t start = clock_ms();
    int result = race->ops->propose(race->state, &lane->attempt, &lane->err);
    add_time(race, &r->phases.propose_ms, start);
    if (result < 0 || claim(lane) < 0)
        return error_code(&lane->err);
    run_event(&race->run, "proposed", report_proposal(&r->full->task, &lane->attempt));

    start = clock_ms();
    result =
        judge_public(&race->lane_run, &r->full->task, PACE_PATIENT, &lane->attempt, &lane->err);
    add_time(race, &r->phases.judge_ms, start);
    return result;
}

static void *run_lane(void *context)
{
    struct lane *lane = context;
    struct race *race = lane->race;
    lane->result = propose_and_test(lane);
    HOLD(&race->lock);
    race->arrivals[race->arrival_count++] = lane;
    pthread_cond_signal(&race->arrived);
    return NULL;
}

/* ---- A round. */

static struct lane *await_lane(struct race *race, size_t place)
{
    HOLD(&race->lock);
    while (race->arrival_count <= place)
        pthread_cond_wait(&race->arrived, &race->lock);
    return race->arrivals[place];
}

static const struct attempt *record(struct lane *lane)
{
    struct repair *r = lane->race->repair;
    HOLD(&lane->race->lock);
    if (lane->result == -EBADMSG) {
        attempt_done(&lane->attempt);
        text_copy(lane->attempt.reason, sizeof(lane->attempt.reason), lane->err.message);
    }
    r->attempts[r->attempt_count] = lane->attempt;
    lane->attempt = (struct attempt){ 0 };
    return &r->attempts[r->attempt_count++];
}

static void announce(struct race *race, const struct attempt *attempt)
{
    char name[64];
    text_format(name, sizeof(name), "attempt %zu", attempt->round + 1);
    if (race->briefing.lanes > 1)
        text_format(name, sizeof(name), "attempt %zu, candidate %zu,", attempt->round + 1,
                    attempt->lane + 1);
    if (*attempt->summary)
        run_progress(&race->run, "%s proposed: %s", name, attempt->summary);
    if (attempt->verdict != VERDICT_ACCEPTED)
        run_progress(&race->run, "%s rejected: %s", name, attempt->reason);
    else if (attempt->uncut.count)
        run_progress(&race->run, "%s needs only %zu of its %zu hunks", name, attempt->hunks_kept,
                     attempt->hunks);
    run_event(&race->run, "judged", report_attempt(&race->repair->full->task, attempt));
}

static int finish_judging(struct lane *lane)
{
    struct race *race = lane->race;
    struct repair *r = race->repair;
    int64_t start = clock_ms();
    int result = judge_hidden(&race->run, r->full, &lane->attempt, &lane->err);
    add_time(race, &r->phases.judge_ms, start);
    if (result < 0 || lane->attempt.verdict != VERDICT_ACCEPTED)
        return result;
    race->decided = true;
    if (streq(r->options.model, SEARCH_MODEL)) /* its patches are small by construction */
        return 0;

    pthread_mutex_lock(&race->lock);
    lane->claimed = false; /* its changes are about to be replaced */
    pthread_mutex_unlock(&race->lock);
    start = clock_ms();
    cut_down(&race->run, r->full, &lane->attempt);
    add_time(race, &r->phases.cut_ms, start);
    return 0;
}

/* Returns 1 if a candidate is accepted. One lane's failure is no reason to drop the others. */
static int judge_arrivals(struct race *race, size_t count, struct error *err)
{
    size_t probes = 0, verdicts = 0, allowed = race->repair->options.attempts - race->spent;
    for (size_t place = 0; place < count && probes < allowed; place++) {
        struct lane *lane = await_lane(race, place);
        if (lane->result >= 0 && !*lane->attempt.reason) {
            probes++;
            lane->result = finish_judging(lane);
        }
        if (lane->result < 0 && lane->result != -EBADMSG) {
            *err = lane->err;
            if (count > 1 && lane->result != -ECANCELED)
                run_progress(&race->run, "candidate %zu failed: %s", lane->attempt.lane + 1,
                             err->message);
            continue;
        }
        const struct attempt *attempt = record(lane);
        verdicts++;
        announce(race, attempt);
        if (attempt->verdict == VERDICT_ACCEPTED)
            return 1;
    }
    race->spent += MAX(probes, 1);
    if (!verdicts)
        return error_code(err);
    return verdicts < count ? run_check(&race->run, err) : 0;
}

static int run_round(struct race *race, struct error *err)
{
    const struct repair_options *options = &race->repair->options;
    size_t count = race->briefing.lanes, started = 0;
    run_progress(&race->run, "attempt %zu of %zu: %s", race->round + 1,
                 race->round + options->attempts - race->spent, options->model);
    run_event(&race->run, "attempt",
              json_pack("{sisi}", "number", (int)race->round + 1, "candidates", (int)count));
    race->briefing.attempt_count = race->repair->attempt_count;
    race->arrival_count = 0;
    race->decided = false;
    for (size_t i = 0; i < count; i++)
        race->lanes[i] = (struct lane){ race, .attempt = { .round = race->round, .lane = i } };

    if (count == 1)
        run_lane(race->lanes);
    while (count > 1 && started < count &&
           !(errno = pthread_create(&race->lanes[started].thread, NULL, run_lane,
                                    &race->lanes[started])))
        started++;
    int result = count > 1 && started < count ? error_sys(err, "start a thread")
                                              : judge_arrivals(race, count, err);
    race->decided = true;
    for (size_t i = 0; i < started; i++)
        pthread_join(race->lanes[i].thread, NULL);
    for (size_t i = 0; i < count; i++)
        attempt_done(&race->lanes[i].attempt);
    return result;
}

static int run_rounds(struct race *race, struct error *err)
{
    size_t attempts = race->repair->options.attempts;
    for (; race->spent < attempts; race->round++) {
        int result = run_round(race, err);
        if (result)
            return MIN(result, 0);
    }
    return error_set(err, ENODATA, "no patch was accepted in %zu attempt%s", attempts,
                     attempts == 1 ? "" : "s");
}

int race_for_patch(struct repair *r, struct error *err)
{
    const struct repair_options *options = &r->options;
    bool search = streq(options->model, SEARCH_MODEL);
    size_t lanes = search ? 1 : MAX(1, r->full->task.candidates);
    if (!r->attempts && !(r->attempts = calloc(options->attempts * lanes, sizeof(*r->attempts))))
        return error_memory(err);
    struct purse purse = { options->max_tokens, options->budgets, options->payer,
                           PTHREAD_MUTEX_INITIALIZER };
    struct race race = {
        .repair = r,
        .ops = search ? search_for(&r->full->task) : options->proposer ?: &model_proposer,
        .briefing = {
            .run = &race.lane_run,
            .task = &r->full->task,
            .model = options->model,
            .baseline = &r->baseline,
            .baseline_hidden = r->baseline_hidden,
            .attempts = r->attempts,
            .instructions = options->instructions ? options->instructions : r->full->task.instructions,
            .lanes = lanes,
            .context_size = options->context_size,
            .purse = &purse,
            .context = options->proposer_context,
        },
        .run = *r->run,
        .voice = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .arrived = PTHREAD_COND_INITIALIZER,
    };
    race.run.context = &race;
    race.run.cancelled = run_cancelled;
    race.run.progress = pass_progress;
    race.run.event = pass_event;
    race.lane_run = race.run;
    race.lane_run.cancelled = lane_cancelled;

    if (search)
        run_progress(r->run, SEARCH_MODEL " proposes: a search over small edits, not a model");
    if (race.ops->open(&race.briefing, &race.state, err) < 0)
        return error_code(err);
    int result = run_rounds(&race, err);
    race.ops->close(race.state);
    r->tokens = purse.spent;
    return result;
}
