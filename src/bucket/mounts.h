/* Buckets mounted in sandboxes. A mount is a row of the catalog, which is carried out each time
 * that its sandbox starts or a new server finds it running. Safe from any thread.
 *
 *   sandbox -- FUSE --> s3fs, confined (driver.h) --> door.h, which has the keys --> the bucket
 *
 * Besides the errors of sandbox.h: -EINVAL for a bad request, and -EIO for all else. */
#pragma once
#include "bucket/bindings.h"
#include "net/net.h"

struct mounts;

/* Before engine_start(). `bindings` is borrowed for the process's life. */
must_check int mounts_start(struct engine *engine, struct net *net, const struct bindings *bindings,
                            struct mounts **ret, struct error *err);

/* `path` is absolute and folded, and `request` is the bridge's. If the same is mounted there
 * already, only its keys are replaced. Synced on return. */
must_check int mounts_add(struct mounts *mounts, struct sandbox *sandbox, const char *path,
                          json_t *request, struct error *err);

/* Unless `force` is set, fails while a mount that works is in use. */
must_check int mounts_remove(struct mounts *mounts, struct sandbox *sandbox, const char *path,
                             bool force, struct error *err);

/* An array, as the API shows it. Does not wake the sandbox. */
must_check int mounts_list(struct mounts *mounts, struct sandbox *sandbox, json_t **ret,
                           struct error *err);
