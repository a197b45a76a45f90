#include "store/tree.h"

#include "base/text.h"

bool xattr_is_kept(const char *name)
{
    return text_after(name, "user.") && !text_after(name, "user.overlay.");
}

bool xattr_next(const struct entry *entry, struct xattr *xattr)
{
    size_t at = xattr->name ? (size_t)(xattr->value - entry->xattrs) + xattr->len : 0;
    size_t left = entry->meta.xattrs_len - at;
    size_t head = left ? strnlen(entry->xattrs + at, left) + 1 + sizeof(xattr->len) : 1;
    if (head > left)
        return false;
    struct xattr next = { entry->xattrs + at, entry->xattrs + at + head };
    memcpy(&next.len, next.value - sizeof(next.len), sizeof(next.len));
    if (next.len > left - head)
        return false;
    *xattr = next;
    return true;
}

static uint64_t sum(uint64_t a, uint64_t b)
{
    return a + b < a ? UINT64_MAX : a + b;
}

static void count_in(struct meta *dir, const struct meta *meta)
{
    dir->size = sum(dir->size, sum(1, S_ISDIR(meta->mode) ? meta->size : 0));
    dir->bytes = sum(dir->bytes, meta->bytes);
    dir->flags |= meta->flags & META_LINKED;
}

void tree_add(struct buf *out, struct meta *dir, const struct entry *entry)
{
    struct meta meta = entry->meta;
    meta.name_len = (uint8_t)strlen(entry->name);
    buf_add(out, &meta, sizeof(meta));
    buf_add(out, entry->name, meta.name_len + 1U);
    buf_add(out, entry->xattrs, meta.xattrs_len);
    count_in(dir, &meta);
}

static bool kind_fits(const struct meta *meta)
{
    uint8_t kind = meta->hash.bytes[0];
    bool empty = hash_is_empty(&meta->hash) && meta->bytes == 0;
    switch (meta->mode & S_IFMT) {
    case S_IFDIR:
        return meta->link == 0 && (kind == OBJECT_TREE || (empty && meta->size == 0));
    case S_IFREG:
        return meta->size <= INT64_MAX && (kind == OBJECT_DATA || kind == OBJECT_PIECES || empty);
    case S_IFLNK:
        return kind == OBJECT_DATA && meta->size < 4096;
    case S_IFIFO:
    case S_IFWHITEOUT:
        return empty;
    default:
        return false;
    }
}

static bool is_well_formed(const struct entry *entry, const char *previous)
{
    const struct meta *meta = &entry->meta;
    if (strnlen(entry->name, meta->name_len + 1U) != meta->name_len || strchr(entry->name, '/') ||
        streq(entry->name, ".") || streq(entry->name, "..") || strcmp(previous, entry->name) >= 0)
        return false;
    for (struct xattr xattr = { 0 }; xattr_next(entry, &xattr);)
        if (!xattr_is_kept(xattr.name))
            return false;
    return kind_fits(meta) && meta->mtime_ns < 1000000000 && !(meta->flags & ~META_FLAGS_ALL);
}

static int malformed(struct error *err)
{
    return error_set(err, EUCLEAN, "a directory's object is malformed");
}

int tree_load_root(struct store *store, const struct hash *hash, struct tree *ret,
                   struct meta *ret_totals, struct error *err)
{
    cleanup(tree_done) struct tree tree = { .bytes.limit = OBJECT_MAX };
    if (object_get(store, hash, &tree.bytes, err) < 0)
        return error_code(err);
    if (tree.bytes.len > 0 && hash->bytes[0] != OBJECT_TREE)
        return malformed(err);
    tree.entries = malloc((tree.bytes.len / sizeof(struct meta) + 1) * sizeof(struct entry));
    if (!tree.entries)
        return error_memory(err);

    struct meta totals = { .hash = *hash, .mode = S_IFDIR };
    const char *previous = "";
    for (size_t at = 0; at < tree.bytes.len; tree.count++) {
        struct entry *entry = &tree.entries[tree.count];
        size_t left = tree.bytes.len - at;
        if (left < sizeof(entry->meta))
            return malformed(err);
        *entry = (struct entry){ .name = tree.bytes.data + at + sizeof(entry->meta) };
        memcpy(&entry->meta, tree.bytes.data + at, sizeof(entry->meta));
        size_t len = sizeof(entry->meta) + entry->meta.name_len + 1 + entry->meta.xattrs_len;
        if (len > left)
            return malformed(err);
        entry->xattrs = entry->name + entry->meta.name_len + 1;
        if (!is_well_formed(entry, previous))
            return malformed(err);
        count_in(&totals, &entry->meta);
        previous = entry->name;
        at += len;
    }
    *ret = (struct tree){ buf_take(&tree.bytes), take_ptr(&tree.entries), tree.count };
    *ret_totals = totals;
    return 0;
}

int tree_load(struct store *store, const struct meta *dir, struct tree *ret, struct error *err)
{
    struct meta totals;
    if (tree_load_root(store, &dir->hash, ret, &totals, err) < 0)
        return error_code(err);
    if (totals.size == dir->size && totals.bytes == dir->bytes)
        return 0;
    tree_done(ret);
    return malformed(err);
}

void tree_done(struct tree *tree)
{
    buf_done(&tree->bytes);
    mem_done(&tree->entries);
    tree->count = 0;
}

static int compare_name(const void *name, const void *entry)
{
    return strcmp(name, ((const struct entry *)entry)->name);
}

const struct entry *tree_find(const struct tree *tree, const char *name)
{
    if (tree->count == 0)
        return NULL;
    return bsearch(name, tree->entries, tree->count, sizeof(struct entry), compare_name);
}

bool entry_equal(const struct entry *a, const struct entry *b)
{
    return memcmp(&a->meta, &b->meta, sizeof(a->meta)) == 0 &&
           (a->meta.xattrs_len == 0 || memcmp(a->xattrs, b->xattrs, a->meta.xattrs_len) == 0);
}
