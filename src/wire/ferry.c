#include "wire/ferry.h"

#include "base/io.h"

#include <string.h>

#define BATCH_MAX (256 * KIB)

static int nonsense(struct error *err)
{
    return error_set(err, EPROTO, "a malformed frame came among a checkpoint's objects");
}

int ferry_expect(struct channel *channel, uint32_t type, struct frame *ret, struct error *err)
{
    if (channel_receive(channel, NEVER, ret, err) < 0)
        return error_code(err);
    return ret->type == type ? 0 : nonsense(err);
}

int ferry_receive_root(struct channel *channel, struct ferry_root *ret, struct error *err)
{
    struct frame frame;
    if (ferry_expect(channel, FERRY_ROOT, &frame, err) < 0)
        return error_code(err);
    if (frame.len != sizeof(*ret))
        return nonsense(err);
    memcpy(ret, frame.data, sizeof(*ret));
    return ret->parent[ID_SIZE - 1] || (*ret->parent && !id_valid(ret->parent)) ? nonsense(err) : 0;
}

int ferry_send_list(struct channel *channel, const struct buf *list, struct error *err)
{
    if (buf_check(list, err) < 0)
        return error_code(err);
    for (size_t at = 0, len = 1; len > 0; at += len) {
        len = MIN(list->len - at, BATCH_MAX);
        if (channel_send(channel, FERRY_HASHES, buf_str(list) + at, len, NEVER, err) < 0)
            return error_code(err);
    }
    return 0;
}

int ferry_receive_list(struct channel *channel, struct buf *ret, struct error *err)
{
    ret->limit = FERRY_LIST_MAX;
    struct frame frame;
    do {
        if (ferry_expect(channel, FERRY_HASHES, &frame, err) < 0)
            return error_code(err);
        if (frame.len % FERRY_HASH_SIZE != 0)
            return nonsense(err);
        buf_add(ret, frame.data, frame.len);
    } while (frame.len > 0);
    return buf_check(ret, err);
}

int ferry_flush(struct channel *channel, struct buf *batch, struct error *err)
{
    struct iovec all = { batch->data, batch->len };
    int r = buf_check(batch, err);
    if (r == 0 && batch->len > 0)
        r = socket_send_all(channel->fd, &all, 1, NEVER, err);
    buf_clear(batch);
    return r;
}

int ferry_send_object(struct channel *channel, struct buf *batch, uint8_t kind, const void *data,
                      size_t len, struct error *err)
{
    const struct frame_header header = { (uint32_t)len, FERRY_OBJECT + kind };
    batch->limit = BATCH_MAX;
    if (batch->len + sizeof(header) + len > BATCH_MAX && ferry_flush(channel, batch, err) < 0)
        return error_code(err);
    if (sizeof(header) + len > BATCH_MAX)
        return channel_send(channel, header.type, data, len, NEVER, err);
    buf_add(batch, &header, sizeof(header));
    buf_add(batch, data, len);
    return 0;
}
