#include "base/io.h"

#include <fcntl.h>
#include <sys/socket.h>

int fd_wait(int fd, short events, int64_t deadline, struct error *err)
{
    struct pollfd p = { .fd = fd, .events = events };
    for (;;) {
        int n = poll(&p, 1, deadline_left(deadline));
        if (n > 0)
            return 0;
        if (n < 0 && errno != EINTR)
            return error_sys(err, "poll");
        if (n == 0 && clock_ms() >= deadline)
            return error_set(err, ETIMEDOUT, "timed out");
    }
}

int fd_write_all(int fd, const void *data, size_t len, struct error *err)
{
    for (size_t done = 0; done < len;) {
        ssize_t n = write(fd, (const char *)data + done, len - done);
        if (n >= 0)
            done += (size_t)n;
        else if (errno != EAGAIN && errno != EINTR)
            return error_sys(err, "write");
        else if (fd_wait(fd, POLLOUT, NEVER, err) < 0)
            return error_code(err);
    }
    return 0;
}

int socket_send_all(int fd, struct iovec *iov, size_t count, int64_t deadline, struct error *err)
{
    struct msghdr msg = { .msg_iov = iov, .msg_iovlen = count };
    while (msg.msg_iovlen > 0) {
        ssize_t n = sendmsg(fd, &msg, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (n < 0) {
            if (errno != EAGAIN && errno != EINTR)
                return error_sys(err, "send");
            if (fd_wait(fd, POLLOUT, deadline, err) < 0)
                return error_code(err);
            continue;
        }
        size_t sent = (size_t)n;
        for (; msg.msg_iovlen > 0 && sent >= msg.msg_iov->iov_len; msg.msg_iovlen--)
            sent -= msg.msg_iov++->iov_len;
        if (msg.msg_iovlen > 0) {
            msg.msg_iov->iov_base = (char *)msg.msg_iov->iov_base + sent;
            msg.msg_iov->iov_len -= sent;
        }
    }
    return 0;
}

int socket_option(int fd, int name)
{
    int value;
    return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){ sizeof(value) }) < 0 ? -1 : value;
}

int fds_arrange(int *fds, int count, int first)
{
    int end = first + count;
    /* Move sources out of the target range first, or one dup2() could overwrite another's. */
    for (int i = 0; i < count; i++)
        if (fds[i] < end && (fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, end)) < 0)
            return -1;
    for (int i = 0; i < count; i++)
        if (dup2(fds[i], first + i) < 0)
            return -1;
    return close_range((unsigned)end, ~0U, 0);
}

void fds_close_except(const int *kept, size_t count)
{
    for (unsigned from = STDERR_FILENO + 1; from != 0;) {
        unsigned next = ~0U;
        for (size_t i = 0; i < count; i++)
            if (kept[i] >= (int)from)
                next = MIN(next, (unsigned)kept[i]);
        if (next > from)
            close_range(from, next - 1, 0);
        from = next + 1;
    }
}
