#include "base/text.h"
#include "sandbox/files_internal.h"
#include "sandbox/guest_link_internal.h"
#include "sandbox/image.h"
#include "wire/fields.h"
#include "wire/guest.h"

void behalf_add_fields(const struct behalf *who, struct buf *fields)
{
    const char *user = who->user && *who->user ? who->user : sandbox_user(who->sandbox);
    /* Where there is one user, that is the nearest thing to root. */
    field_add_text(fields, FIELD_USER,
                   streq(user, "root") ? sandbox_account(who->sandbox, user) : user);
    field_add_number(fields, FIELD_ON_BEHALF, 1);
}

/* Takes over `request`. */
static int begin(const struct behalf *who, const struct tool *tool, json_t *request,
                 struct guest_call *call, int64_t *ret_deadline, struct error *err)
{
    cleanup(json_done) json_t *owned = request;
    cleanup(json_done) json_t *checked = NULL;
    if (!owned)
        return error_set(err, EINVAL, "a path must be UTF-8");
    if (tool_check(tool, owned, &checked, err) < 0 ||
        builtin_begin(who->sandbox, who, tool, checked, call, err) < 0)
        return error_code(err);
    *ret_deadline = builtin_deadline(checked);
    return 0;
}

int files_call(const struct behalf *who, const char *tool, json_t *request, json_t **ret,
               struct error *err)
{
    int64_t deadline;
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    if (begin(who, tool_named(tool), request, &call, &deadline, err) < 0)
        return error_code(err);
    return builtin_receive(&call, tool_named(tool), deadline, ret, err);
}

int files_list(const struct behalf *who, const char *path, uint64_t depth, files_visitor *visit,
               void *context, struct error *err)
{
    const struct tool *tool = tool_named("ls");
    json_t *request = json_pack("{s:s, s:i, s:i, s:b, s:b}", "path", path, "max_depth",
                                (int)MIN(depth, GUEST_WALK_DEPTH_MAX), "limit", FILES_LISTED_MAX,
                                "hidden", true, "details", true);
    int64_t deadline;
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    if (begin(who, tool, request, &call, &deadline, err) < 0)
        return error_code(err);
    for (size_t count = 0;;) {
        cleanup(json_done) json_t *batch = NULL;
        if (builtin_receive(&call, tool, deadline, &batch, err) < 0)
            return error_code(err);
        const json_t *entries = json_object_get(batch, "entries");
        const char *cut = json_text(batch, "truncated_by");
        count += json_array_size(entries);
        if (streq(cut, "time"))
            return error_set(err, ECANCELED, "the listing took too long: ask for less depth");
        if (*cut || count > FILES_LISTED_MAX)
            return error_set(err, EOVERFLOW, "there are more than %d entries", FILES_LISTED_MAX);
        for (size_t i = 0; i < json_array_size(entries); i++)
            if (visit(context, json_array_get(entries, i), err) < 0)
                return error_code(err);
        if (!json_flag(batch, "more"))
            return 0;
    }
}

int files_download(const struct behalf *who, const char *path, struct file_range *range,
                   struct transfer **ret, struct error *err)
{
    cleanup(buf_done) struct buf fields = { .limit = GUEST_REQUEST_MAX };
    behalf_add_fields(who, &fields);
    field_add_text(&fields, FIELD_PATH, path);
    field_add_number(&fields, FIELD_OFFSET, range->offset);
    field_add_number(&fields, FIELD_LENGTH, range->length);
    field_add_number(&fields, FIELD_FROM_END, range->from_end);
    struct frame reply;
    if (transfer_open(who->sandbox, GUEST_READ_FILE, &fields, ret, &reply, err) < 0)
        return error_code(err);
    *range = (struct file_range){
        .offset = field_get_number(&reply, FIELD_OFFSET),
        .length = field_get_number(&reply, FIELD_SIZE),
        .total = field_get_number(&reply, FIELD_TOTAL),
    };
    return 0;
}

int files_upload(const struct behalf *who, const struct file_upload *upload,
                 char ret_path[static PATH_MAX], struct transfer **ret, struct error *err)
{
    cleanup(buf_done) struct buf fields = { .limit = GUEST_REQUEST_MAX };
    behalf_add_fields(who, &fields);
    field_add_text(&fields, FIELD_PATH, upload->path);
    field_add_number(&fields, FIELD_MODE, upload->mode);
    field_add_text(&fields, FIELD_XATTR_PREFIX, upload->xattr_prefix);
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)upload->xattrs, key, value) {
        cleanup(buf_done) struct buf xattr = { .limit = GUEST_REQUEST_MAX };
        buf_addf(&xattr, "%s%s%c%s", upload->xattr_prefix, key, '\0', json_string_value(value));
        field_add_nested(&fields, FIELD_XATTR, &xattr);
    }

    struct frame reply;
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (transfer_open(who->sandbox, GUEST_WRITE_FILE, &fields, &transfer, &reply, err) < 0)
        return error_code(err);
    const char *path = field_get_text(&reply, FIELD_PATH);
    if (!path || !text_copy(ret_path, PATH_MAX, path))
        return guest_nonsense(err);
    *ret = take_ptr(&transfer);
    return 0;
}
