/* The sandboxes that are in memory: those awake or in use. The rest are only rows. */
#pragma once
#include "catalog/sandboxes.h"
#include "sandbox/sandbox.h"

/* A handle, or NULL if that sandbox is not in memory, or if `tenant` is given and cannot see it. */
struct sandbox *registry_find(struct engine *engine, const char *tenant, const char *id);

bool registry_is_awake(struct engine *engine, const char *id);

/* An array of the ids of the tenant's sandboxes that are awake. NULL if memory ran out. */
json_t *registry_awake_ids(struct engine *engine, const char *tenant);

/* A handle on the row's sandbox. -ENOENT if that has been deleted since the row was read. */
must_check int registry_add(struct engine *engine, const struct sandbox_row *row, bool fresh,
                            struct sandbox **ret, struct error *err);

/* Fills `ret` with handles on the sandboxes that `wanted`, called under the lock, picks. */
size_t registry_select(struct engine *engine, bool (*wanted)(const struct sandbox *, int64_t now),
                       struct sandbox **ret, size_t max);

/* Needs the engine's lock. */
void registry_visit(struct engine *engine, void (*visit)(struct sandbox *, void *context),
                    void *context);

/* Releases the warden's handle. */
void registry_unwatch(struct sandbox *sandbox);
