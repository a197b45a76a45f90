#include "jail/cache.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "store/build.h"
#include "store/table.h"

#include <stdio.h>
#include <sys/file.h>

#define PATH_SIZE 64
#define ANCESTORS_MAX 1000 /* looked through for one that is prepared */
#define NAMES_MAX (256 * MIB)

static int open_chain(int dir_fd, const char *path, struct chain *ret)
{
    cleanup(fd_done) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    bool whole = read(fd, ret, sizeof(*ret)) == sizeof(*ret) && ret->count <= CHAIN_MAX;
    return whole ? take_fd(&fd) : -ENOENT;
}

int cache_hold(const char *id, struct chain *ret, struct error *err)
{
    char path[PATH_SIZE];
    text_format(path, sizeof(path), "cache/chains/%s", id);
    cleanup(fd_done) int fd = open_chain(AT_FDCWD, path, ret);
    struct stat st;
    if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB) < 0 || fstat(fd, &st) < 0 || st.st_nlink == 0)
        return error_set(err, ENODATA, "checkpoint %s is not prepared", id);
    futimens(fd, NULL);
    return take_fd(&fd);
}

static int make_layer_dir(char name[static ID_SIZE], char path[static PATH_SIZE], struct error *err)
{
    random_id(name);
    text_format(path, PATH_SIZE, "cache/layers/%s", name);
    int fd = mkdir(path, 0755) < 0 ? -1 : open(path, O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? error_sys(err, "make %s", path) : fd;
}

int cache_build(const struct view *view, const struct hash *tree, const struct hash *parent,
                int dir_fd, struct error *err)
{
    char name[ID_SIZE], path[PATH_SIZE];
    cleanup(fd_done) int scratch = make_layer_dir(name, path, err);
    if (scratch < 0)
        return scratch;
    int r = build_layer(view, tree, parent, dir_fd, scratch, err);
    struct error ignored;
    return tree_remove(AT_FDCWD, path, r < 0 ? &ignored : err) < 0 && r == 0 ? error_code(err) : r;
}

/* Holds the chain of the nearest ancestor that has one, and gives its tree. -1 if none has. */
static int hold_ancestor(struct store *store, struct root root, struct chain *ret,
                         struct hash *ret_tree)
{
    struct error none;
    for (int i = 0; i < ANCESTORS_MAX && *root.parent; i++) {
        char id[ID_SIZE];
        text_copy(id, sizeof(id), root.parent);
        if (root_get(store, id, &root, &none) < 0)
            break;
        int fd = cache_hold(id, ret, &none);
        *ret_tree = root.tree;
        if (fd >= 0)
            return fd;
    }
    return -1;
}

static int build_chain(const struct view *view, const char *id, struct chain *ret,
                       struct error *err)
{
    struct root root;
    struct hash under;
    if (root_get(view->store, id, &root, err) < 0)
        return error_code(err);
    cleanup(fd_done) int ancestor = hold_ancestor(view->store, root, ret, &under);
    if (ancestor < 0 || (ret->count == CHAIN_MAX && !hash_equal(&under, &root.tree))) {
        *ret = (struct chain){ 0 };
        under = (struct hash){ 0 };
    }
    if (hash_equal(&under, &root.tree))
        return 0;

    char path[PATH_SIZE];
    memmove(ret->layers[1], ret->layers[0], ret->count++ * sizeof(ret->layers[0]));
    cleanup(fd_done) int layer = make_layer_dir(ret->layers[0], path, err);
    int r = layer < 0 ? layer : cache_build(view, &root.tree, &under, layer, err);
    struct error second; /* the disk may be full, so this does not wait for the next eviction */
    if (r < 0 && tree_remove(AT_FDCWD, path, &second) < 0)
        return error_wrap(err, "%s, after", second.message);
    return r;
}

int cache_prepare(const struct view *view, const char *id, struct chain *ret, struct error *err)
{
    char path[PATH_SIZE], draft[PATH_SIZE], lock[PATH_SIZE];
    text_format(path, sizeof(path), "cache/chains/%s", id);
    text_format(draft, sizeof(draft), "cache/chains/%s.new", id);
    text_format(lock, sizeof(lock), "cache/chains/%s.lock", id);
    for (;;) {
        int held = cache_hold(id, ret, err);
        if (held >= 0)
            return held;
        /* Ten forks at once wait here for one of them to build. Not on the chain's own file: the
         * first to start would hold that for as long as it runs. */
        cleanup(fd_done) int fd = open(lock, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        struct stat locked, named;
        if (fd < 0 || flock(fd, LOCK_EX) < 0 || fstat(fd, &locked) < 0)
            return error_sys(err, "lock %s", lock);
        if (stat(lock, &named) < 0 || named.st_ino != locked.st_ino)
            continue;
        if ((held = cache_hold(id, ret, err)) >= 0) {
            unlink(lock);
            return held;
        }
        if (build_chain(view, id, ret, err) < 0 ||
            file_write(AT_FDCWD, draft, ret, sizeof(*ret), 0600, err) < 0)
            return error_code(err);
        if (rename(draft, path) < 0)
            return error_sys(err, "rename %s", draft);
        unlink(lock);
    }
}

static bool is_wanted(struct store *store, const char *id, int fd, int64_t idle_s)
{
    struct stat st;
    struct root root;
    struct error why;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &st) < 0)
        return true;
    return clock_wall_ms() / 1000 - st.st_mtime < idle_s && root_get(store, id, &root, &why) == 0;
}

/* Needs STORE_EXCLUSIVE, so that no layer is being built. */
static int find_unused(struct store *store, int64_t idle_s, struct buf *ret, struct error *err)
{
    cleanup(table_done) struct table used = table_make(ID_SIZE, ID_SIZE);
    cleanup(dir_done) DIR *chains = dir_open(AT_FDCWD, "cache/chains");
    cleanup(dir_done) DIR *layers = dir_open(AT_FDCWD, "cache/layers");
    if (!chains || !layers)
        return error_sys(err, "open the cache");
    dir_foreach(entry, chains) {
        struct chain chain = { 0 };
        cleanup(fd_done) int fd = open_chain(dirfd(chains), entry->d_name, &chain);
        if (fd < 0 && fd != -ENOENT)
            return error_set(err, -fd, "cannot open cache/chains/%s", entry->d_name);
        if (fd < 0 || !is_wanted(store, entry->d_name, fd, idle_s)) {
            if (unlinkat(dirfd(chains), entry->d_name, 0) < 0)
                return error_sys(err, "remove cache/chains/%s", entry->d_name);
            continue;
        }
        for (uint32_t i = 0; i < chain.count; i++)
            if (table_add(&used, chain.layers[i], err) < 0)
                return error_code(err);
    }
    if (errno)
        return error_sys(err, "list cache/chains");
    dir_foreach(entry, layers)
        if (id_valid(entry->d_name) && !table_find(&used, entry->d_name))
            buf_add(ret, entry->d_name, ID_SIZE);
    return buf_check(ret, err);
}

int cache_evict(struct store *store, int64_t idle_s, struct error *err)
{
    cleanup(buf_done) struct buf unused = { .limit = NAMES_MAX };
    if (store_claim_upkeep(store, err) < 0 || store_lock(store, STORE_EXCLUSIVE, err) < 0 ||
        find_unused(store, idle_s, &unused, err) < 0 || store_lock(store, STORE_UNLOCKED, err) < 0)
        return error_code(err);
    for (size_t at = 0; at < unused.len; at += ID_SIZE) {
        char path[PATH_SIZE];
        text_format(path, sizeof(path), "cache/layers/%s", unused.data + at);
        if (tree_remove(AT_FDCWD, path, err) < 0)
            return error_code(err);
    }
    return 0;
}
