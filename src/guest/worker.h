/* A request that touches files gets a child of the guest to itself, running as the user that the
 * request names. It may block, and the kernel decides what it may do. No program is started. */
#pragma once
#include "base/buf.h"
#include "wire/channel.h"

#include <sys/types.h>

/* Forks a worker that takes over the connection. -ENOSYS if the request is not known. */
must_check int worker_start(struct channel *channel, const struct frame *request,
                            struct error *err);

/* The body of a GUEST_ERROR. */
struct buf error_fields(const struct error *err);

/* For handlers, in the worker. A handler that fails has its error sent for it. */
typedef int worker_handler(struct channel *channel, const struct frame *request, struct error *err);

/* `fields` may be NULL. */
must_check int worker_send(struct channel *channel, uint32_t type, const struct buf *fields,
                           struct error *err);

/* The next piece of an upload; 0 at its end. `channel` is a struct channel: this is a tar_source.
 */
must_check ssize_t worker_receive(void *channel, const char **ret, struct error *err);
