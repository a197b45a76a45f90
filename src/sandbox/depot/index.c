#include "base/fs.h"
#include "base/text.h"
#include "sandbox/depot/internal.h"

#include <sodium.h>

#define INDEXES "indexes.1"
#define PATH_SIZE (sizeof(INDEXES) + ID_SIZE)
#define KEPT_MAX (256 * MIB)
#define PRUNE_AFTER (KEPT_MAX / 8)
#define DISK_BLOCK (4 * KIB)

void index_hash(const void *data, size_t len, uint8_t ret[static DEPOT_HASH_SIZE])
{
    crypto_generichash(ret, DEPOT_HASH_SIZE, data, len, NULL, 0);
}

static const char *path_of(const char *id, char ret[static PATH_SIZE])
{
    text_format(ret, PATH_SIZE, INDEXES "/%s", id);
    return ret;
}

struct copy {
    char id[ID_SIZE];
    int64_t used_s;
    size_t size;
};

static int latest_first(const void *a, const void *b)
{
    const struct copy *x = a, *y = b;
    return (x->used_s < y->used_s) - (x->used_s > y->used_s);
}

static void prune(void)
{
    cleanup(dir_done) DIR *dir = dir_open(AT_FDCWD, INDEXES);
    cleanup(buf_done) struct buf list = { .limit = KEPT_MAX };
    struct stat st;
    for (struct dirent *entry; dir && (entry = dir_next(dir));) {
        if (fstatat(dirfd(dir), entry->d_name, &st, 0) < 0)
            continue;
        struct copy copy = { .used_s = st.st_mtime, .size = (size_t)st.st_size + DISK_BLOCK };
        text_copy(copy.id, sizeof(copy.id), entry->d_name);
        buf_add(&list, &copy, sizeof(copy));
    }
    struct copy *copies = (void *)list.data;
    size_t count = list.len / sizeof(*copies), total = 0;
    if (count > 0)
        qsort(copies, count, sizeof(*copies), latest_first);
    for (size_t i = 0; i < count; i++)
        if ((total += copies[i].size) > KEPT_MAX - PRUNE_AFTER)
            index_forget(copies[i].id);
}

/* A copy is checked whenever it is read, so a failed or torn write costs only a download. */
void index_keep(const char *id, const void *data, size_t len)
{
    static atomic_size_t written = PRUNE_AFTER;
    written += len + DISK_BLOCK;
    if (written > PRUNE_AFTER && atomic_exchange(&written, 0) > PRUNE_AFTER)
        prune();
    char path[PATH_SIZE];
    struct error ignored;
    if (dir_make(AT_FDCWD, INDEXES, 0700, &ignored) < 0 ||
        file_write(AT_FDCWD, path_of(id, path), data, len, 0600, &ignored) < 0)
        index_forget(id);
}

void index_forget(const char *id)
{
    char path[PATH_SIZE];
    unlink(path_of(id, path));
}

static int check(const struct pack_row *pack, struct pack_index *index, struct error *err)
{
    uint8_t hash[DEPOT_HASH_SIZE];
    index_hash(buf_str(&index->bytes), index->bytes.len, hash);
    if (memcmp(hash, pack->index_hash, sizeof(hash)) != 0)
        return error_set(err, EUCLEAN, "its index has been altered");
    return pack_index_parse(index, (uint64_t)pack->bytes, err);
}

int index_download(const struct pack_row *pack, struct pack_index *ret, struct error *err)
{
    ret->bytes.limit = PACK_INDEX_MAX;
    if (pack_download(pack->id, 0, (size_t)pack->index_bytes, &ret->bytes, err) < 0)
        return error_code(err);
    return check(pack, ret, err);
}

int index_load(const struct pack_row *pack, struct pack_index *ret, struct error *err)
{
    char path[PATH_SIZE];
    ret->bytes.limit = PACK_INDEX_MAX;
    if (file_read(AT_FDCWD, path_of(pack->id, path), &ret->bytes, err) == 0 &&
        check(pack, ret, err) == 0) {
        utimensat(AT_FDCWD, path, NULL, 0);
        return 0;
    }
    if (index_download(pack, ret, err) < 0)
        return error_code(err);
    index_keep(pack->id, ret->bytes.data, ret->bytes.len);
    return 0;
}
