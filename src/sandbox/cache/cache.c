/* A layer travels as a root of the same id, which is in the store only on its way in or out. */
#include "sandbox/cache/internal.h"

#include "base/text.h"
#include "catalog/copies.h"
#include "cluster/cluster.h"
#include "sandbox/cache/ledger.h"
#include "sandbox/checkpoint/internal.h"
#include "sandbox/depot/depot.h"
#include "sandbox/image.h"
#include "sandbox/jail_link_internal.h"
#include "sandbox/usage/disk.h"

#define COPY_OVERHEAD (4 * KIB) /* so that empty ones are bounded too */
#define SPARES_MAX (JAIL_IDS_MAX * sizeof(struct spare_copy))

static int forget_root(struct engine *engine, const char *id, struct error *err)
{
    int r = jail_ask(engine, JAIL_FORGET, id, err);
    engine->has_garbage = true;
    return r;
}

static int fetch_root(struct engine *engine, const char *id, struct error *err)
{
    int r = disk_check_reserve(engine, err) ?: depot_get(engine, id, err);
    return checkpoint_expected(MIN(r, 0), err);
}

/* The first request clears away what an earlier try has left. */
static int fetch_layer(struct engine *engine, const char *id, struct error *err)
{
    struct jail_request extract = jail_request_for(JAIL_EXTRACT, id);
    text_copy(extract.target, sizeof(extract.target), id);
    if (jail_ask(engine, JAIL_DROP, id, err) < 0 || fetch_root(engine, id, err) < 0 ||
        jail_call(engine, &extract, -1, err) < 0 || jail_ask(engine, JAIL_COMMIT, id, err) < 0)
        return error_code(err);
    return forget_root(engine, id, err);
}

static int fill(struct engine *engine, const char *id, enum jail_holding what, struct error *err)
{
    int missing = ledger_open(engine, err) ?: ledger_want(id, what, err);
    if (missing <= 0)
        return missing;
    bool is_layer = what == HOLDING_LAYER;
    int r = is_layer ? fetch_layer(engine, id, err) : fetch_root(engine, id, err);
    if (r < 0)
        r = error_wrap(err, "fetch %s %s", is_layer ? "layer" : "checkpoint", id);
    ledger_return(id, r < 0 ? HOLDING_SCRAPS : what, r < 0 ? err : NULL);
    return r;
}

/* The lowest last, so that of an image it is the last to be dropped. */
int cache_fill_layers(struct engine *engine, const char *ids, size_t count, struct error *err)
{
    for (size_t i = 0; cluster_is_shared() && i < count; i++)
        if (fill(engine, ids + i * ID_SIZE, HOLDING_LAYER, err) < 0)
            return error_code(err);
    return 0;
}

int cache_fill(struct engine *engine, const char *layer, const char *base, struct error *err)
{
    if (!cluster_is_shared())
        return 0;
    struct jail_request unsent = { 0 };
    if (*layer && image_add_layers(engine, "", layer, &unsent, err) < 0)
        return error_code(err);
    return *base ? fill(engine, base, HOLDING_ROOT, err) : 0;
}

int cache_holders(struct engine *engine, const char *tenant, const char *image,
                  const char *checkpoint, struct buf *nodes, struct error *err)
{
    char name[IMAGE_NAME_SIZE] = "";
    struct error bad_name; /* which is for whoever makes the sandbox to report */
    if (image && (image_name_parse(image, true, name, &bad_name) < 0))
        *name = '\0';
    if (!cluster_is_shared() || (!*name && !checkpoint))
        return 0;
    return MIN(copies_holders(engine->db, tenant, name, checkpoint, nodes, err), 0);
}

int cache_note(struct engine *engine, const char *id, enum jail_holding what, struct error *err)
{
    int missing = cluster_is_shared() ? ledger_open(engine, err) ?: ledger_want(id, what, err) : 0;
    if (missing > 0)
        ledger_return(id, what, NULL);
    return MIN(missing, 0);
}

int cache_put(const struct checkpoint *draft, const char *like, struct error *err)
{
    if (cluster_is_shared() &&
        depot_put(draft->engine, draft->row.tenant, draft->row.id, like, err) < 0)
        return error_wrap(err, "put the checkpoint in the bucket");
    return 0;
}

int cache_put_layer(const struct layer *draft, struct error *err)
{
    if (!cluster_is_shared())
        return 0;
    struct engine *engine = draft->engine;
    const char *id = draft->row.id;
    struct jail_request store = jail_request_for(JAIL_STORE_LAYER, id);
    store.flags = JAIL_VOLATILE;
    text_copy(store.target, sizeof(store.target), id);
    if (image_add_layers(engine, draft->row.on_host ? IMAGE_HOST : "", draft->parent, &store, err) <
            0 ||
        jail_call(engine, &store, -1, err) < 0 ||
        depot_put(engine, draft->row.tenant, id, "", err) < 0 || forget_root(engine, id, err) < 0)
        return error_wrap(err, "put the layer in the bucket");
    return cache_note(engine, id, HOLDING_LAYER, err);
}

/* Returns whether it did, which it does not if the copy has been used after `since`. */
static int drop(struct engine *engine, const char *id, uint64_t since, struct error *err)
{
    unsigned has = ledger_take(id, since);
    if (!has)
        return 0;
    int r = has & (HOLDING_LAYER | HOLDING_SCRAPS) ? jail_ask(engine, JAIL_DROP, id, err) : 0;
    if (r == 0 && has & (HOLDING_ROOT | HOLDING_SCRAPS))
        r = forget_root(engine, id, err);
    ledger_return(id, r < 0 ? HOLDING_SCRAPS : 0, NULL);
    return r < 0 ? r : 1;
}

int cache_discard(struct engine *engine, const char *id, struct error *err)
{
    int r = ledger_open(engine, err) ?: drop(engine, id, UINT64_MAX, err);
    return MIN(r, 0);
}

int cache_give_up(struct engine *engine, enum jail_op op, const char *id, struct error *err)
{
    if (!cluster_is_shared())
        return op == JAIL_FORGET ? forget_root(engine, id, err) : jail_ask(engine, op, id, err);
    return depot_drop(engine, id, err) < 0 ? error_code(err) : cache_discard(engine, id, err);
}

int cache_publish(struct engine *engine, struct error *err)
{
    return cluster_is_shared() ? ledger_open(engine, err) ?: ledger_publish(engine->db, err) : 0;
}

struct candidate {
    const struct spare_copy *spare;
    uint64_t used;
};

static int newest_first(const void *a, const void *b)
{
    uint64_t first = ((const struct candidate *)a)->used;
    uint64_t second = ((const struct candidate *)b)->used;
    return (first < second) - (first > second);
}

/* Whoever needs a copy has a hold or a sandbox before asking the ledger for it. So either the
 * catalog knows of that here, or the ledger has seen a use since `began`, or will fetch it anew. */
int cache_review(struct engine *engine, uint64_t *bytes, struct error *err)
{
    if (!cluster_is_shared())
        return 0;
    cleanup(buf_done) struct buf list = { .limit = SPARES_MAX };
    uint64_t began = ledger_now();
    if (cache_publish(engine, err) < 0 || copies_spare(engine->db, &list, err) < 0)
        return error_code(err);
    const struct spare_copy *spares = (const void *)buf_str(&list);
    size_t count = list.len / sizeof(*spares);
    cleanup(mem_done) struct candidate *order = calloc(count + 1, sizeof(*order));
    if (!order)
        return error_memory(err);
    for (size_t i = 0; i < count; i++)
        order[i] = (struct candidate){ &spares[i], ledger_used(spares[i].id) };
    qsort(order, count, sizeof(*order), newest_first);

    uint64_t room = (uint64_t)cluster_settings()->cache_mb * MIB;
    for (size_t i = 0; i < count && !engine->stopping; i++) {
        const struct spare_copy *spare = order[i].spare;
        uint64_t size = spare->gone ? 0 : spare->bytes + COPY_OVERHEAD;
        if (!spare->gone && size <= room) {
            room -= size;
            continue;
        }
        int dropped = drop(engine, spare->id, began, err);
        if (dropped < 0)
            return error_wrap(err, "drop the copy of %s", spare->id);
        *bytes += dropped ? size : 0;
    }
    return cache_publish(engine, err);
}
