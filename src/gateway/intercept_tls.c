#include "gateway/intercept_tls.h"

#include "base/io.h"
#include "gateway/authority.h"
#include "gateway/upstream.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <pthread.h>
#include <sys/socket.h>

/* The HTTP server's limits come first. This one is for a client that stops reading. */
#define STILL_MAX_MS (UPSTREAM_SILENCE_MS + 60 * 1000)

/* One direction. */
struct flow {
    char data[SSL3_RT_MAX_PLAIN_LENGTH];
    size_t at, len;
    bool ended;
};

struct pump {
    SSL *ssl;
    struct pollfd sealed, plain; /* with what the flows now wait for */
    struct flow request, reply;
};

enum step {
    MOVED,
    WAITS,
    BROKEN,
};

static enum step tls_stalled(struct pump *pump, int result)
{
    int why = SSL_get_error(pump->ssl, result);
    if (why != SSL_ERROR_WANT_READ && why != SSL_ERROR_WANT_WRITE)
        return BROKEN;
    pump->sealed.events |= why == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    return WAITS;
}

static enum step plain_stalled(struct pump *pump, short event)
{
    pump->plain.events = (short)(pump->plain.events | event);
    return errno == EAGAIN || errno == EINTR ? WAITS : BROKEN;
}

static enum step move_request(struct pump *pump)
{
    struct flow *flow = &pump->request;
    if (flow->ended)
        return WAITS;
    if (flow->at < flow->len) {
        ssize_t sent = send(pump->plain.fd, flow->data + flow->at, flow->len - flow->at,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && plain_stalled(pump, POLLOUT) == WAITS)
            return WAITS;
        flow->ended = sent < 0; /* the server's last answer may still be on its way */
        flow->at += (size_t)MAX(sent, 0);
        return MOVED;
    }
    flow->at = flow->len = 0;
    if (SSL_read_ex(pump->ssl, flow->data, sizeof(flow->data), &flow->len))
        return MOVED;
    if (SSL_get_error(pump->ssl, 0) != SSL_ERROR_ZERO_RETURN)
        return tls_stalled(pump, 0);
    flow->ended = true;
    shutdown(pump->plain.fd, SHUT_WR);
    return MOVED;
}

static enum step move_reply(struct pump *pump)
{
    struct flow *flow = &pump->reply;
    if (flow->ended)
        return WAITS;
    if (flow->len > 0) {
        if (!SSL_write_ex(pump->ssl, flow->data, flow->len, &flow->at))
            return tls_stalled(pump, 0);
        flow->len = 0;
        return MOVED;
    }
    ssize_t got = recv(pump->plain.fd, flow->data, sizeof(flow->data), MSG_DONTWAIT);
    if (got < 0)
        return plain_stalled(pump, POLLIN);
    flow->len = (size_t)got;
    flow->ended = got == 0;
    if (flow->ended) {
        SSL_shutdown(pump->ssl);
        shutdown(pump->sealed.fd, SHUT_WR);
    }
    return MOVED;
}

static bool await(const struct pump *pump)
{
    /* Once the replies have ended, the server lingers, and then hangs up. */
    bool lingering = pump->reply.ended;
    struct pollfd fds[] = { pump->sealed, pump->plain };
    if (!fds[0].events)
        fds[0].fd = -1;
    if (!fds[1].events && !lingering)
        fds[1].fd = -1;
    int ready = TEMP_FAILURE_RETRY(poll(fds, ARRAY_LEN(fds), STILL_MAX_MS));
    return ready > 0 && !(lingering && fds[1].revents & POLLHUP);
}

static void *run_pump(void *context)
{
    struct pump *pump = context;
    while (!pump->request.ended || !pump->reply.ended) {
        pump->sealed.events = pump->plain.events = 0;
        enum step request = move_request(pump);
        enum step reply = request == BROKEN ? BROKEN : move_reply(pump);
        if (reply == BROKEN || (request == WAITS && reply == WAITS && !await(pump)))
            break;
    }
    fd_done(&pump->plain.fd);
    return NULL;
}

static int shake_hands(struct pump *pump, struct error *err)
{
    int fd = pump->sealed.fd;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || !SSL_set_fd(pump->ssl, fd))
        return error_sys(err, "set up TLS");
    int64_t deadline = clock_ms() + TLS_HANDSHAKE_MS;
    ERR_clear_error();
    for (int r; (r = SSL_do_handshake(pump->ssl)) != 1;) {
        pump->sealed.events = 0;
        if (tls_stalled(pump, r) == WAITS && fd_wait(fd, pump->sealed.events, deadline, err) == 0)
            continue;
        const char *reason = ERR_reason_error_string(ERR_get_error());
        ERR_clear_error();
        return error_set(err, EPROTO, "no TLS handshake: %s", reason ? reason : "the client left");
    }
    return 0;
}

static void pump_done(struct pump **pump)
{
    if (*pump) {
        SSL_free((*pump)->ssl);
        fd_done(&(*pump)->plain.fd);
    }
    mem_done(pump);
}

int tls_serve(struct http_server *server, const char *host, int fd, struct error *err)
{
    cleanup(pump_done) struct pump *pump = calloc(1, sizeof(*pump));
    if (!pump)
        return error_memory(err);
    pump->sealed.fd = fd;
    pump->plain.fd = -1;
    if (authority_new_session(host, &pump->ssl, err) < 0 || shake_hands(pump, err) < 0)
        return error_code(err);

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_sys(err, "make a socket pair");
    pump->plain.fd = pair[0];
    cleanup(fd_done) int served = pair[1];
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, run_pump, pump)))
        return error_sys(err, "start a thread");
    http_serve_connection(server, take_fd(&served));
    pthread_join(thread, NULL);
    return 0;
}
