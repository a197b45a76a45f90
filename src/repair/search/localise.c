/* Fault localisation by the Ochiai coefficient. */
#include "repair/search/instrument.h"
#include "repair/search/trial.h"

#include <math.h>

#define PENALTY_RANGE 12 /* between the most and the least suspect of statements */
#define BULKY_TOKENS 64

struct coverage {
    const struct trials *trials;
    struct source sources[SEARCH_FILES_MAX];
    uint64_t *executed[SEARCH_FILES_MAX]; /* for each statement, the checks that reached it */
    uint64_t passing, traced;
};

static void coverage_done(struct coverage *coverage)
{
    for (size_t i = 0; i < SEARCH_FILES_MAX; i++) {
        source_done(&coverage->sources[i]);
        free(coverage->executed[i]);
    }
}

void penalties_done(struct penalties *penalties)
{
    for (size_t i = 0; i < SEARCH_FILES_MAX; i++)
        mem_done(&penalties->of_file[i]);
}

static void record(void *context, size_t program, size_t check, const struct outcome *outcome,
                   struct span probes)
{
    struct coverage *coverage = context;
    (void)program;
    if (check_passes(coverage->trials->sample[check], outcome, coverage->trials->task->tolerance))
        coverage->passing |= bit(check);

    size_t probe = 0;
    for (size_t i = 0; probes.len > 1 && i < probes.len; i++) {
        if (probes.text[i] >= '0' && probes.text[i] <= '9') {
            probe = probe * 10 + (size_t)(probes.text[i] - '0');
            continue;
        }
        size_t file = probe % PROBE_FILES, statement = probe / PROBE_FILES;
        if (statement < (size_t)coverage->sources[file].statement_count)
            coverage->executed[file][statement] |= bit(check);
        coverage->traced |= bit(check);
        probe = 0;
    }
}

/* One entry of a long table is less likely to be the fault than one line of logic. */
static int bulk_penalty(const struct statement *s)
{
    int tokens = s->last - s->first + 1;
    return s->kind == STATEMENT_PLAIN && tokens > BULKY_TOKENS
               ? (int)(3 * log2((double)tokens / BULKY_TOKENS))
               : 0;
}

static void rank(struct coverage *coverage, size_t file, int *penalties)
{
    const struct source *source = &coverage->sources[file];
    uint64_t all = coverage->trials->all, failing = all & ~coverage->passing;
    uint64_t *executed = coverage->executed[file];
    for (int i = 0; i < source->statement_count; i++) {
        int parent = source->statements[i].parent;
        if (!statement_probed(source, i))
            executed[i] = parent == NONE ? all : executed[parent];

        /* A failure that left no trace could have come from anywhere. */
        uint64_t reached = executed[i] | (failing & ~coverage->traced);
        if (!failing) {
            penalties[i] = 0;
        } else if (!(reached & failing)) {
            penalties[i] = NONE;
        } else {
            double suspicion =
                bit_count(reached & failing) / sqrt(bit_count(failing) * bit_count(reached));
            penalties[i] =
                (int)lround(PENALTY_RANGE * (1 - suspicion)) + bulk_penalty(&source->statements[i]);
        }
    }
}

/* Makes the most suspect statement free. */
static void normalise(const struct coverage *coverage, struct penalties *penalties)
{
    int least = PENALTY_RANGE;
    for (size_t file = 0; file < SEARCH_FILES_MAX; file++)
        for (int i = 0; i < coverage->sources[file].statement_count; i++)
            if (penalties->of_file[file][i] != NONE)
                least = MIN(least, penalties->of_file[file][i]);
    for (size_t file = 0; file < SEARCH_FILES_MAX; file++)
        for (int i = 0; i < coverage->sources[file].statement_count; i++)
            if (penalties->of_file[file][i] != NONE)
                penalties->of_file[file][i] -= least;
}

int trials_localise(struct trials *trials, struct candidate *candidate, struct penalties *out,
                    struct error *err)
{
    const struct task *task = trials->task;
    const struct files *program = &candidate->changes;
    cleanup(coverage_done) struct coverage coverage = { .trials = trials };
    for (size_t i = 0; i < task->patchable_count; i++) {
        const struct dialect *dialect = patchable_dialect(task, i);
        if (!dialect)
            continue;
        if (source_outline(dialect, patchable_text(task, program, i), &coverage.sources[i], err) <
            0)
            return error_code(err);
        size_t count = (size_t)coverage.sources[i].statement_count + 1;
        coverage.executed[i] = calloc(count, sizeof(uint64_t));
        out->of_file[i] = calloc(count, sizeof(int));
        if (!coverage.executed[i] || !out->of_file[i])
            return error_memory(err);
    }

    const char *cases[SAMPLE_MAX];
    size_t indices[SAMPLE_MAX];
    struct batch batch = {
        .programs = &program,
        .program_count = 1,
        .cases = cases,
        .case_count = sample_cases(trials, trials->all, cases, indices),
        .effort = trials->effort + 1, /* there are more probes to count */
        .trace = true,
        .report = record,
        .context = &coverage,
    };
    if (tester_run(&trials->testers[0], &batch, err) < 0)
        return error_code(err);

    coverage.passing = candidate->passing |= coverage.passing;
    for (size_t i = 0; i < task->patchable_count; i++)
        rank(&coverage, i, out->of_file[i]);
    normalise(&coverage, out);
    return 0;
}
