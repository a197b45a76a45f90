/* The daemon's side of the jail's checkpoint requests. */
#include "base/text.h"
#include "sandbox/cache/cache.h"
#include "sandbox/checkpoint/internal.h"
#include "sandbox/jail_link_internal.h"
#include "wire/checkpoint.h"

#include <sys/socket.h>

struct jail_request store_request(enum jail_op op, uint32_t flags)
{
    struct jail_request request = { .op = op, .flags = flags };
    random_id(request.id);
    return request;
}

int checkpoint_request(const struct checkpoint *checkpoint, enum jail_op op,
                       struct jail_request *ret, struct error *err)
{
    const struct checkpoint_row *row = &checkpoint->row;
    *ret = jail_request_for(op, row->id);
    if (cache_fill(checkpoint->engine, "", row->id, err) < 0)
        return error_code(err);
    return image_add_layers(checkpoint->engine, row->image, row->layer, ret, err);
}

int checkpoint_expected(int result, struct error *err)
{
    if (result == -ENOENT)
        return error_set(err, EUCLEAN, "the store is damaged: %s", err->message);
    return result;
}

int checkpoint_prepare(struct engine *engine, const char *id, struct error *err)
{
    struct jail_request request = jail_request_for(JAIL_PREPARE, id);
    if (cache_fill(engine, "", id, err) < 0)
        return error_code(err);
    return checkpoint_expected(jail_call(engine, &request, -1, err), err);
}

int checkpoint_await(int socket, struct checkpoint *draft, struct error *err)
{
    struct jail_reply reply;
    if (jail_await_reply(socket, &reply, err) < 0)
        return error_code(err);
    draft->row.bytes = (int64_t)reply.amount.bytes;
    draft->row.stored = (int64_t)reply.stored;
    return 0;
}

int jail_stream_ask(struct jail_stream *stream, const struct buf *question, struct error *err)
{
    if (buf_check(question, err) < 0)
        return error_code(err);
    return channel_send(&stream->channel, CHECKPOINT_ASK, question->data, question->len, NEVER,
                        err);
}

int jail_stream_open(struct engine *engine, const struct jail_request *request,
                     const struct buf *question, struct jail_stream *ret, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_sys(err, "make a socket pair");
    cleanup(fd_done) int theirs = pair[1];
    ret->channel = channel_make(pair[0], CHECKPOINT_FRAME_MAX);
    /* The question fits in the socket, and so can go before there is anybody to hear it. */
    if (question && jail_stream_ask(ret, question, err) < 0)
        return error_code(err);
    ret->reply = jail_send(engine, request, theirs, err);
    return MIN(ret->reply, 0);
}

int jail_stream_next(struct jail_stream *stream, struct frame *ret, struct jail_amount *ret_amount,
                     struct error *err)
{
    int r = channel_receive(&stream->channel, NEVER, ret, err);
    if (r == -ECONNRESET)
        return jail_await(stream->reply, ret_amount, err);
    return r < 0 ? r : 1;
}

void jail_stream_done(struct jail_stream *stream)
{
    channel_done(&stream->channel);
    fd_done(&stream->reply);
}
