#include "sandbox/session.h"

#include "base/text.h"
#include "sandbox/guest_link_internal.h"
#include "sandbox/internal.h"
#include "wire/fields.h"
#include "wire/guest.h"

static int ask(struct sandbox *sandbox, uint32_t type, const struct buf *fields, struct error *err)
{
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    struct frame reply;
    return guest_request(sandbox, type, fields, &call, &reply, err);
}

int session_create(struct sandbox *sandbox, const char *id, const char *cwd, const char *const *env,
                   struct error *err)
{
    cleanup(buf_done) struct buf fields = { .limit = GUEST_REQUEST_MAX };
    field_add_text(&fields, FIELD_SESSION, id);
    field_add_text(&fields, FIELD_PATH, cwd);
    field_add_texts(&fields, FIELD_ENV, env);
    return ask(sandbox, GUEST_SESSION_CREATE, &fields, err);
}

int session_delete(struct sandbox *sandbox, const char *id, struct error *err)
{
    char terminal[GUEST_NAME_SIZE];
    text_format(terminal, sizeof(terminal), SESSION_TERMINAL_ID, id);
    cleanup(buf_done) struct buf fields = { .limit = GUEST_REQUEST_MAX };
    field_add_text(&fields, FIELD_SESSION, id);
    field_add_text(&fields, FIELD_ID, terminal);
    return ask(sandbox, GUEST_SESSION_DELETE, &fields, err);
}
