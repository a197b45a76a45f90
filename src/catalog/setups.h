/* Repairs' set-ups that are kept for later runs: each row keeps a hidden checkpoint alive. */
#pragma once
#include "catalog/sandboxes.h"

/* For each tenant. Past either of the first two, those that were used longest ago go. */
#define SETUPS_MAX 32
#define SETUPS_BYTES_MAX ((int64_t)(8 * GIB))
#define SETUP_UNUSED_MS (INT64_C(7) * 24 * 60 * 60 * 1000)

/* Returns 1 with the checkpoint's id, and counts that as a use; or 0. */
must_check int setups_use(struct db *db, const char *tenant, const char *key,
                          char ret[static ID_SIZE], struct error *err);

/* The caller must hold the checkpoint. Replaces any of that key. */
must_check int setups_put(struct db *db, const char *tenant, const char *key,
                          const char *checkpoint, struct error *err);

must_check int setups_delete(struct db *db, const char *tenant, const char *key, struct error *err);
must_check int setups_expire(struct db *db, struct error *err);
