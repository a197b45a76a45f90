/* Tries some edits of one version of a project, on all cores, each through evaluate(). */
#pragma once
#include "repair/search/edits.h"
#include "repair/search/trace.h"

#define WAVE_EDITS_MAX 96

/* How candidates are run. */
struct track {
    struct run run;   /* its checkpoint has what the original's run built, if that can be reused */
    struct task task; /* a shallow copy, with a shorter limit */
    int64_t limit_ms; /* for a command that builds and tests */
    int64_t idle_ms;  /* what that takes if there is nothing to build; NEVER if unknown */
    int64_t try_ms;   /* the longest that a candidate has taken which was not cut off */
    bool no_switches; /* they were tried, and do not work here */
    size_t tried;
};

enum try_standing {
    TRY_PENDING,
    TRY_FAILED,
    TRY_PASSED,
};

struct
try {
    const struct edit *edit;
    enum try_standing standing;
    size_t mended; /* checks that the version failed and it passed, if it was seen to break none */
};

struct wave {
    const struct version *version;
    struct try tries[WAVE_EDITS_MAX];
    size_t count;
};

/* Whether building is most of what a try costs, so that a wave should be large. */
bool track_switches(const struct track *track);

/* Stops early once one has passed, and leaves the rest pending. Errors are as for evaluate(). */
must_check int wave_run(struct track *track, struct wave *wave, struct error *err);

/* The version's changes, and the edit. */
must_check int version_edit(const struct task *task, const struct version *version,
                            const struct edit *edit, struct files *out, struct error *err);

/* How many checks `now` passes that `before` did not. 0 if it was seen to break one. */
size_t checks_mended(const struct task *task, const struct evaluation *before,
                     const struct evaluation *now);
