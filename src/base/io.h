/* Descriptors. */
#pragma once
#include "base/clock.h"

#include <poll.h>
#include <sys/uio.h>

/* Waits for `events`, an error or a hang-up. -ETIMEDOUT at the deadline. */
must_check int fd_wait(int fd, short events, int64_t deadline, struct error *err);

/* Writes everything, waiting as long as it takes, also on a non-blocking descriptor. */
must_check int fd_write_all(int fd, const void *data, size_t len, struct error *err);

/* Sends everything on a socket, without SIGPIPE. Uses up `iov`. -ETIMEDOUT at the deadline. */
must_check int socket_send_all(int fd, struct iovec *iov, size_t count, int64_t deadline,
                               struct error *err);

/* One at the level SOL_SOCKET, or -1 if `fd` is no socket. */
int socket_option(int fd, int name);

/* Puts fds[i] at descriptor `first + i`, to be kept across exec, and closes all above those.
 * For a child about to exec: it allocates nothing, and returns -1 with errno on failure. */
must_check int fds_arrange(int *fds, int count, int first);

/* Closes every descriptor above standard error that is not listed. */
void fds_close_except(const int *kept, size_t count);
