#include "store/upkeep.h"

#include "base/clock.h"
#include "base/log.h"
#include "store/walk.h"

#define HASHES_MAX (4 * GIB)

/* Marks from every root after `last`. */
static int mark(struct walk *marks, struct root *last, struct error *err)
{
    int more;
    while ((more = root_next(marks->store, last, err)) > 0)
        if (walk_tree(marks, &last->tree, NULL, err) < 0)
            return error_wrap(err, "checkpoint %s", last->id);
    return more;
}

/* Closes up those that are not marked, and returns how many there are. */
static size_t unmarked(const struct walk *marks, struct hash *hashes, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!table_find(&marks->whole, &hashes[i]))
            hashes[kept++] = hashes[i];
    return kept;
}

/* The long part, marking, locks nothing. Sweeping goes in short turns, at the start of each of
 * which no checkpoint is half made: so marking the new roots then finds all that has come back into
 * use. */
int store_collect(struct store *store, struct tally *ret, struct error *err)
{
    cleanup(walk_done) struct walk marks = walk_make(store);
    cleanup(buf_done) struct buf all = { .limit = HASHES_MAX };
    struct root last = { 0 };
    if (store_claim_upkeep(store, err) < 0 || objects_list(store, &all, err) < 0 ||
        mark(&marks, &last, err) < 0)
        return error_code(err);
    struct hash *garbage = (void *)all.data;
    size_t count = unmarked(&marks, garbage, all.len / sizeof(*garbage));

    *ret = (struct tally){ 0 };
    while (count > 0) {
        int64_t marked_to = last.serial;
        if (store_lock(store, STORE_EXCLUSIVE, err) < 0 || mark(&marks, &last, err) < 0)
            return error_code(err);
        if (last.serial != marked_to)
            count = unmarked(&marks, garbage, count);
        int removed = objects_remove(store, garbage, count, &ret->bytes, err);
        if (removed < 0 || store_lock(store, STORE_UNLOCKED, err) < 0)
            return error_code(err);
        garbage += removed;
        count -= (size_t)removed;
        ret->objects += (size_t)removed;
        sleep_ms(1); /* lets in whoever was waiting */
    }
    return store_shrink(store, err);
}

struct verifier {
    struct store *store;
    damage_visitor *report;
    void *context;
    struct tally tally;
    struct root root;
    struct table reported;
    struct buf data;
};

static void verifier_done(struct verifier *v)
{
    table_done(&v->reported);
    buf_done(&v->data);
}

static int read_object(const struct hash *hash, void *context, struct error *err)
{
    struct verifier *v = context;
    int r = object_get(v->store, hash, &v->data, err);
    if (table_find(&v->reported, hash))
        return r;
    v->tally.objects++;
    v->tally.bytes += v->data.len;
    struct error second;
    return r < 0 && table_add(&v->reported, hash, &second) < 0 ? error_memory(err) : r;
}

static int report_in_root(const char *path, void *context, struct error *err)
{
    struct verifier *v = context;
    struct error damage = *err;
    return v->report(v->root.id, path, damage.message, v->context, err);
}

/* Passes on any result but damage. */
static int report_loose(struct verifier *v, int result, struct error *err)
{
    struct error damage = *err;
    return result == -EUCLEAN ? v->report(NULL, NULL, damage.message, v->context, err) : result;
}

int store_verify(struct store *store, damage_visitor *report, void *context, struct tally *ret,
                 struct error *err)
{
    cleanup(verifier_done) struct verifier v = {
        .store = store,
        .report = report,
        .context = context,
        .reported = table_make(sizeof(struct hash), sizeof(struct hash)),
        .data.limit = OBJECT_MAX,
    };
    cleanup(walk_done) struct walk walk = walk_make(store);
    walk.visit = read_object;
    walk.damaged = report_in_root;
    walk.context = &v;
    if (store_claim_upkeep(store, err) < 0 || report_loose(&v, store_check(store, err), err) < 0)
        return error_code(err);
    int more;
    while ((more = root_next(store, &v.root, err)) > 0)
        if (walk_tree(&walk, &v.root.tree, NULL, err) < 0)
            return error_code(err);

    cleanup(buf_done) struct buf all = { .limit = HASHES_MAX };
    if (report_loose(&v, more, err) < 0 ||
        report_loose(&v, objects_list(store, &all, err), err) < 0)
        return error_code(err);
    struct hash *rest = (void *)all.data;
    size_t count = unmarked(&walk, rest, all.len / sizeof(*rest));
    for (size_t i = 0; i < count; i++)
        if (!table_find(&v.reported, &rest[i]) &&
            report_loose(&v, read_object(&rest[i], &v, err), err) < 0)
            return error_code(err);
    struct error unwritable; /* the report matters more, and may well say why */
    if (table_count(&v.reported) > 0 && store_note_damage(store, &unwritable) < 0)
        log_warn("%s", unwritable.message);
    *ret = v.tally;
    return 0;
}
