/* Accounts of model tokens, and the holds that calls in flight have on them. An account that has no
 * row has had no use. */
#pragma once
#include "base/json.h"
#include "catalog/db.h"

/* Stored: never renumber. */
enum account_kind {
    ACCOUNT_SANDBOX, /* named by an id that forks share */
    ACCOUNT_RUN,
    ACCOUNT_TENANT, /* named by the period */
    ACCOUNT_KINDS,
};

struct account {
    const char *tenant;
    enum account_kind kind;
    const char *name;
};

/* No token is in two of these. */
struct token_use {
    int64_t input, output, cache_read, cache_write;
    int64_t unmetered; /* charged for want of the provider's count */
};

static inline int64_t token_use_total(const struct token_use *use)
{
    return use->input + use->output + use->cache_read + use->cache_write + use->unmetered;
}

struct account_row {
    int64_t granted; /* a run's whole limit; the others' top-ups */
    int64_t held, calls;
    struct token_use use;
};

/* Returns whether it has a row. */
must_check int accounts_get(struct db *db, struct account account, struct account_row *ret,
                            struct error *err);
must_check int accounts_set_granted(struct db *db, struct account account, int64_t granted,
                                    struct error *err);

/* Returns whether there was one. Its holds go with it. */
must_check int accounts_remove(struct db *db, struct account account, struct error *err);

/* Appends to the array `names` up to `limit` of the tenant's runs after `after`, in order. */
must_check int accounts_list_runs(struct db *db, const char *tenant, const char *after,
                                  uint32_t limit, json_t *names, struct error *err);
must_check int accounts_count_runs(struct db *db, const char *tenant, struct error *err);

/* Removes the accounts of sandboxes that no sandbox or checkpoint stands for any more. */
must_check int accounts_sweep(struct db *db, struct error *err);

/* Use these within a transaction. A call has a hold on each of its accounts, under one id. */
must_check int holds_add(struct db *db, const char *call, struct account account, int64_t tokens,
                         struct error *err);
must_check int holds_settle(struct db *db, const char *call, const struct token_use *use,
                            struct error *err);

enum whose_holds {
    HOLDS_OF_LOST_NODES,
    HOLDS_OURS_TOO, /* for a server that is starting */
};

/* Charges those holds in full, in a transaction of its own. */
must_check int holds_forfeit(struct db *db, enum whose_holds whose, struct error *err);
