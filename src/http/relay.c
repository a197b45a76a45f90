/* A direction is copied through a buffer until it proves to be bulky, and then spliced through a
 * pipe. Pipes are rationed: past a user's allowance, the kernel shrinks all of that user's next. */
#include "http/relay.h"

#include "base/clock.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#define COPY_SIZE (32 * KIB)
#define PIPE_SIZE MIB
#define PIPES_MAX 16

struct flow {
    int from, to;
    int pipe[2];
    size_t held, sent; /* bytes not yet passed on; those before them in `buffer` */
    bool bulky, ended;
    char *buffer;
};

static atomic_uint pipes;

void socket_reset(int fd)
{
    /* Not connect(), which ThreadSanitizer takes for the making of a socket that others use. */
    const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };
    if (syscall(SYS_connect, fd, &nowhere, sizeof(nowhere)) < 0)
        shutdown(fd, SHUT_RDWR);
}

static void drop_pipe(struct flow *flow)
{
    if (flow->pipe[0] >= 0)
        pipes--;
    fd_done(&flow->pipe[0]);
    fd_done(&flow->pipe[1]);
}

static void try_pipe(struct flow *flow)
{
    if (pipes++ >= PIPES_MAX || pipe2(flow->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        pipes--;
    else if (fcntl(flow->pipe[0], F_SETPIPE_SZ, PIPE_SIZE) < 0)
        drop_pipe(flow);
}

static ssize_t fill(struct flow *flow)
{
    if (flow->bulky && flow->pipe[0] < 0)
        try_pipe(flow);
    ssize_t n = flow->pipe[0] < 0
                    ? recv(flow->from, flow->buffer, COPY_SIZE, 0)
                    : splice(flow->from, NULL, flow->pipe[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
    flow->bulky = n == COPY_SIZE;
    flow->held = n > 0 ? (size_t)n : 0;
    flow->sent = 0;
    return n;
}

static void drain(struct flow *flow)
{
    ssize_t n = flow->pipe[0] < 0
                    ? send(flow->to, flow->buffer + flow->sent, flow->held, MSG_NOSIGNAL)
                    : splice(flow->pipe[0], NULL, flow->to, NULL, flow->held, SPLICE_F_NONBLOCK);
    if (n > 0) {
        flow->held -= (size_t)n;
        flow->sent += (size_t)n;
    }
    /* A peer that has stopped listening may have answered first, so the other flow goes on. */
    flow->ended = n < 0 && errno != EAGAIN;
}

static int step(const struct relay *relay, enum relay_way way, struct flow *flow, struct error *err)
{
    if (flow->held == 0) {
        ssize_t n = fill(flow);
        if (n < 0)
            return errno == EAGAIN ? 0 : error_set(err, ECONNRESET, "the connection broke");
        if (n == 0) {
            flow->ended = true;
            shutdown(flow->to, SHUT_WR);
            return 0;
        }
        if (relay->one_way && way == RELAY_OUT) {
            flow->held = 0;
            flow->bulky = false;
            return 0;
        }
        if (relay->count && !relay->count(relay->context, way, flow->held))
            return error_set(err, ECANCELED, "the connection was cut");
    }
    drain(flow);
    return 0;
}

static struct pollfd awaited(const struct flow *flow, const struct flow *other)
{
    if (!flow->ended)
        return flow->held ? (struct pollfd){ flow->to, POLLOUT }
                          : (struct pollfd){ flow->from, POLLIN };
    /* Its source has no more to say, but may yet be reset under the other flow. */
    return (struct pollfd){ other->held ? -1 : flow->from };
}

static int carry(const struct relay *relay, struct flow flows[static 2], struct error *err)
{
    while (!flows[0].ended || !flows[1].ended) {
        struct pollfd fds[] = { awaited(&flows[0], &flows[1]), awaited(&flows[1], &flows[0]) };
        int ready = poll(fds, ARRAY_LEN(fds), relay->idle_ms ? relay->idle_ms : -1);
        if (ready == 0)
            return error_set(err, ETIMEDOUT, "the connection fell silent");
        if (ready < 0 && errno != EINTR)
            return error_sys(err, "poll");
        for (enum relay_way way = RELAY_OUT; way <= RELAY_IN; way++) {
            if (!fds[way].events && fds[way].revents & POLLERR)
                return error_set(err, ECONNRESET, "the connection broke");
            if (!fds[way].events && fds[way].revents)
                flows[!way].ended = true;
            else if (fds[way].revents && !flows[way].ended &&
                     step(relay, way, &flows[way], err) < 0)
                return error_code(err);
        }
    }
    return flows[0].held || flows[1].held ? error_set(err, ECONNRESET, "the connection broke") : 0;
}

static bool prepare(int fd)
{
    /* The senders have already chosen how to group their bytes. */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    return fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
}

int relay_run(const struct relay *relay, struct error *err)
{
    char buffers[2][COPY_SIZE];
    struct flow flows[] = {
        [RELAY_OUT] = { relay->near, relay->far, { -1, -1 }, .buffer = buffers[RELAY_OUT] },
        [RELAY_IN] = { relay->far, relay->near, { -1, -1 }, .buffer = buffers[RELAY_IN] },
    };
    int result = prepare(relay->near) && prepare(relay->far) ? carry(relay, flows, err)
                                                             : error_sys(err, "relay");
    for (size_t i = 0; i < ARRAY_LEN(flows); i++) {
        drop_pipe(&flows[i]);
        if (result < 0)
            socket_reset(flows[i].from);
    }
    return result;
}
