/* What this node's jail has of the bucket's checkpoints and layers. It is read from the jail once,
 * and then kept in memory. A copy is fetched or dropped by one thread, which has its *turn*. */
#pragma once
#include "sandbox/engine.h"
#include "wire/jail.h"

/* Before all else. Does nothing the second time. */
must_check int ledger_open(struct engine *engine, struct error *err);

/* Counts as a use. Returns 0 if the jail has `what` of that id. Otherwise waits for whoever has
 * the turn, and fails if they do; or returns 1, and the caller has it. */
must_check int ledger_want(const char *id, enum jail_holding what, struct error *err);

/* A time, on a clock that only the ledger keeps. */
uint64_t ledger_now(void);

/* When it was last used, or 0. */
uint64_t ledger_used(const char *id);

/* Takes the turn, unless it is taken or the copy has been used after `since`. Returns what the
 * jail has, or with no turn, 0. */
unsigned ledger_take(const char *id, uint64_t since);

/* Ends a turn: the jail now has `has`, any of enum jail_holding. `failure` may be NULL. */
void ledger_return(const char *id, unsigned has, const struct error *failure);

/* Has the catalog's list of this node's copies follow. From one thread at a time. */
must_check int ledger_publish(struct db *db, struct error *err);
