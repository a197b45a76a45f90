/* Sockets of a sandbox's own network, which its guest hands over. */
#include "base/io.h"
#include "sandbox/guest_link_internal.h"
#include "sandbox/internal.h"
#include "sandbox/port.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <netinet/in.h>

#define WIRES_WAIT_MS 2000
#define CONNECT_WAIT_S 5

_Static_assert(PACKET_FDS_MAX == WIRES, "no more can come");

/* The answer is a bare GUEST_OK with the descriptors: a TCP socket, or the wires. */
static int receive_sockets(struct guest_call *call, int wait_ms, struct packet_fds *ret,
                           struct error *err)
{
    struct frame_header answer;
    if (fd_wait(call->channel.fd, POLLIN, clock_ms() + wait_ms, err) < 0 ||
        packet_receive(call->channel.fd, &answer, sizeof(answer), ret, err) < 0)
        return error_code(err);
    if (answer.type != GUEST_OK)
        packet_fds_done(ret);
    if (ret->count == 0)
        return error_set(err, ENOTSUP,
                         "the sandbox gave no socket. If it has been running since before this "
                         "server's upgrade, put it to sleep once");
    for (int i = 0; i < ret->count; i++) {
        int fd = ret->fd[i], domain = socket_option(fd, SO_DOMAIN);
        if ((domain != AF_INET && domain != AF_INET6) ||
            socket_option(fd, SO_PROTOCOL) != (i == WIRE_DNS ? IPPROTO_UDP : IPPROTO_TCP)) {
            packet_fds_done(ret);
            return error_set(err, ENOTSUP, "the sandbox gave something that is not its socket");
        }
    }
    return 0;
}

void wires_announce(struct sandbox *sandbox, struct packet_fds *wires)
{
    sandbox->unwired = false;
    if (wires->count > WIRE_DNS)
        NOTIFY(sandbox->engine, wired, sandbox, wires);
}

/* Of a guest that another server may have started. */
static int check_version(struct sandbox *sandbox, struct error *err)
{
    cleanup(guest_call_done) struct guest_call call = { sandbox, .channel.fd = -1 };
    struct frame reply;
    if (guest_dial(sandbox->row.id, &call.channel, err) < 0 ||
        guest_send(&call, GUEST_PING, NULL, 0, err) < 0 ||
        guest_receive(&call, clock_ms() + WIRES_WAIT_MS, &reply, err) < 0)
        return error_code(err);
    sandbox->foreign = field_get_number(&reply, FIELD_VERSION) != GUEST_VERSION;
    return sandbox->foreign ? error_set(err, ENOTSUP, "it speaks another protocol") : 0;
}

void wires_recover(struct sandbox *sandbox)
{
    cleanup(guest_call_done) struct guest_call call = { sandbox, .channel.fd = -1 };
    cleanup(packet_fds_done) struct packet_fds wires = { 0 };
    struct error err;
    int r = check_version(sandbox, &err) ?: guest_dial(sandbox->row.id, &call.channel, &err);
    if (r == 0 && (r = guest_send(&call, GUEST_WIRES, NULL, 0, &err)) == 0)
        r = receive_sockets(&call, WIRES_WAIT_MS, &wires, &err);
    if (r == 0)
        memento_recover(sandbox);
    if (r == 0 || r == -ENOTSUP || r == -ECONNREFUSED)
        wires_announce(sandbox, &wires);
    else
        sandbox->unwired = true;
}

static int connect_from_inside(struct sandbox *sandbox, const struct sockaddr *address,
                               socklen_t len, struct error *err)
{
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    cleanup(packet_fds_done) struct packet_fds fds = { 0 };
    uint32_t type = address->sa_family == AF_INET ? GUEST_SOCKET : GUEST_SOCKET6;
    if (guest_open(sandbox, &call, err) < 0 || guest_send(&call, type, NULL, 0, err) < 0 ||
        receive_sockets(&call, GUEST_ANSWER_MS, &fds, err) < 0)
        return error_code(err);

    struct timeval brief = { .tv_sec = CONNECT_WAIT_S }, endless = { 0 };
    if (setsockopt(fds.fd[0], SOL_SOCKET, SO_SNDTIMEO, &brief, sizeof(brief)) < 0 ||
        connect(fds.fd[0], address, len) < 0 ||
        setsockopt(fds.fd[0], SOL_SOCKET, SO_SNDTIMEO, &endless, sizeof(endless)) < 0)
        return errno == EINPROGRESS ? error_set(err, ETIMEDOUT, "the port accepts no connection")
                                    : error_sys(err, "connect to the port");
    return take_fd(&fds.fd[0]);
}

int sandbox_connect(struct sandbox *sandbox, uint16_t port, struct error *err)
{
    /* Whoever got through to a wire would pass for the sandbox. */
    if (port == WIRE_LOCAL_PORT || port == WIRE_OUTBOUND_PORT)
        return error_set(err, EINVAL, "port %u is the server's own", port);
    struct sockaddr_in v4 = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
    struct sockaddr_in6 v6 = { AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT };
    int fd = connect_from_inside(sandbox, (struct sockaddr *)&v4, sizeof(v4), err);
    if (fd != -ECONNREFUSED)
        return fd;
    fd = connect_from_inside(sandbox, (struct sockaddr *)&v6, sizeof(v6), err);
    if (fd == -ECONNREFUSED || fd == -ENOTSUP || fd == -EADDRNOTAVAIL) /* or there is no IPv6 */
        return error_set(err, ECONNREFUSED, "nothing listens on port %u", port);
    return fd;
}

bool sandbox_is_awake(struct sandbox *sandbox)
{
    HOLD(&sandbox->engine->lock);
    return sandbox->awake;
}
