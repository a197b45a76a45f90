#include "wire/channel.h"

#include "base/io.h"

#include <string.h>
#include <sys/socket.h>

/* Small frames come several to a read, and little is left to move down after a large one. */
#define READ_AHEAD 1024

struct channel channel_make(int fd, size_t frame_max)
{
    return (struct channel){
        .fd = fd,
        .in.limit = sizeof(struct frame_header) + frame_max + READ_AHEAD,
    };
}

void channel_done(struct channel *channel)
{
    fd_done(&channel->fd);
    buf_done(&channel->in);
    channel->consumed = 0;
}

static int fill(struct channel *channel, size_t missing, int64_t deadline, struct error *err)
{
    buf_drop(&channel->in, channel->consumed);
    channel->consumed = 0;
    char *room = buf_reserve(&channel->in, missing + READ_AHEAD);
    if (!room && channel->in.error == EFBIG)
        return error_set(err, EPROTO, "received an oversized frame");
    if (!room)
        return error_memory(err);

    for (;;) {
        ssize_t n =
            recv(channel->fd, room, missing + READ_AHEAD, deadline == NEVER ? 0 : MSG_DONTWAIT);
        if (n > 0) {
            buf_commit(&channel->in, (size_t)n);
            return 0;
        }
        if (n == 0)
            return error_set(err, ECONNRESET, "the connection ended");
        channel->unheard |= errno == ECONNRESET;
        if (errno != EAGAIN && errno != EINTR)
            return error_sys(err, "receive");
        if (deadline == 0)
            return error_set(err, ETIMEDOUT, "timed out");
        if (fd_wait(channel->fd, POLLIN, deadline, err) < 0)
            return error_code(err);
    }
}

int channel_receive(struct channel *channel, int64_t deadline, struct frame *ret, struct error *err)
{
    for (;;) {
        const char *start = buf_str(&channel->in) + channel->consumed;
        size_t have = channel->in.len - channel->consumed;
        struct frame_header header = { 0 };
        if (have >= sizeof(header))
            memcpy(&header, start, sizeof(header));
        size_t need = sizeof(header) + header.len;
        if (have >= need) {
            channel->consumed += need;
            *ret = (struct frame){ header.type, start + sizeof(header), header.len };
            return 0;
        }
        if (fill(channel, need - have, deadline, err) < 0)
            return error_code(err);
    }
}

int channel_send(struct channel *channel, uint32_t type, const void *data, size_t len,
                 int64_t deadline, struct error *err)
{
    struct frame_header header = { (uint32_t)len, type };
    struct iovec iov[] = { { &header, sizeof(header) }, { (void *)data, len } };
    int r = socket_send_all(channel->fd, iov, ARRAY_LEN(iov), deadline, err);
    channel->unheard |= r == -EPIPE || r == -ECONNRESET;
    return r;
}
