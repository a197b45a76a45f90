#include "store/place.h"

#include "base/fs.h"
#include "base/text.h"

#define NOBODY 65534

const char *disk_opaque_xattr(const struct disk *disk)
{
    return disk->first_id ? "trusted.overlay.opaque" : "user.overlay.opaque";
}

/* The host's /usr has the host's ids, which are the same inside. */
static uint16_t id_inside(const struct disk *disk, uid_t id)
{
    if (!disk->first_id)
        return (uint16_t)disk->only_user;
    id -= id >= disk->first_id ? disk->first_id : 0;
    return id <= OWNER_MAX ? (uint16_t)id : NOBODY;
}

struct meta disk_meta(const struct disk *disk, const struct stat *st)
{
    return (struct meta){
        .size = S_ISREG(st->st_mode) || S_ISLNK(st->st_mode) ? (uint64_t)st->st_size : 0,
        .mtime = st->st_mtim.tv_sec,
        .mtime_ns = (uint32_t)st->st_mtim.tv_nsec,
        .mode = (uint16_t)st->st_mode,
        .uid = id_inside(disk, st->st_uid),
        .gid = id_inside(disk, st->st_gid),
    };
}

/* Leaves `ret` as -1 if there is no such directory. An ordinary user cannot enter all of /usr, and
 * nor can that user's sandboxes. */
static int open_in_image(int parent, const char *name, int *ret, struct error *err)
{
    *ret = parent < 0 ? -1 : openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (parent < 0 || *ret >= 0 || errno == ENOENT || errno == ENOTDIR || errno == EACCES)
        return 0;
    return error_sys(err, "open %s in the image", name);
}

int place_root(const struct view *view, const struct hash *tree, struct place *ret,
               struct error *err)
{
    struct meta totals;
    if (open_in_image(view->image, ".", &ret->image, err) < 0)
        return error_code(err);
    return tree_load_root(view->store, tree, &ret->tree, &totals, err);
}

int place_enter(const struct view *view, const struct place *parent, const char *name,
                struct place *ret, struct error *err)
{
    const struct entry *entry = tree_find(&parent->tree, name);
    if (entry && !S_ISDIR(entry->meta.mode))
        return 0;
    if (entry && tree_load(view->store, &entry->meta, &ret->tree, err) < 0)
        return error_code(err);
    if (entry && entry->meta.flags & META_COMPLETE)
        return 0;
    return open_in_image(parent->image, name, &ret->image, err);
}

bool path_next_name(const char **path, char ret[static NAME_MAX + 1], bool *ret_too_long)
{
    *path += strspn(*path, "/");
    size_t len = strcspn(*path, "/");
    *ret_too_long = !text_format(ret, NAME_MAX + 1, "%.*s", (int)len, *path);
    *path += len;
    return len > 0;
}

int place_walk(const struct view *view, const struct hash *tree, const char *path,
               struct place *ret, struct error *err)
{
    if (place_root(view, tree, ret, err) < 0)
        return error_code(err);
    char name[NAME_MAX + 1];
    for (bool too_long; path_next_name(&path, name, &too_long);) {
        if (too_long || streq(name, ".."))
            return error_set(err, EINVAL, "\"%s\" cannot be part of a path here", name);
        cleanup(place_done) struct place parent = *ret;
        *ret = PLACE_NONE;
        if (place_enter(view, &parent, name, ret, err) < 0)
            return error_code(err);
    }
    return 0;
}

void place_done(struct place *place)
{
    tree_done(&place->tree);
    fd_done(&place->image);
}

int place_find(const struct view *view, const struct place *place, const char *name,
               struct entry *ret, struct error *err)
{
    const struct entry *entry = tree_find(&place->tree, name);
    if (entry) {
        *ret = *entry;
        return !is_whiteout(entry);
    }
    struct stat st;
    if (place->image < 0)
        return 0;
    if (fstatat(place->image, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : error_sys(err, "look at %s in the image", name);
    *ret = (struct entry){ disk_meta(&view->disk, &st), name, .in_image = true };
    return 1;
}

int place_read(const struct view *view, const struct place *place, const struct entry *entry,
               content_sink *sink, void *context, struct error *err)
{
    if (entry->in_image)
        return content_read(place->image, entry->name, &entry->meta, sink, context, err);
    return content_get(view->store, &entry->meta, sink, context, err);
}

static int copy_piece(void *context, uint64_t offset, const char *data, size_t len,
                      struct error *err)
{
    struct buf *whole = context;
    if (offset + len > whole->len)
        return error_set(err, EIO, "it changed while it was being read");
    memcpy(whole->data + offset, data, len);
    return 0;
}

int place_read_all(const struct view *view, const struct place *place, const struct entry *entry,
                   struct buf *ret, struct error *err)
{
    buf_clear(ret);
    char *room = buf_reserve(ret, entry->meta.size);
    if (!room)
        return buf_check(ret, err);
    memset(room, 0, entry->meta.size);
    buf_commit(ret, entry->meta.size);
    return place_read(view, place, entry, copy_piece, ret, err);
}

void names_add(struct names *names, const char *name)
{
    names->text.limit = OBJECT_MAX;
    buf_add(&names->text, name, strlen(name) + 1);
    names->count++;
}

void names_add_tree(struct names *names, const struct tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        names_add(names, tree->entries[i].name);
}

int names_add_dir(struct names *names, int dir_fd, struct error *err)
{
    if (dir_fd < 0)
        return 0;
    cleanup(dir_done) DIR *dir = dir_open(dir_fd, ".");
    if (!dir)
        return error_sys(err, "list");
    dir_foreach(entry, dir)
        names_add(names, entry->d_name);
    return errno ? error_sys(err, "list") : 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int names_sort(struct names *names, struct error *err)
{
    if (buf_check(&names->text, err) < 0)
        return error_wrap(err, "the directory's names are");
    const char **items = names->items = malloc((names->count + 1) * sizeof(*items));
    if (!items)
        return error_memory(err);
    for (size_t i = 0, at = 0; i < names->count; at += strlen(items[i++]) + 1)
        items[i] = names->text.data + at;
    qsort(items, names->count, sizeof(*items), compare_names);
    size_t kept = 0;
    for (size_t i = 0; i < names->count; i++)
        if (kept == 0 || !streq(items[kept - 1], items[i]))
            items[kept++] = items[i];
    names->count = kept;
    return 0;
}

void names_done(struct names *names)
{
    buf_done(&names->text);
    mem_done(&names->items);
}

int path_push(struct buf *path, const char *name, int depth, struct error *err)
{
    if (depth > TREE_DEPTH_MAX)
        return error_set(err, ENAMETOOLONG, "directories are nested more than %d deep",
                         TREE_DEPTH_MAX);
    path->limit = TREE_PATH_MAX;
    buf_addc(path, '/');
    buf_adds(path, name);
    return buf_check(path, err);
}

void path_pop(struct buf *path)
{
    buf_truncate(path, (size_t)((char *)memrchr(path->data, '/', path->len) - path->data));
}
