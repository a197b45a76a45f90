#include "net/dial.h"

#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <netdb.h>

#define HEAD_START_MS 250 /* that an address has before the next is tried too (RFC 8305) */
#define PROXY_REPLY_MAX (8 * KIB)

int dial_resolve(const struct destination *to, struct addresses *ret, struct error *err)
{
    if (!*to->name) {
        *ret = (struct addresses){ { to->address }, 1 };
        return 0;
    }
    struct addrinfo *found;
    int r = getaddrinfo(to->name, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
    if (r != 0)
        return error_set(err, r == EAI_NONAME || r == EAI_NODATA ? ENOENT : EHOSTUNREACH,
                         "%s cannot be resolved: %s", to->name, gai_strerror(r));
    ret->count = 0;
    for (const struct addrinfo *at = found; at && ret->count < ADDRESSES_MAX; at = at->ai_next)
        ret->count += address_from_socket(at->ai_addr, &ret->items[ret->count]);
    freeaddrinfo(found);
    return 0;
}

/* Connections under way, in the order of their addresses. */
struct race {
    struct pollfd fds[ADDRESSES_MAX];
    size_t begun, running;
    int failure; /* the latest errno */
};

static void race_done(struct race *race)
{
    while (race->begun > 0)
        fd_done(&race->fds[--race->begun].fd);
}

static void enter(struct race *race, struct in6_addr address, uint16_t port)
{
    struct sockaddr_in v4 = { AF_INET, htons(port), { address.s6_addr32[3] } };
    struct sockaddr_in6 v6 = { AF_INET6, htons(port), .sin6_addr = address };
    bool old = IN6_IS_ADDR_V4MAPPED(&address);
    int fd = socket(old ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || ((old ? connect(fd, (struct sockaddr *)&v4, sizeof(v4))
                        : connect(fd, (struct sockaddr *)&v6, sizeof(v6))) < 0 &&
                   errno != EINPROGRESS)) {
        race->failure = errno;
        fd_done(&fd);
    }
    race->fds[race->begun++] = (struct pollfd){ fd, POLLOUT };
    race->running += fd >= 0;
}

/* The index of one that has connected within the time, or -1. */
static int await_winner(struct race *race, int timeout_ms)
{
    if (race->running == 0 || poll(race->fds, race->begun, timeout_ms) <= 0)
        return -1;
    for (size_t i = 0; i < race->begun; i++) {
        if (race->fds[i].revents == POLLOUT)
            return (int)i;
        if (!race->fds[i].revents)
            continue;
        getsockopt(race->fds[i].fd, SOL_SOCKET, SO_ERROR, &race->failure,
                   &(socklen_t){ sizeof(int) });
        fd_done(&race->fds[i].fd);
        race->running--;
    }
    return -1;
}

int dial_direct(struct destination *to, const struct addresses *addresses, struct error *err)
{
    cleanup(race_done) struct race race = { .failure = EHOSTUNREACH };
    int64_t deadline = clock_ms() + DIAL_TIMEOUT_MS;
    while (deadline_left(deadline) > 0 && (race.running > 0 || race.begun < addresses->count)) {
        if (race.begun < addresses->count)
            enter(&race, addresses->items[race.begun], to->port);
        int winner = await_winner(&race, race.begun < addresses->count ? HEAD_START_MS
                                                                       : deadline_left(deadline));
        if (winner < 0)
            continue;
        int fd = take_fd(&race.fds[winner].fd);
        fcntl(fd, F_SETFL, 0);
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
        to->address = addresses->items[winner];
        return fd;
    }
    char place[AUTHORITY_SIZE];
    return error_set(err, EHOSTUNREACH, "%s cannot be reached: %s", authority_format(to, place),
                     strerrordesc_np(race.running > 0 ? ETIMEDOUT : race.failure));
}

/* A proxy would take these for itself. */
static bool means_this_host(const struct destination *to)
{
    const struct in6_addr *address = &to->address;
    return streq(to->name, "localhost") || name_is_below(to->name, "localhost") ||
           IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

const struct upstream_proxy *dial_proxy_for(const struct net_settings *settings,
                                            const struct destination *to)
{
    const struct upstream_proxy *proxy = &settings->proxy;
    if (to->port == HTTP_PORT || (to->port == 0 && !proxy->at.port))
        proxy = &settings->http_proxy;
    bool direct = !proxy->at.port || means_this_host(to) ||
                  rules_match(&settings->no_proxy, to, MATCH_NAME | MATCH_ADDRESS);
    return direct ? NULL : proxy;
}

int dial_proxy(const struct upstream_proxy *proxy, struct error *err)
{
    if (!*proxy->at.name && IN6_IS_ADDR_UNSPECIFIED(&proxy->at.address))
        return error_set(err, EHOSTUNREACH, "%s", proxy->fault ? proxy->fault : "no proxy");
    struct destination at = proxy->at;
    struct addresses addresses;
    int fd = dial_resolve(&at, &addresses, err) < 0 ? -1 : dial_direct(&at, &addresses, err);
    return fd < 0 ? error_set(err, EHOSTUNREACH, "the server's proxy cannot be reached") : fd;
}

/* A byte at a time, because what follows the head is the tunnel's. */
static bool read_head(int fd, char head[static PROXY_REPLY_MAX], int64_t deadline)
{
    struct error ignored;
    for (size_t len = 0; len < PROXY_REPLY_MAX - 1;) {
        ssize_t n = recv(fd, head + len, 1, MSG_DONTWAIT);
        if (n == 0 || (n < 0 && (errno != EAGAIN || fd_wait(fd, POLLIN, deadline, &ignored) < 0)))
            return false;
        len += n > 0;
        head[len] = '\0';
        if (len >= 4 && memcmp(head + len - 4, "\r\n\r\n", 4) == 0)
            return true;
    }
    return false;
}

int dial_tunnel(const struct upstream_proxy *proxy, const struct destination *to, struct error *err)
{
    cleanup(fd_done) int fd = dial_proxy(proxy, err);
    if (fd < 0)
        return fd;
    char place[AUTHORITY_SIZE], reply[PROXY_REPLY_MAX];
    authority_format(to, place);
    cleanup(buf_done) struct buf request = { .limit = PROXY_REPLY_MAX };
    buf_addf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", place, place);
    if (proxy->authorization)
        buf_addf(&request, "Proxy-Authorization: %s\r\n", proxy->authorization);
    buf_adds(&request, "\r\n");

    int64_t deadline = clock_ms() + DIAL_TIMEOUT_MS;
    if (buf_check(&request, err) < 0 ||
        socket_send_all(fd, &(struct iovec){ request.data, request.len }, 1, deadline, err) < 0 ||
        !read_head(fd, reply, deadline) || !text_after(reply, "HTTP/1."))
        return error_set(err, EHOSTUNREACH, "the server's proxy gave no answer for %s", place);
    const char *status = reply + strcspn(reply, " ");
    if (!text_after(status, " 2"))
        return error_set(err, EHOSTUNREACH, "the server's proxy answered%.4s for %s", status,
                         place);
    return take_fd(&fd);
}
