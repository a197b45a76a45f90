/* One repair: baseline, then propose and judge until a patch is accepted. */
#pragma once
#include "repair/model/purse.h"
#include "repair/proposer.h"
#include "repair/task/load.h"

struct repair_options {
    const char *model; /* SEARCH_MODEL, or an id for model.h */
    size_t attempts;   /* 1 to ATTEMPTS_MAX */
    bool check_only;

    /* For a model; each may be left zero. */
    const char *instructions; /* in place of the task's */
    size_t context_size;      /* bytes of source in a prompt */
    int64_t max_tokens;       /* for the whole run. Past it, or a budget, the run is unrepaired */
    struct budgets *budgets;  /* each call is reserved and settled there, for `payer` */
    struct budget_scope payer;

    /* Optional: proposes in place of one prompt to the model. */
    const struct proposer_ops *proposer;
    void *proposer_context;
};

/* Candidates that run side by side each add their own time. */
struct phases {
    int64_t setup_ms, baseline_ms, propose_ms, judge_ms, cut_ms;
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
    struct attempt *attempts; /* every candidate that got a verdict, in that order */
    size_t attempt_count;
    struct spending tokens;
    struct phases phases;
    int64_t elapsed_ms;
};

/* -EINVAL for an unknown model id or a missing credential. Starts nothing. */
must_check int repair_check_options(const struct repair_options *options, struct error *err);

/* Every way that it can end is a status. The events are those of docs/repair.md. During `baseline`
 * and `judged`, which come on the caller's thread, `baseline` and `attempts` may be read: the one
 * just judged is the last. */
void repair_run(struct repair *repair);
void repair_done(struct repair *repair);
