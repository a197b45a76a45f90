/* Checked from outside, so that a check starts no process, which would look like work. */
#include "app/internal.h"
#include "base/io.h"
#include "base/text.h"
#include "sandbox/port.h"

#include <sys/socket.h>

#define ANSWER_MS 5000
#define DRAIN_MS 250
#define STATUS_LINE "HTTP/1.1 200"

/* Returns how much came before the end, an error or the deadline. */
static size_t receive(int fd, char *ret, size_t size, int64_t deadline)
{
    struct error ignored;
    size_t len = 0;
    for (ssize_t n; len < size && fd_wait(fd, POLLIN, deadline, &ignored) == 0 &&
                    (n = recv(fd, ret + len, size - len, MSG_DONTWAIT)) > 0;)
        len += (size_t)n;
    return len;
}

/* A server that is hung up on in mid-answer logs an error. */
static void drain(int fd)
{
    char rest[16 * KIB];
    int64_t deadline = clock_ms() + DRAIN_MS;
    while (receive(fd, rest, sizeof(rest), deadline) == sizeof(rest) && clock_ms() < deadline)
        continue;
}

int health_check(struct sandbox *sandbox, uint16_t port, const char *path, struct error *err)
{
    cleanup(fd_done) int fd = sandbox_connect(sandbox, port, err);
    if (fd < 0)
        return fd == -ECONNREFUSED || fd == -ETIMEDOUT ? HEALTH_CLOSED : fd;
    if (!*path)
        return HEALTH_LISTENING;

    char request[2 * KIB], line[sizeof(STATUS_LINE)] = "";
    text_format(request, sizeof(request),
                "GET %s HTTP/1.1\r\nHost: localhost:%u\r\nUser-Agent: bothy-health\r\n"
                "Accept: */*\r\nConnection: close\r\n\r\n",
                path, port);
    int64_t deadline = clock_ms() + ANSWER_MS;
    uint64_t status;
    if (socket_send_all(fd, &(struct iovec){ request, strlen(request) }, 1, deadline, err) < 0 ||
        receive(fd, line, strlen(STATUS_LINE), deadline) < strlen(STATUS_LINE) ||
        !text_after(line, "HTTP/1.") || !text_to_u64(line + strlen("HTTP/1.1 "), 999, &status) ||
        status < 100)
        return HEALTH_SILENT;
    drain(fd);
    return (int)status;
}

bool health_is_good(int health)
{
    return health == HEALTH_LISTENING || (health >= 200 && health < 400);
}
