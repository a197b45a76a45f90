/* The archives that builds copy from, kept as they came in uploads.1/TENANT/HASH, where 1 is the
 * layout's version. They are a cache. The hash is the client's word, so no tenant sees another's.
 */
#pragma once
#include "archive/tar.h"
#include "sandbox/engine.h"

#define UPLOADS_KEPT 1000 /* for each tenant */

/* Returns a descriptor, and counts as a use. -ENOENT for none; -EINVAL for what is no hash. */
must_check int upload_open(const char *tenant, const char *hash, struct error *err);

/* Whole or not at all. Those used longest ago go until the tenant's others fit in `room` bytes. */
must_check int upload_store(struct engine *engine, const char *tenant, const char *hash,
                            uint64_t room, tar_source *source, void *context, struct error *err);
