#include "http/listen.h"
#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

/* Accepted sockets inherit these, at no cost for each. */
static const struct {
    int level, name, value;
} options[] = {
    { SOL_SOCKET, SO_REUSEADDR, 1 },
    { IPPROTO_TCP, TCP_NODELAY, 1 },
    /* A stream may be silent for hours; a peer that has vanished is noticed in two minutes. */
    { SOL_SOCKET, SO_KEEPALIVE, 1 },
    { IPPROTO_TCP, TCP_KEEPIDLE, 60 },
    { IPPROTO_TCP, TCP_KEEPINTVL, 15 },
    { IPPROTO_TCP, TCP_KEEPCNT, 4 },
};

struct endpoint {
    char host[256];
    const char *port;
};

static int split(const char *address, struct endpoint *ret, struct error *err)
{
    const char *colon = strrchr(address, ':');
    size_t len = colon ? (size_t)(colon - address) : 0;
    bool bracketed = len >= 2 && address[0] == '[' && address[len - 1] == ']';
    const char *host = address + bracketed;
    len -= bracketed ? 2 : 0;
    if (len == 0 || len >= sizeof(ret->host) || strcspn(host, bracketed ? "[]/ " : "[]/ :") < len)
        return error_set(err, EINVAL, "\"%s\" is not an address like 127.0.0.1:8787 or [::1]:8787",
                         address);
    uint64_t port;
    if (strlen(colon + 1) > 5 || !text_to_u64(colon + 1, UINT16_MAX, &port))
        return error_set(err, EINVAL, "\"%s\" is not a port from 0 to 65535", colon + 1);
    memcpy(ret->host, host, len);
    ret->host[len] = '\0';
    ret->port = colon + 1;
    return 0;
}

int listen_address_check(const char *address, struct error *err)
{
    struct endpoint endpoint;
    return split(address, &endpoint, err);
}

/* -1 with errno. */
static int listen_at(const struct addrinfo *at)
{
    cleanup(fd_done) int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(options); i++)
        if (setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int)) < 0)
            return -1;
    if (bind(fd, at->ai_addr, at->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return take_fd(&fd);
}

static int describe(int fd, char ret[static LISTEN_ADDRESS_SIZE], struct error *err)
{
    struct sockaddr_storage address = { 0 };
    socklen_t len = sizeof(address);
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(fd, (struct sockaddr *)&address, &len) < 0 ||
        getnameinfo((struct sockaddr *)&address, len, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_sys(err, "find the listening address");
    text_format(ret, LISTEN_ADDRESS_SIZE, address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host,
                port);
    return 0;
}

static void addresses_done(struct addrinfo **list)
{
    if (*list)
        freeaddrinfo(take_ptr(list));
}

static int resolve(const char *address, struct addrinfo **ret, struct error *err)
{
    struct endpoint endpoint;
    if (split(address, &endpoint, err) < 0)
        return error_code(err);
    struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
    int result = getaddrinfo(endpoint.host, endpoint.port, &hints, ret);
    return result == 0 ? 0 : error_set(err, EADDRNOTAVAIL, "%s", gai_strerror(result));
}

int listen_open(const char *address, char ret_bound[static LISTEN_ADDRESS_SIZE], struct error *err)
{
    cleanup(addresses_done) struct addrinfo *list = NULL;
    if (resolve(address, &list, err) < 0)
        return error_wrap(err, "listen on %s", address);

    /* A name's other addresses are for when this machine lacks one, not for when it is taken. */
    cleanup(fd_done) int fd = listen_at(list);
    for (struct addrinfo *at = list->ai_next; at && fd < 0 && errno != EADDRINUSE; at = at->ai_next)
        fd = listen_at(at);
    if (fd < 0)
        return error_sys(err, "listen on %s", address);
    if (describe(fd, ret_bound, err) < 0)
        return error_code(err);
    return take_fd(&fd);
}

/* Likewise. */
static int dial_at(const struct addrinfo *at, int64_t deadline)
{
    cleanup(fd_done) int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, at->ai_addr, at->ai_addrlen) < 0 && errno != EINPROGRESS))
        return -1;
    struct error ignored;
    int failure = ETIMEDOUT;
    if (fd_wait(fd, POLLOUT, deadline, &ignored) >= 0)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof(failure) });
    errno = failure;
    return failure || fcntl(fd, F_SETFL, 0) < 0 ? -1 : take_fd(&fd);
}

int listen_dial(const char *address, int64_t deadline, struct error *err)
{
    cleanup(addresses_done) struct addrinfo *list = NULL;
    if (resolve(address, &list, err) < 0)
        return error_code(err);
    int fd = dial_at(list, deadline);
    for (struct addrinfo *at = list->ai_next; at && fd < 0; at = at->ai_next)
        fd = dial_at(at, deadline);
    return fd < 0 ? error_sys(err, "connect") : fd;
}
