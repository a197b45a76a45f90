/* Accepting connections. */
#include "http/server.h"
#include "base/io.h"
#include "base/log.h"
#include "http/worker.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define SHORTAGE_PAUSE_MS 20
#define SHORTAGE_LOG_EVERY_MS 10000
#define REFUSED_MAX 64
#define REFUSED_LINGER_MS 1000

const struct http_limits http_default_limits = {
    .connections = 8192,
    .idle_ms = 120 * 1000, /* longer than common clients keep theirs, so that they close first */
    .head_ms = 20 * 1000,
    .stall_ms = 60 * 1000,
    .stream_ms = 24 * 60 * 60 * 1000,
    .linger_ms = 10 * 1000,
};

struct acceptor {
    struct http_server *server;
    /* Refused connections stay open a moment: closed at once, they would be reset unread. */
    int refused[REFUSED_MAX];
    size_t refused_count; /* since they were last all closed; the oldest make way */
    int64_t refused_until;
    int64_t quiet_until;
};

static void run_connection(void *context, int fd)
{
    struct http_server *server = context;
    http_serve_connection(server, fd);
    server->connections--;
}

static bool admit(struct http_server *server, int fd)
{
    if (server->connections++ < server->limits.connections &&
        worker_start((struct job){ run_connection, server, fd }))
        return true;
    server->connections--;
    return false;
}

static void close_refused(struct acceptor *a)
{
    for (size_t i = 0; i < MIN(a->refused_count, REFUSED_MAX); i++)
        close(a->refused[i]);
    a->refused_count = 0;
    a->refused_until = NEVER;
}

static void refuse(struct acceptor *a, int fd)
{
    static const char body[] =
        "{\"error\":\"the server has too many connections\",\"code\":\"capacity_exceeded\"}";
    char response[256];
    int len = snprintf(response, sizeof(response),
                       "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n"
                       "Content-Length: %zu\r\nRetry-After: 1\r\nConnection: close\r\n\r\n%s",
                       sizeof(body) - 1, body);
    send(fd, response, (size_t)len, MSG_DONTWAIT | MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR);

    int *slot = &a->refused[a->refused_count % REFUSED_MAX];
    if (a->refused_count++ >= REFUSED_MAX)
        close(*slot);
    *slot = fd;
    a->refused_until = clock_ms() + REFUSED_LINGER_MS;
}

/* Newcomers wait in the kernel's queue until somebody leaves. */
static void ride_out_shortage(struct acceptor *a, int code)
{
    if (clock_ms() >= a->quiet_until) {
        log_warn("cannot accept connections for now: %s", strerrordesc_np(code));
        a->quiet_until = clock_ms() + SHORTAGE_LOG_EVERY_MS;
    }
    close_refused(a);
    sleep_ms(SHORTAGE_PAUSE_MS);
}

static int accept_one(struct acceptor *a, int listen_fd, struct error *err)
{
    int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0) {
        if (!admit(a->server, fd))
            refuse(a, fd);
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        ride_out_shortage(a, errno);
    } else if (errno == EBADF || errno == EINVAL || errno == ENOTSOCK) {
        return error_sys(err, "accept");
    }
    return 0; /* any other error was that one connection's */
}

int http_server_run(struct http_server *server, int listen_fd, const int *stop_fds,
                    size_t stop_count, struct error *err)
{
    if (stop_count > HTTP_STOP_FDS_MAX)
        return error_set(err, EINVAL, "too many stop descriptors");
    struct pollfd fds[HTTP_STOP_FDS_MAX + 1];
    for (size_t i = 0; i <= stop_count; i++)
        fds[i] =
            (struct pollfd){ .fd = i < stop_count ? stop_fds[i] : listen_fd, .events = POLLIN };

    cleanup(close_refused) struct acceptor a = { .server = server, .refused_until = NEVER };
    for (;;) {
        if (poll(fds, stop_count + 1, deadline_left(a.refused_until)) < 0) {
            if (errno == EINTR)
                continue;
            return error_sys(err, "poll");
        }
        for (size_t i = 0; i < stop_count; i++)
            if (fds[i].revents)
                return (int)i;
        if (deadline_left(a.refused_until) == 0)
            close_refused(&a);
        if (fds[stop_count].revents && accept_one(&a, listen_fd, err) < 0)
            return error_code(err);
    }
}

void http_server_settle(struct http_server *server, int64_t deadline)
{
    while (server->requests > 0 && clock_ms() < deadline)
        sleep_ms(1);
}
