/* Tenants' counts of sandboxes, and the slots that those awake take. */
#pragma once
#include "sandbox/internal.h"

/* Needs the engine's lock. NULL if memory ran out. */
struct tenant *tenant_get(struct engine *engine, const char *name);

/* For each new sandbox of the tenant's own. -EBADSLT if it has `max_sandboxes`, awake or not. */
must_check int tenant_admit(struct engine *engine, const char *tenant, struct error *err);

/* Fails with -EAGAIN if slot_take() would, for a sandbox of that tenant's. */
must_check int slot_check(struct engine *engine, const char *tenant, struct error *err);

/* Makes a sandbox count as awake, at the cost of a pooled one if there is no other room. */
must_check int slot_take(struct sandbox *sandbox, struct error *err);
/* Even past the limits. It has the slot, and is to return it, whatever the result. */
must_check int slot_force(struct sandbox *sandbox, struct error *err);
void slot_return(struct sandbox *sandbox);

/* Moves a pooled sandbox to its tenant's count, if that has room. Needs the engine's lock. */
bool slot_assign(struct sandbox *sandbox);

/* After that, once its row is stored: the same for the count that all nodes share. */
must_check int slot_share(struct sandbox *sandbox, struct error *err);

/* How many the tenant has awake, on all nodes. */
must_check int slots_count(struct engine *engine, const char *tenant, struct error *err);

/* Gives back the slots that the catalog could not be told of at the time. */
must_check int slots_reconcile(struct engine *engine, struct error *err);
