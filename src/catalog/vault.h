/* The secrets that a server makes or renews for itself, where all nodes of a cluster find them.
 * Each goes by the path that it has in one machine's `daemon/`. Safe from any thread. */
#pragma once
#include "catalog/db.h"

#define VAULT_AUTHORITY "authority.pem"
#define VAULT_LOGINS "logins.1"       /* a directory */
#define VAULT_UPLOAD_KEY "upload-key" /* which one machine keeps only in memory */

/* Before any of the rest. One machine has no vault, and keeps files. */
void vault_open(struct db *db);
bool vault_is_open(void);

/* Returns whether it is there, and if so appends it to `text`. `ret_edition` may be NULL. */
must_check int vault_get(const char *path, struct buf *text, int64_t *ret_edition,
                         struct error *err);

/* Does nothing if that edition is there, or a later one. */
must_check int vault_put(const char *path, int64_t edition, const char *text, struct error *err);
