#include "store/trail.h"

#include "base/text.h"

#define LINKS_MAX 40
#define DEPTH_MAX (PATH_MAX / 2) /* as deep as a path can name */

struct stop {
    struct place place;
    char name[NAME_MAX + 1];
};

static struct stop *stop_at(const struct trail *trail, size_t depth)
{
    return depth < trail->stops.len / sizeof(struct stop) ? (struct stop *)trail->stops.data + depth
                                                          : NULL;
}

static void forget_from(struct trail *trail, size_t depth)
{
    for (size_t at = depth; stop_at(trail, at); at++)
        place_done(&stop_at(trail, at)->place);
    buf_truncate(&trail->stops, MIN(trail->stops.len, depth * sizeof(struct stop)));
}

/* Takes `place` over. */
static int add_stop(struct trail *trail, struct place *place, const char *name, struct error *err)
{
    struct stop stop = { *place };
    text_copy(stop.name, sizeof(stop.name), name);
    buf_add(&trail->stops, &stop, sizeof(stop));
    if (buf_check(&trail->stops, err) < 0)
        return error_code(err);
    *place = PLACE_NONE;
    return 0;
}

int trail_begin(const struct view *view, const struct hash *tree, struct trail *ret,
                struct error *err)
{
    *ret = (struct trail){ view, .stops.limit = (DEPTH_MAX + 1) * sizeof(struct stop) };
    cleanup(place_done) struct place root = PLACE_NONE;
    if (place_root(view, tree, &root, err) < 0)
        return error_code(err);
    return add_stop(ret, &root, "", err);
}

void trail_done(struct trail *trail)
{
    forget_from(trail, 0);
    buf_done(&trail->stops);
}

/* Makes the stop below `depth` the directory of that name. */
static int descend(struct trail *trail, size_t depth, const char *name, struct error *err)
{
    const struct stop *known = stop_at(trail, depth + 1);
    if (known && streq(known->name, name))
        return 0;
    forget_from(trail, depth + 1);
    cleanup(place_done) struct place place = PLACE_NONE;
    if (place_enter(trail->view, &stop_at(trail, depth)->place, name, &place, err) < 0)
        return error_code(err);
    return add_stop(trail, &place, name, err);
}

static int fail_as(int code, const char *path, struct error *err)
{
    errno = code;
    return error_sys(err, "%s", path);
}

int trail_follow(struct trail *trail, const char *path, struct found *ret, struct error *err)
{
    cleanup(buf_done) struct buf pending = { .limit = (size_t)2 * PATH_MAX };
    buf_adds(&pending, path);
    const char *rest = buf_str(&pending);
    size_t depth = 0;
    int links = 0;
    for (bool too_long; !pending.error && path_next_name(&rest, ret->name, &too_long);) {
        if (too_long || depth == DEPTH_MAX)
            return fail_as(ENAMETOOLONG, path, err);
        if (streq(ret->name, "..") && depth > 0)
            depth--;
        if (streq(ret->name, "..") || streq(ret->name, "."))
            continue;
        ret->place = &stop_at(trail, depth)->place;
        int found = place_find(trail->view, ret->place, ret->name, &ret->entry, err);
        if (found <= 0)
            return found < 0 ? found : fail_as(ENOENT, path, err);
        mode_t mode = ret->entry.meta.mode;
        if (S_ISDIR(mode)) {
            if (descend(trail, depth++, ret->name, err) < 0)
                return error_code(err);
            continue;
        }
        if (!S_ISLNK(mode) && *rest)
            return fail_as(ENOTDIR, path, err);
        if (!S_ISLNK(mode))
            return S_ISREG(mode) ? 0 : error_set(err, EINVAL, "%s is not a regular file", path);

        cleanup(buf_done) struct buf target = { .limit = pending.limit };
        if (++links > LINKS_MAX)
            return fail_as(ELOOP, path, err);
        if (place_read_all(trail->view, ret->place, &ret->entry, &target, err) < 0)
            return error_code(err);
        if (*buf_str(&target) == '/')
            depth = 0;
        buf_adds(&target, rest);
        buf_done(&pending);
        pending = buf_take(&target);
        rest = buf_str(&pending);
    }
    return fail_as(pending.error ? ENAMETOOLONG : EISDIR, path, err);
}
