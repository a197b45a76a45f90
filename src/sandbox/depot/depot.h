/* The bucket, as a home for the roots of the jail's store (store/objects.h): checkpoints, and
 * layers that have been stored as trees. Objects travel in packs, and a root needs packs, never
 * another root. Only for a shared cluster. -ECOMM if the bucket or the database is out of reach. */
#pragma once
#include "sandbox/engine.h"

/* Checks the settings and the AWS_ variables, and takes those out of the environment. Before any
 * thread, and before root is given up. */
must_check int depot_open(const char *url, struct error *err);

/* Once, with the lease and before any put. Fails if the bucket refuses, or is not the one that the
 * other nodes use. One that is out of reach is only logged. */
must_check int depot_start(struct engine *engine, struct error *err);

/* Uploads what the root `id` needs beyond what `like`, a root of the same tenant's that may be
 * empty or gone, has there. On return any node can fetch it. Does nothing the second time. */
must_check int depot_put(struct engine *engine, const char *tenant, const char *id,
                         const char *like, struct error *err);

/* Adds the root to the jail's store unless it is there. -ENOENT if the depot has none such, and
 * -EUCLEAN if it is damaged. */
must_check int depot_get(struct engine *engine, const char *id, struct error *err);

/* Gives the root up, if there is one. Only the catalog is touched. */
must_check int depot_drop(struct engine *engine, const char *id, struct error *err);

/* Deletes the packs that no root needs. Any number of nodes may, at once. `ret_bytes` may be NULL.
 */
must_check int depot_collect(struct engine *engine, uint64_t *ret_bytes, struct error *err);

/* Reads everything back from the bucket, and calls `damaged` for each root that is not whole. */
typedef int depot_finding(const char *id, const char *message, void *context, struct error *err);
must_check int depot_verify(struct engine *engine, depot_finding *damaged, void *context,
                            struct error *err);
