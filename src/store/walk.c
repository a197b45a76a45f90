#include "store/walk.h"

struct walk walk_make(struct store *store)
{
    return (struct walk){ store, .whole = table_make(sizeof(struct hash), sizeof(struct hash)) };
}

void walk_done(struct walk *walk)
{
    table_done(&walk->whole);
    buf_done(&walk->path);
}

static int visit(struct walk *walk, const struct hash *hash, struct error *err)
{
    return walk->visit ? walk->visit(hash, walk->context, err) : 0;
}

static bool is_known(const struct walk *walk, const struct hash *hash)
{
    return hash_is_empty(hash) || table_find(&walk->whole, hash);
}

static int walk_pieces(struct walk *walk, const struct meta *meta, struct error *err)
{
    cleanup(buf_done) struct buf list = { .limit = OBJECT_MAX };
    if (content_pieces(walk->store, meta, &list, err) < 0)
        return error_code(err);
    const struct piece *pieces = (const void *)list.data;
    for (size_t i = 0; i < list.len / sizeof(*pieces); i++)
        if (!is_known(walk, &pieces[i].hash) && (visit(walk, &pieces[i].hash, err) < 0 ||
                                                 table_add(&walk->whole, &pieces[i].hash, err) < 0))
            return error_code(err);
    return 0;
}

static int walk_object(struct walk *walk, const struct meta *meta, struct error *err);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_DEPTH_MAX */
static int walk_dir(struct walk *walk, const struct meta *meta, struct error *err)
{
    cleanup(tree_done) struct tree tree = { 0 };
    struct meta totals;
    if ((walk->depth == 0 ? tree_load_root(walk->store, &meta->hash, &tree, &totals, err)
                          : tree_load(walk->store, meta, &tree, err)) < 0)
        return error_code(err);
    walk->depth++;
    for (size_t i = 0; i < tree.count; i++) {
        if (path_push(&walk->path, tree.entries[i].name, walk->depth, err) < 0 ||
            walk_object(walk, &tree.entries[i].meta, err) < 0)
            return error_code(err);
        path_pop(&walk->path);
    }
    walk->depth--;
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int walk_object(struct walk *walk, const struct meta *meta, struct error *err)
{
    if (is_known(walk, &meta->hash))
        return 0;
    uint64_t before = walk->damage_count;
    int r = visit(walk, &meta->hash, err);
    if (r == 0 && S_ISDIR(meta->mode))
        r = walk_dir(walk, meta, err);
    else if (r == 0 && meta->hash.bytes[0] == OBJECT_PIECES)
        r = walk_pieces(walk, meta, err);
    if (r == -EUCLEAN && walk->damaged) {
        walk->damage_count++;
        r = walk->damaged(walk->path.len ? walk->path.data : "/", walk->context, err);
    }
    return r < 0 || walk->damage_count > before ? r : table_add(&walk->whole, &meta->hash, err);
}

int walk_tree(struct walk *walk, const struct hash *tree, struct meta *ret_totals,
              struct error *err)
{
    if (walk_object(walk, &(struct meta){ *tree, .mode = S_IFDIR }, err) < 0)
        return walk->path.len ? error_wrap(err, "%s", walk->path.data) : error_code(err);
    cleanup(tree_done) struct tree root = { 0 };
    return ret_totals ? tree_load_root(walk->store, tree, &root, ret_totals, err) : 0;
}
