/* The daemon never reads a memento: it goes back only to the sandbox that it came from. Its format
 * is the guest protocol's, which only grows. */
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/guest_link_internal.h"
#include "sandbox/internal.h"
#include "wire/guest.h"

#define PATH_SIZE (sizeof("mementos/") + ID_SIZE)

static const char *path_of(const char *id, char ret[static PATH_SIZE])
{
    text_format(ret, PATH_SIZE, "mementos/%s", id);
    return ret;
}

static int ask(struct guest_call *call, uint32_t type, const struct buf *fields, struct frame *ret,
               struct error *err)
{
    if (call->sandbox->foreign)
        return error_set(err, ENOSYS, "it speaks another protocol");
    if (guest_dial(call->sandbox->row.id, &call->channel, err) < 0)
        return error_code(err);
    return guest_ask(call, type, fields, ret, err);
}

void memento_save(struct sandbox *sandbox)
{
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    call.sandbox = sandbox;
    char path[PATH_SIZE];
    struct frame reply;
    struct error err;
    int r = ask(&call, GUEST_REMEMBER, NULL, &reply, &err);
    if (r == 0 && reply.len > 0)
        r = file_write(AT_FDCWD, path_of(sandbox->row.id, path), reply.data, reply.len, 0600, &err);
    else if (r == 0)
        memento_forget(sandbox->row.id);
    if (r < 0 && r != -ECONNREFUSED)
        log_warn("sandbox %s: save its sessions: %s", sandbox->row.id, err.message);
}

void memento_restore(struct sandbox *sandbox)
{
    char path[PATH_SIZE];
    cleanup(buf_done) struct buf memento = { .limit = GUEST_REPLY_MAX };
    struct error err;
    int r = file_read(AT_FDCWD, path_of(sandbox->row.id, path), &memento, &err);
    if (r == -ENOENT)
        return;
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    call.sandbox = sandbox;
    struct frame reply;
    if (r < 0 || ask(&call, GUEST_RECALL, &memento, &reply, &err) < 0)
        log_warn("sandbox %s: restore its sessions: %s", sandbox->row.id, err.message);
    unlink(path);
}

/* A guest that knows something has had it back, or never slept. It may yet be ended by the last
 * server's request, so the file stays. */
void memento_recover(struct sandbox *sandbox)
{
    char path[PATH_SIZE];
    if (access(path_of(sandbox->row.id, path), F_OK) < 0)
        return;
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    call.sandbox = sandbox;
    struct frame known;
    struct error err;
    if (ask(&call, GUEST_REMEMBER, NULL, &known, &err) == 0 && known.len == 0)
        memento_restore(sandbox);
}

void memento_forget(const char *id)
{
    char path[PATH_SIZE];
    unlink(path_of(id, path));
}
