/* A proposer suggests patches. It is trusted with nothing: the loop evaluates each one afresh. */
#pragma once
#include "repair/evaluate.h"

enum verdict {
    VERDICT_INVALID, /* no usable patch; see `reason` */
    VERDICT_FAILED_PUBLIC,
    VERDICT_FAILED_HIDDEN,
    VERDICT_ACCEPTED,
};

/* All that is ever known of the hidden checks. */
struct score {
    size_t passed, total;
};

struct attempt {
    struct files changes;           /* whole new contents of patchable files */
    char summary[256];              /* optional: what the proposer says that it did */
    char reason[ERROR_MESSAGE_MAX]; /* why it was rejected */
    enum verdict verdict;
    struct evaluation public; /* empty if invalid */
    struct score hidden;      /* zero unless it passed every public check */

    size_t round, lane; /* from 0: candidates of one round are proposed at once */
    struct files uncut; /* `changes` as proposed, if the winner was cut down */
    size_t hunks, hunks_kept;
};

void attempt_done(struct attempt *attempt);

struct purse;

/* Valid, at one address, from open() to close(). */
struct briefing {
    const struct run *run;
    const struct task *task;
    const char *model;                 /* the id that chose this proposer */
    const struct evaluation *baseline; /* public; it may pass whole, if only hidden checks fail */
    struct score baseline_hidden;
    const struct attempt *attempts; /* the rejected ones so far */
    size_t attempt_count;

    /* For a model. */
    const char *instructions;
    size_t lanes, context_size;
    struct purse *purse;
    void *context; /* of a proposer that was handed in */
};

struct proposer_ops {
    must_check int (*open)(const struct briefing *briefing, void **ret_state, struct error *err);

    /* Fills `changes`, and `summary` if it likes, of an empty attempt that the caller releases
     * whatever the result. A model's is called from each lane's thread at once. Errors:
     *   -EBADMSG  this attempt is spent without a patch; the message is its reason
     *   -ENODATA  there is nothing more to try; the run ends unrepaired, with the message
     *   -EINPROGRESS  before any attempt: it wants to start again, from a settled baseline
     *   -ETIME    from run_check(); the run ends unrepaired
     * Any other ends the run as an error. Leave time for the winner to be evaluated. */
    must_check int (*propose)(void *state, struct attempt *attempt, struct error *err);

    void (*close)(void *state);
};

#define SEARCH_MODEL "builtin/search"

const struct proposer_ops *search_for(const struct task *task); /* search/ */

extern const struct proposer_ops model_proposer;

/* For others that ask a model. Both append text: the contract and the checks that fail; and why an
 * attempt was rejected, as far as that may be told. */
void briefing_write_task(struct buf *out, const struct briefing *briefing);
void briefing_write_rejection(struct buf *out, const struct briefing *briefing, size_t index);
