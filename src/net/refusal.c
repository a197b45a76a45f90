#include "net/refusal.h"

#include "base/io.h"
#include "base/text.h"
#include "http/relay.h"
#include "net/hello.h"

#include <ctype.h>

#define FIRST_WORD_MS 1000 /* a client that is silent for longer is waiting for a greeting */
#define FAREWELL_MS 2000
#define SAMPLE_SIZE 32

/* Closing with input unread would send a reset, which may overtake the answer. */
static void say_and_part(int fd, const void *data, size_t len)
{
    struct error ignored;
    int64_t deadline = clock_ms() + FAREWELL_MS;
    if (socket_send_all(fd, &(struct iovec){ (void *)data, len }, 1, deadline, &ignored) < 0)
        return;
    shutdown(fd, SHUT_WR);
    char sink[16 * KIB];
    while (deadline_left(deadline) > 0 && fd_wait(fd, POLLIN, deadline, &ignored) == 0 &&
           recv(fd, sink, sizeof(sink), MSG_DONTWAIT) > 0)
        ;
}

void refuse_http(int fd, const struct error *why)
{
    char reason[ERROR_MESSAGE_MAX], response[3 * ERROR_MESSAGE_MAX];
    text_format(reason, sizeof(reason), "bothy: %s", why->message);
    for (char *at = reason; *at; at++)
        *at = isprint((unsigned char)*at) ? *at : '?';
    text_format(response, sizeof(response),
                "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                "Connection: close\r\n\r\n%s\n",
                why->code == EACCES   ? 403
                : why->code == EINVAL ? 400
                : why->code == ECOMM  ? 503
                                      : 502,
                reason, strlen(reason) + 1, reason);
    say_and_part(fd, response, strlen(response));
}

static bool looks_like_http(const char *sample)
{
    size_t method = strspn(sample, UPPERCASE);
    return method > 0 && (text_after(sample + method, " /") || text_after(sample, "CONNECT ") ||
                          text_after(sample + method, " http://"));
}

void refuse(int fd, const char *early, size_t early_len, const struct error *why)
{
    static const uint8_t access_denied[] = { 21, 3, 3, 0, 2, 2, 49 };
    char sample[SAMPLE_SIZE + 1] = "", name[HOST_NAME_SIZE];
    struct error ignored;
    ssize_t len = (ssize_t)MIN(early_len, SAMPLE_SIZE);
    if (len > 0)
        memcpy(sample, early, (size_t)len);
    else if (fd_wait(fd, POLLIN, clock_ms() + FIRST_WORD_MS, &ignored) == 0)
        len = recv(fd, sample, SAMPLE_SIZE, MSG_DONTWAIT);

    if (looks_like_http(sample))
        refuse_http(fd, why);
    else if (len > 0 && why->code == EACCES &&
             hello_read((uint8_t *)sample, (size_t)len, name) != HELLO_NOT_TLS)
        say_and_part(fd, access_denied, sizeof(access_denied));
    else
        socket_reset(fd);
}
