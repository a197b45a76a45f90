/* Budgets of model tokens: a sandbox's, which its forks share; a run's, which is shared by whoever
 * names it; and a tenant's, for each period. Safe from any thread.
 *
 * A call reserves the most that it can cost, on disk, before it is sent, and settles afterwards.
 * What a crash leaves reserved is charged in full: at the next start, or by another node once this
 * one is lost. The server's own calls do the same:
 *
 *     struct budget_scope scope = { .tenant = tenant, .run = "nightly" };
 *     budget_reserve(budgets, &scope, &ask, &hold, err);
 *     ... call the model, with hold.cap ...
 *     budget_settle(budgets, &hold, &use, err);
 */
#pragma once
#include "catalog/budgets.h"
#include "gateway/budget_settings.h"
#include "sandbox/sandbox.h"

/* Members of a sandbox's access: budget_for_access()'s value, and a run's name. */
#define ACCESS_BUDGET "budget"
#define ACCESS_RUN "run"

#define RUN_NAME_SIZE (SANDBOX_NAME_MAX + 1)
#define RUNS_MAX 100000 /* for each tenant */

struct budgets;

/* `settings` is borrowed for the process's life. */
must_check int budgets_start(struct engine *engine, const struct budget_settings *settings,
                             struct budgets **ret, struct error *err);

/* Who pays. The tenant always does. */
struct budget_scope {
    const char *tenant;
    char run[RUN_NAME_SIZE]; /* or empty */
    char sandbox[ID_SIZE];   /* the account, which need not be its id; or empty */
    int64_t sandbox_tokens;  /* that account's limit, before top-ups */
};

/* Borrows the sandbox's tenant. */
struct budget_scope budget_scope_of(const struct budgets *budgets, struct sandbox *sandbox);

/* A new account, for the member ACCESS_BUDGET. NULL if memory ran out. */
json_t *budget_for_access(int64_t tokens);

/* ---- Calls. */

struct budget_ask {
    int64_t input;          /* at most */
    int64_t margin;         /* if that is not sure: held too, as far as a limit has room for it */
    int64_t cap, least_cap; /* on each answer: what is wanted, and the least that is of use */
    int64_t answers;
    void *context;
    bool (*cancelled)(void *context); /* optional; asked while it waits */
};

struct budget_hold {
    char id[ID_SIZE];
    int64_t cap;    /* for the call to be sent with */
    int64_t tokens; /* the most that it should cost */
};

/* Lowers the cap to what is left. If other calls' holds are all that would lower it further, first
 * waits for those to settle, for the setting's time.
 *   -EDQUOT     a budget is spent, or the run is gone; the message says which
 *   -EAGAIN     other calls still hold what is left
 *   -ECOMM      nothing is reserved, and the call must not be made
 *   -ECANCELED */
must_check int budget_reserve(struct budgets *budgets, const struct budget_scope *scope,
                              const struct budget_ask *ask, struct budget_hold *ret,
                              struct error *err);

/* Charges `use`, even if that is more than was held. A second time does nothing; after a failure
 * the tokens stay held. An outage is no failure: they stay held until it ends, and are settled
 * then. */
must_check int budget_settle(struct budgets *budgets, const struct budget_hold *hold,
                             const struct token_use *use, struct error *err);

/* ---- Accounts: the scope's one of that kind. -ENOENT if it has none. Changes are synced. */

struct budget_status {
    struct account_row row;
    int64_t limit, left; /* or TOKENS_UNLIMITED. What is held counts as left */
    int64_t resets_ms;   /* 0 for never */
};

must_check int budget_status(struct budgets *budgets, const struct budget_scope *scope,
                             enum account_kind kind, struct budget_status *ret, struct error *err);

/* Raises the limit; a tenant's, for this period. -EINVAL if there is none. */
must_check int budget_top_up(struct budgets *budgets, const struct budget_scope *scope,
                             enum account_kind kind, int64_t tokens, struct error *err);

/* Makes the scope's run, or sets its limit and keeps its use. `tokens` may be TOKENS_UNLIMITED.
 * -EMLINK past RUNS_MAX. */
must_check int budget_set_run(struct budgets *budgets, const struct budget_scope *scope,
                              int64_t tokens, struct error *err);
must_check int budget_remove_run(struct budgets *budgets, const struct budget_scope *scope,
                                 struct error *err);

/* Puts a run's name in `scope`. -EINVAL if it cannot be one. */
must_check int budget_name_run(struct budget_scope *scope, const char *name, struct error *err);
