/* One repair: baseline, then propose and judge until a patch is accepted. */
#pragma once
#include "repair/load.h"
#include "repair/proposer.h"

struct repair_options {
    const char *model; /* SEARCH_MODEL, or an id for model.h */
    size_t attempts;   /* 1 to ATTEMPTS_MAX */
    bool check_only;
};

enum repair_status {
    REPAIR_ERROR,
    REPAIR_PASSING,
    REPAIR_FAILING,
    REPAIR_REPAIRED, /* by the last attempt */
    REPAIR_UNREPAIRED,
};

struct repair {
    const struct run *run;
    struct full_task *full; /* the baseline of a test command adds its checks */
    struct repair_options options;

    /* Filled by repair_run(); start them zeroed. */
    enum repair_status status;
    char message[ERROR_MESSAGE_MAX]; /* the status in a sentence */
    struct evaluation baseline;      /* `outcomes` is NULL if it did not finish */
    struct score baseline_hidden;
    struct attempt attempts[ATTEMPTS_MAX];
    size_t attempt_count;
    int64_t elapsed_ms;
};

/* -EINVAL for an unknown model id or a missing credential. Starts nothing. */
must_check int repair_check_options(const struct repair_options *options, struct error *err);

/* Every way that it can end is a status. */
void repair_run(struct repair *repair);
void repair_done(struct repair *repair);
