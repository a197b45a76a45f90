/* Which sandboxes mount which volumes. A volume's own row is that of the sandbox that keeps it. */
#pragma once
#include "catalog/sandboxes.h"

must_check int volume_mounts_add(struct db *db, const char *sandbox, const char *path,
                                 const char *volume, struct error *err);

/* Appends {"id", "name", "path"} for each of the sandbox's, in the order of paths. */
must_check int volume_mounts_of(struct db *db, const char *sandbox, json_t *list,
                                struct error *err);

/* Appends the id of a sandbox that mounts the volume, and returns 1; or returns 0. */
must_check int volume_mounts_find_user(struct db *db, const char *volume, struct buf *id,
                                       struct error *err);
