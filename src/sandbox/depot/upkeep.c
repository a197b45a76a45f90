/* Collecting and verifying. catalog/depot.h says why the first is safe. */
#include "base/log.h"
#include "base/text.h"
#include "sandbox/depot/internal.h"

int depot_drop(struct engine *engine, const char *id, struct error *err)
{
    return depot_roots_drop(engine->db, id, err) < 0 ? error_code(err) : 0;
}

static int delete_one(size_t number, void *ids, struct error *err)
{
    const char *id = (const char *)ids + number * ID_SIZE;
    index_forget(id);
    return pack_delete(id, err);
}

/* Returns how many it deleted. */
static int empty_some(struct engine *engine, uint64_t *bytes, struct error *err)
{
    cleanup(buf_done) struct buf ids = { .limit = (size_t)DEPOT_BATCH * ID_SIZE };
    int count = depot_trash_take(engine->db, &ids, err);
    if (count <= 0)
        return count;
    if (depot_ready(engine, err) == 0 && errands_run(delete_one, (size_t)count, ids.data, err) == 0)
        return depot_trash_forget(engine->db, &ids, bytes, err) < 0 ? error_code(err) : count;
    struct error second;
    if (depot_trash_return(engine->db, &ids, &second) < 0 && second.code != ECOMM)
        log_warn("%s", second.message);
    return error_code(err);
}

int depot_collect(struct engine *engine, uint64_t *ret_bytes, struct error *err)
{
    uint64_t bytes = 0;
    if (depot_trash_abandoned(engine->db, err) < 0)
        return error_code(err);
    for (bool more = true; more && !engine->stopping;) {
        int loose = depot_trash_loose(engine->db, err);
        int deleted = loose < 0 ? loose : empty_some(engine, &bytes, err);
        if (deleted < 0)
            return deleted;
        more = loose == DEPOT_BATCH || deleted == DEPOT_BATCH;
    }
    if (ret_bytes)
        *ret_bytes = bytes;
    return 0;
}

struct verdict {
    char pack[ID_SIZE];
    uint32_t count;  /* of its objects */
    char damage[96]; /* empty if it is whole */
};

struct verifier {
    struct engine *engine;
    struct depot_root root;
    pthread_mutex_t lock;
    struct table verdicts; /* so that a pack is read once, however many roots need it */
};

static void verifier_done(struct verifier *v)
{
    depot_root_done(&v->root);
    table_done(&v->verdicts);
}

static int check_object(const struct pack_entry *entry, const char *data,
                        maybe_unused void *context, struct error *err)
{
    struct hash actual = hash_of(entry->hash.bytes[0], data, entry->len);
    return hash_equal(&actual, &entry->hash)
               ? 0
               : error_set(err, EUCLEAN, "an object has been altered");
}

/* Returns how many objects it has. */
static int read_pack(const struct pack_row *pack, struct error *err)
{
    cleanup(pack_index_done) struct pack_index index = { 0 };
    if (index_download(pack, &index, err) < 0)
        return error_code(err);
    cleanup(mem_done) bool *all = malloc(index.count);
    if (!all)
        return error_memory(err);
    memset(all, true, index.count);
    int r = pack_fetch(pack->id, &index, all, check_object, NULL, err);
    return r < 0 ? r : (int)index.count;
}

static bool is_judged(struct verifier *v, const struct pack_row *pack)
{
    HOLD(&v->lock);
    return table_find(&v->verdicts, pack->id);
}

static int judge_pack(size_t number, void *context, struct error *err)
{
    struct verifier *v = context;
    const struct pack_row *pack = &v->root.needs[number].pack;
    if (is_judged(v, pack))
        return 0;
    int count = read_pack(pack, err);
    if (count < 0 && pack_blame(v->engine, pack, count, err) != -EUCLEAN)
        return error_code(err);
    if (count > 0 && pack->damaged &&
        depot_packs_set_damaged(v->engine->db, pack->id, false, err) < 0)
        return error_code(err);
    struct verdict verdict = { .count = (uint32_t)MAX(count, 0) };
    memcpy(verdict.pack, pack->id, ID_SIZE);
    text_copy(verdict.damage, sizeof(verdict.damage), count < 0 ? err->message : "");
    HOLD(&v->lock);
    return table_add(&v->verdicts, &verdict, err);
}

static int judge_root(struct verifier *v, struct error *err)
{
    cleanup(mem_done) bool *chosen = malloc(PACK_ENTRIES_MAX);
    if (!chosen)
        return error_memory(err);
    if (errands_run(judge_pack, v->root.need_count, v, err) < 0)
        return error_code(err);
    int64_t found = 0;
    for (size_t i = 0; i < v->root.need_count; i++) {
        const struct need *need = &v->root.needs[i];
        const struct verdict *verdict = table_find(&v->verdicts, need->pack.id);
        if (*verdict->damage)
            return error_set(err, EUCLEAN, "%s", verdict->damage);
        if (runs_read(buf_str(&need->runs), verdict->count, chosen, err) < 0)
            return error_wrap(err, "pack %s", need->pack.id);
        for (uint32_t k = 0; k < verdict->count; k++)
            found += chosen[k];
    }
    return found == v->root.objects ? 0 : error_set(err, EUCLEAN, "the catalog lacks a pack of it");
}

static int verify_root(struct verifier *v, const char *id, depot_finding *damaged, void *context,
                       struct error *err)
{
    depot_root_done(&v->root);
    int r = depot_roots_get(v->engine->db, NULL, id, &v->root, err);
    if (r <= 0 || (r = judge_root(v, err)) != -EUCLEAN)
        return r;
    const struct error damage = *err;
    r = depot_roots_has(v->engine->db, id, err);
    return r <= 0 ? r : damaged(id, damage.message, context, err);
}

int depot_verify(struct engine *engine, depot_finding *damaged, void *context, struct error *err)
{
    cleanup(verifier_done) struct verifier v = {
        .engine = engine,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .verdicts = table_make(ID_SIZE, sizeof(struct verdict)),
    };
    cleanup(buf_done) struct buf ids = { .limit = (size_t)DEPOT_BATCH * ID_SIZE };
    if (depot_ready(engine, err) < 0)
        return error_code(err);
    char last[ID_SIZE] = "";
    int count;
    while ((count = depot_roots_after(engine->db, last, &ids, err)) > 0) {
        for (size_t at = 0; at < ids.len; at += ID_SIZE)
            if (verify_root(&v, ids.data + at, damaged, context, err) < 0)
                return error_code(err);
        memcpy(last, ids.data + ids.len - ID_SIZE, ID_SIZE);
        buf_clear(&ids);
    }
    return count;
}
