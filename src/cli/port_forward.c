/* Each local connection has a thread, and a connection of its own to the server. The thread never
 * blocks on one direction, since the far end may be waiting to be read before it reads. */
#include "base/io.h"
#include "base/lock.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "http/listen.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>

#define PORTS_MAX 32
#define CONNECTIONS_MAX 256
#define PIECE_SIZE (64 * KIB)
#define SHORTAGE_PAUSE_MS 20

enum {
    FORWARD_ADDRESS,
    FORWARD_JSON,
};

struct mapping {
    const struct remote *sandbox;
    unsigned port;
    char address[LISTEN_ADDRESS_SIZE];
};

/* One direction. */
struct lane {
    const char *data; /* read, and not yet written */
    size_t len;
    bool dry;   /* its source has ended */
    bool ended; /* and that has been passed on */
};

struct carrier {
    const struct mapping *mapping;
    int fd;
    struct call *call;
    struct lane in, out; /* into the sandbox; out of it */
    char piece[PIECE_SIZE];
};

static atomic_uint carriers;

static int local_error(struct error *err)
{
    return errno == EAGAIN ? 0 : error_set(err, ECONNABORTED, "the local connection broke");
}

static int advance(struct lane *lane, ssize_t written)
{
    lane->data += written;
    lane->len -= (size_t)written;
    return written > 0;
}

/* Both return 1 if they got somewhere, and 0 if they would have to wait. */
static int step_in(struct carrier *c, struct error *err)
{
    if (c->in.dry)
        return c->in.ended = call_end_sending(c->call);
    if (c->in.len > 0) {
        ssize_t n = call_send_some(c->call, c->in.data, c->in.len, err);
        return n < 0 ? (int)n : advance(&c->in, n);
    }
    ssize_t n = recv(c->fd, c->piece, sizeof(c->piece), 0);
    if (n < 0)
        return local_error(err);
    c->in = (struct lane){ c->piece, (size_t)n, n == 0 };
    return 1;
}

static int step_out(struct carrier *c, struct error *err)
{
    if (c->out.len > 0) {
        ssize_t n = send(c->fd, c->out.data, c->out.len, MSG_NOSIGNAL);
        return n < 0 ? local_error(err) : advance(&c->out, n);
    }
    ssize_t n = call_read(c->call, &c->out.data, err);
    if (n < 0)
        return n == -ETIMEDOUT && errno == EAGAIN ? 0 : (int)n;
    c->out.len = (size_t)n;
    c->out.ended = n == 0;
    if (c->out.ended)
        shutdown(c->fd, SHUT_WR);
    return 1;
}

static struct pollfd awaited(const struct lane *lane, int from, int to)
{
    if (lane->ended)
        return (struct pollfd){ -1 };
    return lane->len > 0 || lane->dry ? (struct pollfd){ to, POLLOUT }
                                      : (struct pollfd){ from, POLLIN };
}

static int carry(struct carrier *c, struct error *err)
{
    char path[REMOTE_PATH_SIZE];
    text_format(path, sizeof(path), "/ports/%u/connect", c->mapping->port);
    struct call_request request = { "GET", path, .upgrades = true, .to_tcp = true };
    if (remote_open(c->mapping->sandbox, request, &c->call, err) < 0 ||
        call_response(c->call, err) < 0)
        return error_code(err);
    int far = call_fd(c->call);
    if (fcntl(far, F_SETFL, O_NONBLOCK) < 0)
        return error_sys(err, "fcntl");

    while (!c->in.ended || !c->out.ended) {
        int in = c->in.ended ? 0 : step_in(c, err);
        int out = in < 0 || c->out.ended ? 0 : step_out(c, err);
        if (in < 0 || out < 0)
            return error_code(err);
        struct pollfd fds[] = { awaited(&c->in, c->fd, far), awaited(&c->out, far, c->fd) };
        if (in + out == 0 && poll(fds, ARRAY_LEN(fds), -1) < 0 && errno != EINTR)
            return error_sys(err, "poll");
    }
    return 0;
}

static void close_with_reset(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
}

static void carrier_end(struct carrier *c, const struct error *failure)
{
    if (failure) { /* neither end may take a part for the whole */
        if (failure->code != ECONNABORTED)
            complain("port %u: %s", c->mapping->port, failure->message);
        close_with_reset(c->fd);
        if (c->call)
            close_with_reset(call_fd(c->call));
    }
    close(c->fd);
    call_done(&c->call);
    free(c);
    carriers--;
}

static void *run_carrier(void *carrier)
{
    struct error err;
    carrier_end(carrier, carry(carrier, &err) < 0 ? &err : NULL);
    return NULL;
}

static void accept_one(const struct mapping *mapping, int listen_fd)
{
    cleanup(fd_done) int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct carrier *c = fd < 0 ? NULL : calloc(1, sizeof(*c));
    if (!c) {
        sleep_ms(SHORTAGE_PAUSE_MS);
        return;
    }
    c->mapping = mapping;
    c->fd = take_fd(&fd);
    struct error err;
    int r = carriers++ < CONNECTIONS_MAX
                ? thread_start_detached(run_carrier, c, &err)
                : error_set(&err, EAGAIN, "more than %d connections at once", CONNECTIONS_MAX);
    if (r < 0)
        carrier_end(c, &err);
}

/* Of "[LOCAL:]PORT". Returns the listening socket. */
static int open_mapping(const char *text, const char *host, struct mapping *ret, struct error *err)
{
    const char *colon = strchr(text, ':');
    char local[sizeof("65535")], address[LISTEN_ADDRESS_SIZE];
    uint64_t port = 0, local_port = 0;
    if (!text_format(local, sizeof(local), "%.*s", (int)strcspn(text, ":"), text) ||
        !text_to_u64(local, UINT16_MAX, &local_port) ||
        !text_to_u64(colon ? colon + 1 : text, UINT16_MAX, &port) || port == 0)
        return error_set(err, EINVAL, "%s is not PORT or LOCAL_PORT:PORT", text);
    ret->port = (unsigned)port;
    text_format(address, sizeof(address), strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, local);
    return listen_open(address, ret->address, err);
}

static void announce(const struct mapping *mapping, bool as_json)
{
    if (!as_json) {
        printf("%s -> %u\n", mapping->address, mapping->port);
        return;
    }
    cleanup(json_done) json_t *line =
        json_pack("{s:s, s:i}", "address", mapping->address, "port", mapping->port);
    print_json(line);
}

static int forward_main(const struct invocation *in)
{
    static struct endpoint server; /* these outlast the threads */
    static struct remote sandbox;
    static struct mapping mappings[PORTS_MAX];
    struct pollfd fds[PORTS_MAX];
    struct error err;
    if (ask_for_sandbox(in, &server, &sandbox, &err) < 0)
        return ask_failed(in, EXIT_FAILURE, &err);

    size_t count = (size_t)in->operand_count - 1;
    const char *host = in->values[FORWARD_ADDRESS] ? in->values[FORWARD_ADDRESS] : "127.0.0.1";
    for (size_t i = 0; i < count; i++) {
        mappings[i].sandbox = &sandbox;
        fds[i] =
            (struct pollfd){ open_mapping(in->operands[i + 1], host, &mappings[i], &err), POLLIN };
        if (fds[i].fd < 0)
            return ask_failed(in, EXIT_FAILURE, &err);
    }
    for (size_t i = 0; i < count; i++)
        announce(&mappings[i], in->values[FORWARD_JSON]);
    if (output_finish(EXIT_SUCCESS) != EXIT_SUCCESS)
        return EXIT_FAILURE;

    while (TEMP_FAILURE_RETRY(poll(fds, count, -1)) > 0)
        for (size_t i = 0; i < count; i++)
            if (fds[i].revents)
                accept_one(&mappings[i], fds[i].fd);
    return command_failed(EXIT_FAILURE, strerror(errno));
}

const struct command command_port_forward = {
    .name = "port-forward",
    .summary = "Carry TCP from local ports to a sandbox's",
    .flags = {
        [FORWARD_ADDRESS] = { "--address", "HOST", "listen there, and not on 127.0.0.1" },
        [FORWARD_JSON] = FLAG_FOR_JSON,
    },
    .operands = "SANDBOX [LOCAL_PORT:]PORT...",
    .operands_min = 2,
    .operands_max = 1 + PORTS_MAX,
    .details = "Prints each address, and runs until it is stopped. A local port of 0 picks a free one.\n\n"
               "Examples:\n"
               "  bothy port-forward dev 5432\n"
               "  bothy port-forward dev 8080:80 0:6379\n",
    .run = forward_main,
};
