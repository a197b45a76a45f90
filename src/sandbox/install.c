#include "sandbox/guest_link_internal.h"
#include "sandbox/image.h"
#include "sandbox/internal.h"
#include "wire/fields.h"
#include "wire/guest.h"

static struct buf owner_fields(const struct sandbox *sandbox, const char *owner)
{
    struct buf fields = { .limit = GUEST_REQUEST_MAX };
    field_add_text(&fields, FIELD_USER, sandbox_account(sandbox, "root"));
    field_add_text(&fields, FIELD_OWNER, owner ? sandbox_account(sandbox, owner) : NULL);
    return fields;
}

int sandbox_install(struct sandbox *sandbox, const struct installation *how, tar_source *source,
                    void *context, struct error *err)
{
    cleanup(buf_done) struct buf fields = owner_fields(sandbox, how->owner);
    field_add_text(&fields, FIELD_PATH, how->path);
    field_add_text(&fields, FIELD_FILE_NAME, how->name);
    field_add_text(&fields, FIELD_OCTAL_MODE, how->mode);
    field_add_number(&fields, FIELD_STRIP, how->strip);
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (transfer_begin(sandbox, GUEST_INSTALL, &fields, &transfer, err) < 0)
        return error_code(err);
    return transfer_pour(transfer, source, context, err);
}

int sandbox_furnish(struct sandbox *sandbox, const char *owner, struct error *err)
{
    cleanup(buf_done) struct buf fields = owner_fields(sandbox, owner);
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    struct frame reply;
    return guest_request(sandbox, GUEST_FURNISH, &fields, &call, &reply, err);
}
