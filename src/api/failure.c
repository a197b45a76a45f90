#include "api/failure.h"

static const struct failure common[] = {
    { EINVAL, 400, "invalid_request" },
    { E2BIG, 400, "invalid_request" },
    { EBADMSG, 400, "invalid_request" },
    { EISDIR, 400, "invalid_request" },
    { ENOTDIR, 400, "invalid_request" },
    { ELOOP, 400, "invalid_request" },
    { ENAMETOOLONG, 400, "invalid_request" },
    { EKEYREJECTED, 401, "unauthorized" },
    { ENOKEY, 403, "forbidden" },
    { EACCES, 403, "invalid_request" },
    { EPERM, 403, "invalid_request" },
    { ENOENT, 404, "not_found" },
    { EIDRM, 404, "not_found" },
    { ESRCH, 404, "not_found" },
    { ETIME, 408, "request_timeout" },
    { ENOTCONN, 409, "sandbox_paused" },
    { ENOLINK, 409, "sandbox_not_running" },
    { EXFULL, 409, "too_many_remotes" },
    { EBADSLT, 409, "too_many_sandboxes" },
    { ENOPKG, 409, "git_missing" },
    { EMSGSIZE, 413, "payload_too_large" },
    { EUCLEAN, 500, "checkpoint_damaged" },
    { ENOSYS, 501, "not_implemented" },
    { EHOSTDOWN, 502, "pool_error" },
    { EAGAIN, 503, "capacity_exceeded" },
    { EMFILE, 503, "capacity_exceeded" },
    { ENFILE, 503, "capacity_exceeded" },
    { ECOMM, 503, "unavailable" },
    { EREMOTE, 503, "unavailable" }, /* if it could not be passed on */
    { ENETRESET, 503, "node_lost" },
    { ENOSPC, 507, "disk_full" },
    { EDQUOT, 507, "disk_full" },
    { 0, 500, "internal_error" },
};

/* The row for `error`, or else the list's last. */
static const struct failure *look_up(const struct failure *row, int error)
{
    while (row->error != 0 && row->error != error)
        row++;
    return row;
}

const struct failure *failure_of(const struct failure *own, int error)
{
    const struct failure *general = look_up(common, error);
    const struct failure *row = own ? look_up(own, error) : general;
    return row->error == 0 && general->error != 0 ? general : row;
}

void failure_respond(struct http_request *request, const struct failure *row, const char *message)
{
    if (row->status == 401)
        http_add_header(request, "WWW-Authenticate", "Bearer");
    if (row->status == 503)
        http_add_header(request, "Retry-After", "1");
    http_respond_error(request, row->status, row->code, message);
}
