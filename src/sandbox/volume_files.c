/* A volume's files, through the guest of the sandbox that keeps it. */
#include "base/text.h"
#include "sandbox/guest_link_internal.h"
#include "sandbox/image.h"
#include "sandbox/internal.h"
#include "sandbox/volume.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <limits.h>

#define LIST_BYTES_MAX (32 * MIB)

/* As entries show it: absolute, with no "." or "..", and no spare slash. */
static int fold(const char *path, struct buf *out, struct error *err)
{
    for (size_t len; *(path += strspn(path, "/")); path += len) {
        len = strcspn(path, "/");
        if (len > 2 || strspn(path, ".") < len)
            buf_addf(out, "/%.*s", (int)len, path);
        else if (len == 2 && out->len > 0)
            buf_truncate(out, (size_t)(strrchr(out->data, '/') - out->data));
    }
    if (out->len == 0)
        buf_addc(out, '/');
    return buf_check(out, err) < 0 ? error_set(err, ENAMETOOLONG, "the path is too long") : 0;
}

static int begin(const struct volume *volume, uint32_t type, const struct volume_request *request,
                 struct transfer **ret, struct error *err)
{
    cleanup(buf_done) struct buf path = { .limit = PATH_MAX - 1 };
    cleanup(buf_done) struct buf fields = { .limit = GUEST_REQUEST_MAX };
    if (fold(request->path, &path, err) < 0)
        return error_code(err);
    field_add_text(&fields, FIELD_USER, sandbox_account(volume->keeper, "root"));
    field_add_text(&fields, FIELD_PATH, path.data);
    field_add_number(&fields, FIELD_NEW_UID, request->uid + 1);
    field_add_number(&fields, FIELD_NEW_GID, request->gid + 1);
    field_add_number(&fields, FIELD_NEW_MODE, request->mode + 1);
    field_add_number(&fields, FIELD_VOLUME_FORCE, request->force);
    field_add_number(&fields, FIELD_VOLUME_DEPTH, request->depth);
    return transfer_begin(volume->keeper, type, &fields, ret, err);
}

static int by_path(const void *a, const void *b)
{
    return strcmp(json_text(*(json_t *const *)a, "path"), json_text(*(json_t *const *)b, "path"));
}

static int sort(json_t *entries, struct error *err)
{
    size_t count = json_array_size(entries);
    cleanup(mem_done) json_t **order = calloc(count + 1, sizeof(json_t *));
    if (!order)
        return error_memory(err);
    for (size_t i = 0; i < count; i++)
        order[i] = json_incref(json_array_get(entries, i));
    qsort(order, count, sizeof(json_t *), by_path);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(entries, i, order[i]);
    return 0;
}

static int collect(const struct volume *volume, uint32_t type, const struct volume_request *request,
                   json_t *entries, struct error *err)
{
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (begin(volume, type, request, &transfer, err) < 0)
        return error_code(err);
    const char *text = NULL;
    size_t bytes = 0;
    for (ssize_t len; (len = transfer_read(transfer, &text, err)) != 0; bytes += (size_t)len) {
        if (json_array_size(entries) == VOLUME_LIST_MAX || bytes > LIST_BYTES_MAX)
            return error_set(err, E2BIG, "a list may have %d entries, and %zu MiB", VOLUME_LIST_MAX,
                             LIST_BYTES_MAX / MIB);
        cleanup(json_done) json_t *entry = NULL;
        if (len < 0)
            return error_code(err);
        if (json_parse(text, (size_t)len, &entry, err) < 0 || !json_is_object(entry))
            return guest_nonsense(err);
        if (json_array_append(entries, entry) < 0)
            return error_memory(err);
    }
    return 0;
}

int volume_stat(const struct volume *volume, const struct volume_request *request, json_t **ret,
                struct error *err)
{
    cleanup(json_done) json_t *entries = json_array();
    if (collect(volume, GUEST_VOLUME_STAT, request, entries, err) < 0)
        return error_code(err);
    return (*ret = json_incref(json_array_get(entries, 0))) ? 0 : guest_nonsense(err);
}

int volume_list(const struct volume *volume, const struct volume_request *request, json_t **ret,
                struct error *err)
{
    cleanup(json_done) json_t *entries = json_array();
    if (collect(volume, GUEST_VOLUME_LIST, request, entries, err) < 0 || sort(entries, err) < 0)
        return error_code(err);
    *ret = take_ptr(&entries);
    return 0;
}

int volume_read(const struct volume *volume, const struct volume_request *request,
                struct transfer **ret, struct error *err)
{
    return begin(volume, GUEST_VOLUME_READ, request, ret, err);
}

int volume_write(const struct volume *volume, const struct volume_request *request,
                 struct transfer **ret, struct error *err)
{
    return begin(volume, GUEST_VOLUME_WRITE, request, ret, err);
}

static int act(const struct volume *volume, uint32_t type, const struct volume_request *request,
               struct error *err)
{
    cleanup(transfer_done) struct transfer *transfer = NULL;
    return begin(volume, type, request, &transfer, err);
}

int volume_mkdir(const struct volume *volume, const struct volume_request *request,
                 struct error *err)
{
    return act(volume, GUEST_VOLUME_MKDIR, request, err);
}

int volume_change(const struct volume *volume, const struct volume_request *request,
                  struct error *err)
{
    return act(volume, GUEST_VOLUME_CHANGE, request, err);
}

int volume_remove(const struct volume *volume, const struct volume_request *request,
                  struct error *err)
{
    return act(volume, GUEST_VOLUME_REMOVE, request, err);
}
