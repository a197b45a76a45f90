#include "store/stamps.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "store/content.h"

#include <stdio.h>

#define VERSION 1
#define STAMPS_MAX GIB

/* A file that changed this recently could change again within the same tick of the file system's
 * clock. Some keep whole seconds. */
#define TICK_MS 12
#define COARSE_TICK_MS 2000

struct stamp {
    uint64_t inode;
    struct timespec changed;
    uint64_t size, bytes;
    struct hash hash;
};

int stamps_load(struct store *store, const char *path, const char *boot, struct stamps *ret,
                struct error *err)
{
    *ret = (struct stamps){
        .old = table_make(sizeof(uint64_t), sizeof(struct stamp)),
        .fresh.limit = STAMPS_MAX,
        .now_ms = clock_wall_ms(),
        .header.version = VERSION,
    };
    text_copy(ret->header.boot, sizeof(ret->header.boot), boot);
    if (store_epoch(store, &ret->header.epoch, err) < 0)
        return error_code(err);
    buf_add(&ret->fresh, &ret->header, sizeof(ret->header));

    cleanup(buf_done) struct buf saved = { .limit = STAMPS_MAX };
    struct stamps_header header;
    if (!path || file_read(AT_FDCWD, path, &saved, err) < 0 || saved.len < sizeof(header))
        return 0;
    memcpy(&header, saved.data, sizeof(header));
    ret->changed = ret->doubtful = header.epoch != ret->header.epoch;
    /* After damage every file is read again, which mends the objects that it has. */
    if (ret->header.epoch - header.epoch < EPOCH_LEAP)
        header.epoch = ret->header.epoch;
    if (memcmp(&header, &ret->header, sizeof(header)) != 0)
        return 0;
    for (size_t at = sizeof(header); saved.len - at >= sizeof(struct stamp);
         at += sizeof(struct stamp))
        if (table_add(&ret->old, saved.data + at, err) < 0)
            return error_code(err);
    return 0;
}

/* A collection that was cut short may have taken pieces and left their list. */
static int is_whole(struct store *store, const struct meta *meta, struct error *err)
{
    cleanup(buf_done) struct buf list = { .limit = OBJECT_MAX };
    int r = content_pieces(store, meta, &list, err);
    if (r < 0)
        return r == -EUCLEAN ? 0 : r;
    const struct piece *pieces = (const void *)list.data;
    for (size_t i = 0; i < list.len / sizeof(*pieces); i++)
        if ((r = object_exists(store, &pieces[i].hash, err)) <= 0)
            return r;
    return 1;
}

int stamps_recall(struct stamps *stamps, struct store *store, const struct stat *st,
                  struct meta *meta, struct error *err)
{
    const struct stamp *stamp = table_find(&stamps->old, &(uint64_t){ st->st_ino });
    if (!stamp || stamp->size != meta->size || stamp->changed.tv_sec != st->st_ctim.tv_sec ||
        stamp->changed.tv_nsec != st->st_ctim.tv_nsec)
        return 0;
    meta->hash = stamp->hash;
    meta->bytes = stamp->bytes;
    int whole = stamps->doubtful ? is_whole(store, meta, err) : 1;
    if (whole > 0)
        buf_add(&stamps->fresh, stamp, sizeof(*stamp));
    return whole;
}

void stamps_note(struct stamps *stamps, const struct stat *st, const struct meta *meta)
{
    int64_t changed_ms = st->st_ctim.tv_sec * 1000 + st->st_ctim.tv_nsec / 1000000;
    if (stamps->now_ms - changed_ms < (st->st_ctim.tv_nsec ? TICK_MS : COARSE_TICK_MS))
        return;
    struct stamp stamp = { st->st_ino, st->st_ctim, meta->size, meta->bytes, meta->hash };
    buf_add(&stamps->fresh, &stamp, sizeof(stamp));
    stamps->changed = true;
}

int stamps_put_tree(struct stamps *stamps, struct store *store, const struct buf *tree,
                    struct hash *ret, struct error *err)
{
    /* Part of its hash stands in for an inode. With a change time of 0, it matches no file. */
    struct stamp stamp = { .hash = hash_of(OBJECT_TREE, tree->data, tree->len) };
    memcpy(&stamp.inode, stamp.hash.bytes + 1, sizeof(stamp.inode));
    buf_add(&stamps->fresh, &stamp, sizeof(stamp));
    const struct stamp *known = table_find(&stamps->old, &stamp.inode);
    if (known && !stamps->doubtful && hash_equal(&known->hash, &stamp.hash)) {
        *ret = stamp.hash;
        return 0;
    }
    stamps->changed = true;
    return object_put(store, OBJECT_TREE, tree->data, tree->len, ret, err);
}

void stamps_save(const struct stamps *stamps, const char *path)
{
    char draft[PATH_MAX], id[ID_SIZE];
    random_id(id);
    struct error ignored;
    if (!stamps->changed || stamps->fresh.error ||
        !text_format(draft, sizeof(draft), "%s.%s", path, id))
        return;
    /* Renaming over a file would make ext4 write this one out at once. */
    if (file_write(AT_FDCWD, draft, stamps->fresh.data, stamps->fresh.len, 0600, &ignored) < 0 ||
        (unlink(path), rename(draft, path)) < 0)
        unlink(draft);
}

void stamps_done(struct stamps *stamps)
{
    table_done(&stamps->old);
    buf_done(&stamps->fresh);
}
