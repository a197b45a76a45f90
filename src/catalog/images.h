/* Layers, each of which lies on its parent, and images, which are names for layers.
 *
 * A layer has a row before it has files and until they are gone. It lives while it is held, or an
 * image, a sandbox, a checkpoint or another layer refers to it, or it is being kept for a while. */
#pragma once
#include "catalog/sandboxes.h"

struct layer_row {
    char id[ID_SIZE];
    char tenant[TENANT_SIZE];
    bool on_host;   /* the host image lies at the bottom */
    uint32_t depth; /* this and `bytes` count its ancestors too */
    uint64_t bytes;
};

/* Adds a draft, held once. `parent` may be NULL. */
must_check int layers_add(struct db *db, const struct layer_row *row, const char *parent,
                          struct error *err);

/* `config` is a JSON object. `cache_key` may be NULL. */
must_check int layers_commit(struct db *db, const struct layer_row *row, const char *cache_key,
                             const char *config, struct error *err);

/* These find a committed layer and hold it, in one step. -ENOENT for none. */
must_check int layers_hold(struct db *db, const char *id, struct layer_row *ret, struct error *err);
must_check int layers_hold_named(struct db *db, const char *tenant, const char *image,
                                 struct layer_row *ret, struct error *err);
must_check int layers_hold_cached(struct db *db, const char *tenant, const char *cache_key,
                                  struct layer_row *ret, struct error *err);

must_check int layers_release(struct db *db, const char *id, int64_t keep_until_ms,
                              struct error *err);
must_check int layers_release_all(struct db *db, struct error *err);

/* The bytes in all of a tenant's committed layers, each counted once. */
must_check int layers_measure(struct db *db, const char *tenant, int64_t *ret, struct error *err);

must_check int layers_get_config(struct db *db, const char *id, json_t **ret, struct error *err);

/* Appends the ids of a committed layer and its ancestors, topmost first, ID_SIZE bytes each. */
must_check int layers_chain(struct db *db, const char *id, struct buf *ids, bool *ret_on_host,
                            struct error *err);

/* Marks the layers that nothing needs, and appends the ids of marked ones while there is room.
 * On PostgreSQL the count of holds means nothing, and the rows of copies.h stand for it. */
must_check int layers_condemn(struct db *db, int64_t now_ms, bool pins_have_rows, struct buf *ids,
                              struct error *err);
must_check int layers_forget(struct db *db, const char *id, struct error *err);

struct image_row {
    const char *name, *layer, *config;
    bool on_host;
    int64_t depth, bytes, created_ms;
};

/* Called with the database locked. */
typedef int image_visitor(const struct image_row *row, void *context, struct error *err);

/* Both return how many they visited: the one of that name; or up to `limit` whose names come after
 * `after`, in order. */
must_check int images_visit(struct db *db, const char *tenant, const char *name,
                            image_visitor *visit, void *context, struct error *err);
must_check int images_list(struct db *db, const char *tenant, const char *after, uint32_t limit,
                           image_visitor *visit, void *context, struct error *err);

/* Replaces an image of that name. -EDQUOT for a new one, if the tenant has `max`. */
must_check int images_put(struct db *db, const char *tenant, const char *name, const char *layer,
                          uint32_t max, struct error *err);

/* Returns how many it removed. */
must_check int images_delete(struct db *db, const char *tenant, const char *name,
                             struct error *err);
