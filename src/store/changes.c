#include "store/changes.h"

#define SECTOR 512UL /* holes begin and end at multiples of it */

struct comparison {
    const struct view *view;
    const char *below;
    size_t below_len;
    change_visitor *visit;
    void *context;
    struct buf path;
    int depth;
};

/* Whether one of the two paths is the other or lies under it. */
static bool is_on_the_way(const struct comparison *c)
{
    size_t len = MIN(c->below_len, c->path.len);
    return memcmp(c->below, c->path.data, len) == 0 &&
           (c->below_len == c->path.len ||
            (len == c->path.len ? c->below : c->path.data)[len] == '/');
}

static bool is_dir(const struct side *side)
{
    return side->exists && S_ISDIR(side->entry.meta.mode);
}

/* The same wherever the holes are: an overlay fills some, even for a change of mode. */
static int digest_piece(void *digest, uint64_t offset, const char *data, size_t len,
                        maybe_unused struct error *err)
{
    static const char zeros[SECTOR];
    struct {
        struct hash before;
        uint64_t offset;
        char bytes[SECTOR];
    } link;
    for (size_t at = 0; at < len; at += SECTOR) {
        size_t used = MIN(SECTOR, len - at);
        if (memcmp(data + at, zeros, used) == 0)
            continue;
        link.before = *(struct hash *)digest;
        link.offset = offset + at;
        memcpy(link.bytes, data + at, used);
        *(struct hash *)digest = hash_of(OBJECT_DATA, &link, sizeof(link) - SECTOR + used);
    }
    return 0;
}

static int has_same_content(const struct view *view, struct change *change, struct error *err)
{
    struct side *sides[] = { &change->old, &change->new };
    const struct meta *old = &change->old.entry.meta, *new = &change->new.entry.meta;
    if (!change->old.exists || !change->new.exists || (old->mode ^ new->mode) & S_IFMT)
        return 0;
    if (S_ISDIR(old->mode) || old->size != new->size)
        return S_ISDIR(old->mode);
    for (size_t i = 0; i < ARRAY_LEN(sides); i++) {
        struct entry *entry = &sides[i]->entry;
        if (entry->in_image &&
            content_put(NULL, sides[i]->place->image, entry->name, &entry->meta, NULL, err) < 0)
            return error_code(err);
    }
    if (hash_equal(&old->hash, &new->hash) || MIN(old->bytes, new->bytes) == old->size)
        return hash_equal(&old->hash, &new->hash);
    struct hash digests[ARRAY_LEN(sides)] = { 0 };
    for (size_t i = 0; i < ARRAY_LEN(sides); i++)
        if (place_read(view, sides[i]->place, &sides[i]->entry, digest_piece, &digests[i], err) < 0)
            return error_code(err);
    return hash_equal(&digests[0], &digests[1]);
}

static int report(struct comparison *c, struct change *change, struct error *err)
{
    const struct meta *old = &change->old.entry.meta, *new = &change->new.entry.meta;
    if (c->path.len < c->below_len)
        return 0;
    int same = has_same_content(c->view, change, err);
    if (same > 0 && old->mode == new->mode && old->uid == new->uid && old->gid == new->gid)
        return 0;
    change->same_content = same > 0;
    return same < 0 ? same : c->visit(change, c->context, err);
}

static int compare_places(struct comparison *c, const struct place *old, const struct place *new,
                          struct error *err);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_DEPTH_MAX */
static int compare_name(struct comparison *c, const struct place *old, const struct place *new,
                        const char *name, struct error *err)
{
    struct change change = { c->path.data, { old }, { new } };
    int had = place_find(c->view, old, name, &change.old.entry, err);
    int has = had < 0 ? had : place_find(c->view, new, name, &change.new.entry, err);
    if (has < 0 || had + has == 0)
        return has;
    change.old.exists = had;
    change.new.exists = has;
    if (had && has && !change.old.entry.in_image &&
        !change.new.entry.in_image &&entry_equal(&change.old.entry, &change.new.entry))
        return 0;
    if (report(c, &change, err) < 0)
        return error_code(err);
    if (!is_dir(&change.old) && !is_dir(&change.new))
        return 0;

    cleanup(place_done) struct place old_child = PLACE_NONE;
    cleanup(place_done) struct place new_child = PLACE_NONE;
    if (place_enter(c->view, old, name, &old_child, err) < 0 ||
        place_enter(c->view, new, name, &new_child, err) < 0)
        return error_code(err);
    return compare_places(c, &old_child, &new_child, err);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int compare_places(struct comparison *c, const struct place *old, const struct place *new,
                          struct error *err)
{
    cleanup(names_done) struct names names = { 0 };
    names_add_tree(&names, &old->tree);
    names_add_tree(&names, &new->tree);
    /* The image's names matter only where it shows on one side alone. */
    int image = (old->image < 0) != (new->image < 0) ? MAX(old->image, new->image) : -1;
    if (names_add_dir(&names, image, err) < 0 || names_sort(&names, err) < 0)
        return error_code(err);
    c->depth++;
    for (size_t i = 0; i < names.count; i++) {
        if (path_push(&c->path, names.items[i], c->depth, err) < 0 ||
            (is_on_the_way(c) && compare_name(c, old, new, names.items[i], err) < 0))
            return error_code(err);
        path_pop(&c->path);
    }
    c->depth--;
    return 0;
}

int changes_visit(const struct view *view, const struct hash *old, const struct hash *new,
                  const char *below, change_visitor *visit, void *context, struct error *err)
{
    cleanup(place_done) struct place before = PLACE_NONE;
    cleanup(place_done) struct place after = PLACE_NONE;
    if (place_root(view, old, &before, err) < 0 || place_root(view, new, &after, err) < 0)
        return error_code(err);
    struct comparison c = { view, below, strlen(below), visit, context };
    while (c.below_len > 0 && below[c.below_len - 1] == '/')
        c.below_len--;
    int r = compare_places(&c, &before, &after, err);
    if (r < 0 && c.path.len > 0)
        error_prefix(err, "%s", c.path.data);
    buf_done(&c.path);
    return r;
}
