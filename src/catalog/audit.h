/* The audit log's table. */
#pragma once
#include "catalog/sandboxes.h"

/* Text is borrowed, and empty where it does not apply. */
struct audit_entry {
    int64_t serial;  /* the table's own: among the selected tenant's entries, or else among all */
    int64_t time_ms; /* when the operation ended */
    const char *tenant, *key_id, *operation, *sandbox, *runtime;
    int64_t duration_us;
    int status; /* of HTTP; 0 if none was sent */
    const char *result;
    int exit_code; /* -1 for none */
    const char *detail;
};

must_check int audit_add(struct db *db, const struct audit_entry *entry, struct error *err);

/* Only for PostgreSQL, where each statement is a journey and other nodes number entries too: many
 * in one. `entries` is an array of audit_entry_json(). Does nothing if this node's last batch had
 * the same `id`. */
must_check int audit_add_batch(struct db *db, const char *id, const json_t *entries,
                               struct error *err);
json_t *audit_entry_json(const struct audit_entry *entry);

/* For what the server does to a sandbox by itself. */
must_check int audit_add_own(struct db *db, const char *operation,
                             const struct sandbox_row *sandbox, struct error *err);

/* Text that is NULL matches anything. */
struct audit_selection {
    const char *tenant, *key_id, *operation, *sandbox, *result;
    int64_t since_ms, until_ms; /* the first is included, and the second is not */
    int64_t before_serial;
    uint32_t limit;
};

/* Called with the database locked. */
typedef int audit_visitor(const struct audit_entry *entry, void *context, struct error *err);

/* Newest first. */
must_check int audit_list(struct db *db, const struct audit_selection *selection,
                          audit_visitor *visit, void *context, struct error *err);

/* Removes entries from before `before_ms`, and all but each tenant's newest `kept`. */
must_check int audit_prune(struct db *db, int64_t before_ms, int64_t kept, struct error *err);
