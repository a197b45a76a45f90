/* Finds out what versions of the program do, on all cores. All comparing happens here, outside the
 * sandboxes. */
#pragma once
#include "repair/proposer.h"
#include "repair/search/tester.h"
#include "repair/search/variations.h"

#define TESTERS_MAX 8
#define SAMPLE_MAX 64 /* the checks that steer the search; a set of them is a uint64_t */

/* The program with some edits. */
struct candidate {
    struct files changes;
    char summary[sizeof(((struct attempt *)0)->summary)];
    int cost, edit_count;
    uint64_t inherited; /* the checks that passed before its last edit */

    /* From trials_run() */
    uint64_t passing;
    bool promising; /* it ran the whole sample, since it passed a check that had failed */
    bool returned;  /* some call gave a value */
    bool cut_off;
    uint64_t answers; /* a hash of its outcomes */

    /* From trials_examine() */
    uint64_t behaviour; /* a hash of its outcomes on the variations */
    uint64_t sound;     /* of the first 64 variations, those for which it gave a value */
};

struct trials {
    const struct task *task;
    struct tester testers[TESTERS_MAX];
    size_t tester_count;
    const struct check *sample[SAMPLE_MAX];
    size_t sample_count;
    uint64_t all; /* the whole sample */
    int effort;
    struct variations variations;
};

/* For each statement of each patchable file, as edit_request takes them. */
struct penalties {
    int *of_file[SEARCH_FILES_MAX];
};

void penalties_done(struct penalties *penalties);

size_t testers_wanted(void); /* one for each core */

/* Chooses the sample, finds the effort that the program needs, and fills in `original`. */
must_check int trials_open(struct trials *trials, const struct briefing *briefing,
                           const struct run *run, struct candidate *original, struct error *err);

/* Gives up the sandboxes until they are next needed. */
void trials_pause(struct trials *trials);
void trials_done(struct trials *trials);

/* Runs a few of the checks that each candidate's parent failed, and the whole sample only if one
 * of those passes. Candidates of one parent should be adjacent. */
must_check int trials_run(struct trials *trials, struct candidate *candidates, size_t count,
                          int extra_effort, struct error *err);

/* Runs the variations. Returns 1 if the candidate passes every public check too, or else 0. */
must_check int trials_examine(struct trials *trials, struct candidate *candidate,
                              struct error *err);

/* Sets `passing`, and ranks statements by how much more the failing checks execute them. */
must_check int trials_localise(struct trials *trials, struct candidate *candidate,
                               struct penalties *out, struct error *err);

/* The sample's arguments and its checks, for those in `set`. Returns how many. */
size_t sample_cases(const struct trials *trials, uint64_t set, const char *ret_args[SAMPLE_MAX],
                    size_t ret_indices[SAMPLE_MAX]);

static inline uint64_t bit(size_t index)
{
    return (uint64_t)1 << index;
}

static inline int bit_count(uint64_t set)
{
    return __builtin_popcountll(set);
}
