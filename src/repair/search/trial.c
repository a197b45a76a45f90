#include "repair/search/trial.h"

#include "repair/value.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#define SCREEN_CHECKS 4
#define CHUNK_MAX 32
#define SPARE_TESTER_WAIT_MS 1000
#define PATIENT_EFFORT 3 /* on top of the usual, where a wrong cut would lose a repair */

/* One call of trials_run(), shared by its threads. */
struct wave {
    struct trials *trials;
    struct candidate *candidates;
    size_t count, chunk;
    int effort;
    atomic_size_t next;
};

struct hand {
    struct wave *wave;
    struct tester *tester;
    pthread_t thread;
    bool no_room;
    struct error err;
};

struct scoring {
    const struct trials *trials;
    struct candidate *const *candidates;
    size_t indices[SAMPLE_MAX];
};

static uint64_t outcome_hash(const struct outcome *outcome, uint64_t seed)
{
    cleanup(buf_done) struct buf text = { .limit = VALUE_TEXT_MAX };
    if (outcome->kind == OUTCOME_RETURNED)
        value_write(&text, outcome->value);
    return span_hash((struct span){ text.data, text.len }, seed + outcome->kind);
}

size_t sample_cases(const struct trials *trials, uint64_t set, const char *ret_args[SAMPLE_MAX],
                    size_t ret_indices[SAMPLE_MAX])
{
    size_t count = 0;
    for (size_t i = 0; i < trials->sample_count; i++) {
        if (set & bit(i)) {
            ret_args[count] = trials->sample[i]->args;
            ret_indices[count++] = i;
        }
    }
    return count;
}

static void score(void *context, size_t program, size_t index, const struct outcome *outcome,
                  struct span probes)
{
    const struct scoring *scoring = context;
    struct candidate *candidate = scoring->candidates[program];
    size_t check = scoring->indices[index];
    (void)probes;
    if (check_passes(scoring->trials->sample[check], outcome, scoring->trials->task->tolerance))
        candidate->passing |= bit(check);
    else
        candidate->answers = outcome_hash(outcome, candidate->answers + check);
    candidate->returned |= outcome->kind == OUTCOME_RETURNED;
    candidate->cut_off |= outcome->kind == OUTCOME_TIMED_OUT;
}

static int run_checks(struct hand *hand, struct candidate *const *candidates, size_t count,
                      uint64_t set)
{
    const struct files *programs[CHUNK_MAX];
    const char *cases[SAMPLE_MAX];
    struct scoring scoring = { hand->wave->trials, candidates };
    for (size_t i = 0; i < count; i++)
        programs[i] = &candidates[i]->changes;
    struct batch batch = {
        .programs = programs,
        .program_count = count,
        .cases = cases,
        .case_count = sample_cases(scoring.trials, set, cases, scoring.indices),
        .effort = hand->wave->effort,
        .report = score,
        .context = &scoring,
    };
    return batch.case_count ? tester_run(hand->tester, &batch, &hand->err) : 0;
}

static int run_siblings(struct hand *hand, struct candidate *first, size_t count)
{
    uint64_t all = hand->wave->trials->all, screen = (all & ~first->inherited) ?: all;
    while (bit_count(screen) > SCREEN_CHECKS)
        screen &= ~bit(63 - (size_t)__builtin_clzll(screen));

    struct candidate *chosen[CHUNK_MAX];
    for (size_t i = 0; i < count; i++)
        chosen[i] = &first[i];
    if (run_checks(hand, chosen, count, screen) < 0)
        return error_code(&hand->err);

    size_t promising = 0;
    for (size_t i = 0; i < count; i++)
        if ((first[i].promising = first[i].passing != 0))
            chosen[promising++] = &first[i];
    return run_checks(hand, chosen, promising, all & ~screen);
}

static int run_chunks(struct hand *hand)
{
    struct wave *wave = hand->wave;
    for (size_t at; (at = atomic_fetch_add(&wave->next, wave->chunk)) < wave->count;) {
        struct candidate *first = &wave->candidates[at];
        struct candidate *end = &wave->candidates[MIN(at + wave->chunk, wave->count)];
        for (struct candidate *next = first; first < end; first = next) {
            while (next < end && next->inherited == first->inherited)
                next++;
            if (run_siblings(hand, first, (size_t)(next - first)) < 0)
                return error_code(&hand->err);
        }
    }
    return 0;
}

static void *work(void *context)
{
    struct hand *hand = context;
    /* A full server may be waiting for the very sandboxes that this search holds. */
    int r = tester_start(hand->tester, clock_ms() + SPARE_TESTER_WAIT_MS, &hand->err);
    hand->no_room = r == -ETIME;
    if (hand->no_room || (r >= 0 && run_chunks(hand) >= 0))
        hand->err.code = 0;
    return NULL;
}

int trials_run(struct trials *trials, struct candidate *candidates, size_t count, int extra_effort,
               struct error *err)
{
    size_t chunk = MIN(count / trials->tester_count / 2 + 1, (size_t)CHUNK_MAX);
    struct wave wave = { trials, candidates, count, chunk, trials->effort + extra_effort };
    struct hand hands[TESTERS_MAX];
    if (tester_start(&trials->testers[0], NEVER, err) < 0)
        return error_code(err);

    size_t started = 1;
    hands[0] = (struct hand){ &wave, &trials->testers[0] };
    for (; started < trials->tester_count; started++) {
        hands[started] = (struct hand){ &wave, &trials->testers[started] };
        if (pthread_create(&hands[started].thread, NULL, work, &hands[started]) != 0)
            break;
    }
    work(&hands[0]);

    int r = 0;
    for (size_t i = 0; i < started; i++) {
        if (i > 0)
            pthread_join(hands[i].thread, NULL);
        if (i > 0 && hands[i].no_room)
            trials->tester_count = MIN(trials->tester_count, i);
        if (hands[i].err.code) {
            *err = hands[i].err;
            r = error_code(err);
        }
    }
    return r;
}

struct examination {
    const struct task *task;
    size_t passed;
};

static void count_passes(void *context, size_t program, size_t index, const struct outcome *outcome,
                         struct span probes)
{
    struct examination *exam = context;
    (void)program, (void)probes;
    exam->passed += check_passes(&exam->task->public.items[index], outcome, exam->task->tolerance);
}

static void observe(void *context, size_t program, size_t index, const struct outcome *outcome,
                    struct span probes)
{
    struct candidate *candidate = context;
    (void)program, (void)probes;
    candidate->behaviour = outcome_hash(outcome, candidate->behaviour);
    if (outcome->kind == OUTCOME_RETURNED && index < SAMPLE_MAX)
        candidate->sound |= bit(index);
}

static int run_variations(struct trials *trials, struct candidate *candidate, struct error *err)
{
    const struct files *program = &candidate->changes;
    struct batch batch = {
        .programs = &program,
        .program_count = 1,
        .cases = (const char *const *)trials->variations.args,
        .case_count = MIN(trials->variations.count, (size_t)VARIATIONS_MAX >> (trials->effort - 1)),
        .effort = trials->effort,
        .thorough = true,
        .report = observe,
        .context = candidate,
    };
    return tester_run(&trials->testers[0], &batch, err);
}

int trials_examine(struct trials *trials, struct candidate *candidate, struct error *err)
{
    const struct checks *checks = &trials->task->public;
    if (run_variations(trials, candidate, err) < 0)
        return error_code(err);
    if (checks->count == trials->sample_count)
        return 1;

    cleanup(mem_done) const char **cases = calloc(checks->count, sizeof(*cases));
    if (!cases)
        return error_memory(err);
    for (size_t i = 0; i < checks->count; i++)
        cases[i] = checks->items[i].args;
    const struct files *program = &candidate->changes;
    struct examination exam = { trials->task };
    struct batch batch = {
        .programs = &program,
        .program_count = 1,
        .cases = cases,
        .case_count = checks->count,
        .effort = trials->effort + PATIENT_EFFORT,
        .report = count_passes,
        .context = &exam,
    };
    if (tester_run(&trials->testers[0], &batch, err) < 0)
        return error_code(err);
    return exam.passed == checks->count;
}

static bool finished(const struct outcome *outcome)
{
    return outcome->kind == OUTCOME_RETURNED || outcome->kind == OUTCOME_THREW;
}

enum standing {
    STANDING_WRONG,
    STANDING_UNFINISHED, /* after the wrong ones, since a hang ends a candidate's trial */
    STANDING_RIGHT,
};

static enum standing standing(const struct briefing *briefing, size_t check)
{
    const struct outcome *outcome = &briefing->baseline->outcomes[check];
    if (check_passes(&briefing->task->public.items[check], outcome, briefing->task->tolerance))
        return STANDING_RIGHT;
    return finished(outcome) ? STANDING_WRONG : STANDING_UNFINISHED;
}

/* Adds checks of one standing, evenly spread, and returns their set. */
static uint64_t take_sample(struct trials *trials, const struct briefing *briefing,
                            enum standing wanted, size_t room)
{
    const struct checks *checks = &briefing->task->public;
    size_t total = 0, seen = 0, taken = 0;
    uint64_t set = 0;
    for (size_t i = 0; i < checks->count; i++)
        total += standing(briefing, i) == wanted;
    for (size_t i = 0; i < checks->count && taken < room; i++) {
        if (standing(briefing, i) != wanted || seen++ * room < taken * total)
            continue;
        taken++;
        set |= bit(trials->sample_count);
        trials->sample[trials->sample_count++] = &checks->items[i];
    }
    trials->all |= set;
    return set;
}

/* The least effort at which the program finishes all that it finished unhurried, and one more. */
static int calibrate(struct trials *trials, uint64_t set, struct error *err)
{
    int64_t longest = 0;
    for (bool cut_off = true; cut_off && trials->effort < EFFORT_MAX; trials->effort++) {
        struct candidate original = { 0 }, *programs[] = { &original };
        struct wave wave = { .trials = trials, .effort = trials->effort };
        struct hand hand = { &wave, &trials->testers[0] };
        int64_t start = clock_ms();
        if (run_checks(&hand, programs, 1, set) < 0) {
            *err = hand.err;
            return error_code(err);
        }
        cut_off = original.cut_off;
        longest = MAX(longest, clock_ms() - start);
    }
    for (size_t i = 0; i < TESTERS_MAX; i++)
        trials->testers[i].load_ms = 2 * longest;
    return 0;
}

size_t testers_wanted(void)
{
    cpu_set_t cpus;
    int cores = sched_getaffinity(0, sizeof(cpus), &cpus) < 0 ? 1 : CPU_COUNT(&cpus);
    return (size_t)MIN(cores, TESTERS_MAX);
}

int trials_open(struct trials *trials, const struct briefing *briefing, const struct run *run,
                struct candidate *original, struct error *err)
{
    trials->task = briefing->task;
    trials->tester_count = testers_wanted();
    for (size_t i = 0; i < TESTERS_MAX; i++)
        trials->testers[i] = (struct tester){ run, briefing->task, .load_ms = run->evaluation_ms };

    uint64_t wrong = take_sample(trials, briefing, STANDING_WRONG, SAMPLE_MAX / 2);
    take_sample(trials, briefing, STANDING_UNFINISHED, SAMPLE_MAX / 8);
    original->passing =
        take_sample(trials, briefing, STANDING_RIGHT, SAMPLE_MAX - trials->sample_count);
    if (calibrate(trials, wrong | original->passing, err) < 0 ||
        variations_make(&trials->task->public, &trials->variations, err) < 0)
        return error_code(err);
    return run_variations(trials, original, err);
}

void trials_pause(struct trials *trials)
{
    for (size_t i = 0; i < TESTERS_MAX; i++)
        tester_stop(&trials->testers[i]);
}

void trials_done(struct trials *trials)
{
    trials_pause(trials);
    variations_done(&trials->variations);
}
