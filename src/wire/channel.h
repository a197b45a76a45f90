/* Frames on a stream socket: a length, a type, and that many bytes. */
#pragma once
#include "base/buf.h"
#include "base/clock.h"

struct frame_header {
    uint32_t len, type;
};

struct frame {
    uint32_t type;
    const char *data; /* valid until the channel is next read */
    size_t len;
};

struct channel {
    int fd;
    struct buf in;
    size_t consumed;
    bool unheard; /* the peer has gone without reading all that was sent */
};

/* Takes `fd`, which must be blocking, or -1. A frame beyond `frame_max` is a protocol error. */
struct channel channel_make(int fd, size_t frame_max);
void channel_done(struct channel *channel);

/* -ETIMEDOUT at `deadline` (0 never waits), after which the call may be repeated; -ECONNRESET at
 * the end of the stream; -EPROTO for an oversized frame. */
must_check int channel_receive(struct channel *channel, int64_t deadline, struct frame *ret,
                               struct error *err);

must_check int channel_send(struct channel *channel, uint32_t type, const void *data, size_t len,
                            int64_t deadline, struct error *err);
