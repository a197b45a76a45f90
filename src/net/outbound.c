/* Connections whose bytes are passed on as they are. */
#include "base/io.h"
#include "net/hello.h"
#include "net/internal.h"
#include "net/refusal.h"

#include <string.h>

#define HELLO_WAIT_MS 10000

/* What the client has said so far. */
struct opening {
    uint8_t bytes[HELLO_MAX];
    size_t len;
};

static bool client_speaks_first(int near, int far)
{
    struct pollfd fds[] = { { near, POLLIN }, { far, POLLIN } };
    return poll(fds, ARRAY_LEN(fds), CONNECTION_IDLE_MS) > 0 && fds[0].revents;
}

/* Many names share an address, and the one in the hello decides which of them answers. */
static int check_hello(struct passage *passage, int near, struct opening *opening,
                       struct error *err)
{
    if (opening->len == 0 && !client_speaks_first(near, passage->far))
        return 0;
    int64_t deadline = clock_ms() + HELLO_WAIT_MS;
    char name[HOST_NAME_SIZE];
    enum hello hello;
    while ((hello = hello_read(opening->bytes, opening->len, name)) == HELLO_PARTIAL &&
           fd_wait(near, POLLIN, deadline, err) == 0) {
        ssize_t n = recv(near, opening->bytes + opening->len, HELLO_MAX - opening->len, 0);
        if (n <= 0) /* too little to be a hello, and there will be no more */
            return n == 0 ? 0 : error_sys(err, "read");
        opening->len += (size_t)n;
    }
    if (hello == HELLO_NOT_TLS)
        return 0;
    if (hello == HELLO_WHOLE)
        return passage_check_server_name(passage, "TLS server name", name, err);
    char place[AUTHORITY_SIZE];
    error_format(err, EACCES, "the TLS hello for %s cannot be read",
                 authority_format(&passage->to, place));
    return passage_refuse(passage, err);
}

static int open_up(struct passage *passage, int near, struct iovec early, struct error *err)
{
    struct opening opening = { .len = early.iov_len };
    if (opening.len > sizeof(opening.bytes)) {
        socket_reset(near);
        return error_set(err, EMSGSIZE, "too much came before the tunnel was open");
    }
    if (opening.len > 0)
        memcpy(opening.bytes, early.iov_base, opening.len);
    if ((passage->far < 0 && passage_dial(passage, near, true, err) < 0) ||
        (passage_is_choosy(passage) && check_hello(passage, near, &opening, err) < 0)) {
        refuse(near, (const char *)opening.bytes, opening.len, err);
        return error_code(err);
    }
    if (opening.len == 0 ||
        (passage_count(passage, RELAY_OUT, opening.len) &&
         socket_send_all(passage->far, &(struct iovec){ opening.bytes, opening.len }, 1,
                         clock_ms() + HELLO_WAIT_MS, err) == 0))
        return 0;
    socket_reset(near);
    return error_set(err, ECONNRESET, "the connection broke");
}

void outbound_carry(struct passage *passage, int near, struct iovec early)
{
    struct error err;
    if (passage->far < 0 && early.iov_len == 0 && passage_intercepted(passage, near))
        return;
    if (open_up(passage, near, early, &err) == 0)
        relay_run(&(struct relay){ near, passage->far, CONNECTION_IDLE_MS, .count = passage_count,
                                   .context = passage },
                  &err);
}

void outbound_serve(void *context, const struct caller *caller, const struct destination *to,
                    int fd)
{
    struct net *net = context;
    cleanup(fd_done) int near = fd;
    cleanup(passage_done) struct passage passage = passage_for(net, chooser_of(caller), to);
    struct error err;
    /* Proxies commonly refuse a tunnel to that port, and want to be sent the requests. */
    if (passage_is_inspected(&passage) ||
        (to->port == HTTP_PORT && dial_proxy_for(net->config.settings, to)))
        proxy_serve_for(net, caller, to, take_fd(&near));
    else if (passage_admit(&passage, &err) < 0)
        refuse(near, NULL, 0, &err);
    else
        outbound_carry(&passage, near, (struct iovec){ 0 });
}
