#include "guest/probe.h"

#include "base/io.h"
#include "base/text.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>

#define PROBE_WAIT_S 5
#define LISTENING 1

static int connect_to(const struct sockaddr *address, socklen_t len)
{
    cleanup(fd_done) int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval wait = { .tv_sec = PROBE_WAIT_S };
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof(wait)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof(wait)) < 0 ||
        connect(fd, address, len) < 0)
        return -1;
    return take_fd(&fd);
}

static int connect_loopback(uint16_t port)
{
    struct sockaddr_in v4 = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
    struct sockaddr_in6 v6 = { AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT };
    int fd = connect_to((struct sockaddr *)&v4, sizeof(v4));
    return fd >= 0 ? fd : connect_to((struct sockaddr *)&v6, sizeof(v6));
}

/* 0 if the answer is not HTTP. */
static uint64_t http_status(int fd, const char *path, uint16_t port)
{
    char line[sizeof("HTTP/1.1 200")] = "";
    uint64_t status = 0;
    if (dprintf(fd, "GET %s HTTP/1.1\r\nHost: localhost:%u\r\nConnection: close\r\n\r\n", path,
                port) < 0 ||
        recv(fd, line, sizeof(line) - 1, MSG_WAITALL) != sizeof(line) - 1 ||
        !text_after(line, "HTTP/1."))
        return 0;
    return text_to_u64(line + strlen("HTTP/1.1 "), 999, &status) ? status : 0;
}

int probe_port(struct channel *channel, const struct frame *request, struct error *err)
{
    uint16_t port = (uint16_t)field_get_number(request, FIELD_PORT);
    const char *path = field_get_text(request, FIELD_PATH);
    cleanup(fd_done) int fd = connect_loopback(port);
    cleanup(buf_done) struct buf fields = { .limit = GUEST_REPLY_MAX };
    if (fd >= 0)
        field_add_number(&fields, FIELD_CODE, path ? http_status(fd, path, port) : LISTENING);
    return worker_send(channel, GUEST_OK, &fields, err);
}
