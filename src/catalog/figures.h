/* Figures over time: sums, in slices of a few widths. The tenant "" stands for the whole server. */
#pragma once
#include "catalog/db.h"

struct slice {
    int64_t width_ms, start_ms;
};

/* `amounts` is indexed by figure. */
must_check int slices_add(struct db *db, struct slice slice, const char *tenant,
                          const int64_t *amounts, size_t count, struct error *err);

/* Adds to `amounts` the tenant's slices from `first` to the one that starts at `last_ms`. */
must_check int slices_sum(struct db *db, const char *tenant, struct slice first, int64_t last_ms,
                          int64_t *amounts, size_t count, struct error *err);

/* Removes those of that width that came before it. */
must_check int slices_prune(struct db *db, struct slice first, struct error *err);

/* Only for a cluster. Of the `span_ms` up to now, leaves what no node has claimed before. */
must_check int watch_claim(struct db *db, int64_t *span_ms, struct error *err);

/* Likewise: the tenant's sandboxes that are awake on any node, and their ports with an address. */
must_check int heads_count(struct db *db, const char *tenant, uint32_t *ret_awake,
                           uint32_t *ret_previews, struct error *err);

/* Appends to `names`, in order, up to `limit` tenants after `after`: `always`, and those
 * with a key, a sandbox or figures. */
must_check int tenants_list(struct db *db, const char *always, const char *after, uint32_t limit,
                            json_t *names, struct error *err);

/* Both return a count: of the sandboxes that a tenant can list, and of a sandbox's ports that have
 * an address. */
must_check int tenant_count_sandboxes(struct db *db, const char *tenant, struct error *err);
must_check int sandbox_count_previews(struct db *db, const char *id, struct error *err);
