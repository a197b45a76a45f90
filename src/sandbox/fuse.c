#include "sandbox/fuse.h"

#include "base/log.h"
#include "base/text.h"
#include "sandbox/internal.h"
#include "sandbox/jail_link_internal.h"

/* Half of the memory is its /dev/shm, where it stages files. */
static const struct jail_limits driver_limits = {
    .memory_mb = 1024,
    .cpu_millis = 2000,
    .processes = 256,
};

int fuse_with(struct sandbox *sandbox, fuse_work *work, void *context, struct error *err)
{
    HOLD(&sandbox->lock);
    if (access_is_offline(sandbox->access))
        return error_set(err, EPERM, "this sandbox was made to reach nothing, for good");
    return sandbox_wake(sandbox, err) < 0 ? error_code(err) : work(sandbox, context, err);
}

/* The reply must carry `count` descriptors. */
static int ask(struct sandbox *sandbox, const struct jail_request *request, int fd, int count,
               struct jail_reply *ret, int *ret_fds, struct error *err)
{
    cleanup(packet_fds_done) struct packet_fds fds = { 0 };
    cleanup(fd_done) int socket = jail_send(sandbox->engine, request, fd, err);
    if (socket < 0 || jail_await_all(socket, ret, &fds, err) < 0)
        return error_code(err);
    if (fds.count != count)
        return error_set(err, EPROTO, "bothy-jail sent %d descriptors", fds.count);
    for (int i = 0; i < count; i++)
        ret_fds[i] = take_fd(&fds.fd[i]);
    return 0;
}

int fuse_mount(struct sandbox *sandbox, const char *id, const char *path, bool read_only,
               struct fuse_device *ret, struct error *err)
{
    struct jail_request request = jail_request_for(JAIL_MOUNT, sandbox->row.id);
    request.flags = read_only ? JAIL_READ_ONLY : 0;
    text_copy(request.target, sizeof(request.target), id);
    if (!text_copy(request.path, sizeof(request.path), path))
        return error_set(err, ENAMETOOLONG, "the path is too long");
    sandbox->mounted = true;
    struct jail_reply reply;
    if (ask(sandbox, &request, -1, 1, &reply, &ret->fd, err) < 0)
        return error_code(err);
    ret->owner = reply.owner;
    return 0;
}

int fuse_unmount(struct sandbox *sandbox, const char *id, bool force, struct error *err)
{
    struct jail_request request = jail_request_for(JAIL_UNMOUNT, sandbox->row.id);
    request.flags = force ? JAIL_FORCE : 0;
    text_copy(request.target, sizeof(request.target), id);
    int r = jail_call(sandbox->engine, &request, -1, err);
    return r == -ESRCH ? 0 : r;
}

int fuse_drive(struct sandbox *sandbox, const char *id, int device, const char *source,
               const char *options, struct fuse_driver *ret, struct error *err)
{
    struct jail_request request = jail_request_for(JAIL_DRIVE, id);
    request.flags = JAIL_VOLATILE | JAIL_UNPRIVILEGED;
    request.limits = driver_limits;
    text_copy(request.group, sizeof(request.group), sandbox->row.tenant);
    if (!text_copy(request.path, sizeof(request.path), source) ||
        !text_copy(request.options, sizeof(request.options), options))
        return error_set(err, E2BIG, "the driver's arguments are too long");
    struct jail_reply reply;
    int fds[2];
    if (ask(sandbox, &request, device, ARRAY_LEN(fds), &reply, fds, err) < 0)
        return error_code(err);
    *ret = (struct fuse_driver){ fds[0], fds[1] };
    return 0;
}

void fuse_stop(struct engine *engine, const char *id)
{
    struct jail_request request = jail_request_for(JAIL_STOP, id);
    struct error err;
    if (jail_call(engine, &request, -1, &err) < 0 && !engine->stopping)
        log_warn("stop a mount's driver: %s", err.message);
}
