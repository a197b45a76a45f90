#include "wire/packet.h"

#include <string.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(PACKET_FDS_MAX * sizeof(int))];
};

int packet_send(int socket, const void *data, size_t len, const struct packet_fds *fds,
                struct error *err)
{
    union control control = { .bytes = { 0 } };
    struct iovec iov = { (void *)data, len };
    struct msghdr msg = { .msg_iov = &iov, .msg_iovlen = 1 };
    if (fds && fds->count > 0) {
        size_t size = (size_t)fds->count * sizeof(int);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(size);
        memcpy(CMSG_DATA(&control.header), fds->fd, size);
        msg.msg_control = &control;
        msg.msg_controllen = CMSG_SPACE(size);
    }
    if (TEMP_FAILURE_RETRY(sendmsg(socket, &msg, MSG_NOSIGNAL)) < 0)
        return error_sys(err, "send");
    return 0;
}

int packet_receive(int socket, void *ret, size_t len, struct packet_fds *ret_fds, struct error *err)
{
    union control control;
    struct iovec iov = { ret, len };
    struct msghdr msg = {
        .msg_iov = &iov,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = ret_fds ? CMSG_LEN(PACKET_FDS_MAX * sizeof(int)) : 0,
    };
    ssize_t n = TEMP_FAILURE_RETRY(recvmsg(socket, &msg, MSG_CMSG_CLOEXEC));
    if (n < 0)
        return error_sys(err, "receive");

    cleanup(packet_fds_done) struct packet_fds fds = { 0 };
    struct cmsghdr *header = CMSG_FIRSTHDR(&msg);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        fds.count = (int)MIN((header->cmsg_len - CMSG_LEN(0)) / sizeof(int), PACKET_FDS_MAX);
        memcpy(fds.fd, CMSG_DATA(header), (size_t)fds.count * sizeof(int));
    }
    if (n == 0)
        return error_set(err, ECONNRESET, "the other side has gone");
    if (ret_fds && fds.count < PACKET_FDS_MAX && msg.msg_flags & MSG_CTRUNC)
        return error_set(err, EMFILE, "no descriptor is free to receive one");
    if ((size_t)n != len || msg.msg_flags & (MSG_TRUNC | MSG_CTRUNC))
        return error_set(err, EPROTO, "received a malformed message");
    if (ret_fds) {
        *ret_fds = fds;
        fds.count = 0;
    }
    return 0;
}

void packet_fds_done(struct packet_fds *fds)
{
    while (fds->count > 0)
        fd_done(&fds->fd[--fds->count]);
}
