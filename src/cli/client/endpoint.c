#include "cli/client/endpoint.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#define CONNECT_SECONDS 10
#define KEEPALIVE_SECONDS 15 /* the gap between probes; the kernel gives up after nine */

static bool is_visible_ascii(const char *text)
{
    for (; *text; text++)
        if (*text <= ' ' || *text > '~')
            return false;
    return true;
}

static bool split_authority(struct endpoint *e)
{
    bool bracketed = e->authority[0] == '[';
    const char *host = e->authority + bracketed;
    size_t len = strcspn(host, bracketed ? "]" : ":");
    if (len == 0 || (bracketed && !host[len]) ||
        !text_format(e->host, sizeof(e->host), "%.*s", (int)len, host))
        return false;
    const char *rest = host + len + bracketed;
    uint64_t port = e->tls ? 443 : 80;
    if (*rest && (*rest != ':' || !text_to_u64(rest + 1, UINT16_MAX, &port) || port == 0))
        return false;
    return text_format(e->port, sizeof(e->port), "%u", (unsigned)port);
}

static bool split_url(const char *url, struct endpoint *e)
{
    e->tls = text_after(url, "https://");
    const char *rest = text_after(url, e->tls ? "https://" : "http://");
    if (!rest || !is_visible_ascii(rest) || strpbrk(rest, "@?#"))
        return false;
    size_t authority_len = strcspn(rest, "/");
    const char *path = rest + authority_len;
    size_t path_len = strlen(path);
    while (path_len > 0 && path[path_len - 1] == '/')
        path_len--;
    return text_format(e->authority, sizeof(e->authority), "%.*s", (int)authority_len, rest) &&
           text_format(e->prefix, sizeof(e->prefix), "%.*s", (int)path_len, path) &&
           split_authority(e);
}

int endpoint_parse(const char *url, const char *key, struct endpoint *ret, struct error *err)
{
    struct endpoint e = { 0 };
    if (!split_url(url, &e)) /* not quoted: it may hold a password */
        return error_set(err, EINVAL, "the URL must have the form http[s]://HOST[:PORT][/PATH]");
    if (!is_visible_ascii(key) || !text_copy(e.key, sizeof(e.key), key))
        return error_set(err, EINVAL, "the API key must be at most %d visible ASCII characters",
                         API_KEY_SIZE - 1);
    *ret = e;
    return 0;
}

void socket_set_patience(int fd, int seconds)
{
    struct timeval patience = { .tv_sec = seconds };
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

static int dial_address(const struct addrinfo *address, struct error *err)
{
    cleanup(fd_done) int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_sys(err, "socket");
    socket_set_patience(fd, CONNECT_SECONDS);
    if (TEMP_FAILURE_RETRY(connect(fd, address->ai_addr, address->ai_addrlen)) < 0) {
        int code = errno == EINPROGRESS ? ETIMEDOUT : errno;
        return error_set(err, code, "%s", strerror(code));
    }
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* A command may be silent for hours: only probes tell that from a server that is gone. */
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS);
    return take_fd(&fd);
}

int endpoint_dial(const struct endpoint *endpoint, struct error *err)
{
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
    struct addrinfo *addresses;
    int r = getaddrinfo(endpoint->host, endpoint->port, &hints, &addresses);
    if (r != 0)
        return error_set(err, EHOSTUNREACH, "%s", gai_strerror(r));
    int fd = -1;
    for (const struct addrinfo *address = addresses; address && fd < 0; address = address->ai_next)
        fd = dial_address(address, err);
    freeaddrinfo(addresses);
    return fd;
}

bool endpoint_is_loopback(const struct endpoint *endpoint)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, endpoint->host, &v4) == 1)
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, endpoint->host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6);
    return strcasecmp(endpoint->host, "localhost") == 0;
}
