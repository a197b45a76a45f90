/* The order in which candidates are tried: best first, over the edits of the original program and
 * of every version of it that seems worth editing further. */
#pragma once
#include "repair/search/edits.h"
#include "repair/search/trial.h"

#define CANDIDATES_MAX 80000
#define PARENTS_MAX 512
#define EDITS_IN_PATCH_MAX 4
#define PRIORITY_END (2 * EDIT_COST_MAX)

struct parent;

/* Set `trials`, and zero the rest. */
struct frontier {
    struct trials *trials;
    struct parent *parents[PARENTS_MAX];
    size_t parent_count;
    uint64_t *seen; /* hashes of the programs handed out */
    size_t handed_out;
};

/* Takes a tried candidate's files, if it deserves further edits. The first is the original. */
must_check int frontier_offer(struct frontier *frontier, struct candidate *candidate,
                              struct error *err);

/* No candidate to come is more urgent than this. PRIORITY_END when none is left. */
int frontier_priority(const struct frontier *frontier);

/* Fills some of `out` with untried candidates of one parent, whose files the caller releases.
 * Returns how many, which can be 0 before the end. */
must_check int frontier_take(struct frontier *frontier, struct candidate *out, size_t room,
                             struct error *err);

void frontier_done(struct frontier *frontier);
