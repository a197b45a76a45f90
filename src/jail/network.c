#include "jail/network.h"

#include "base/fs.h"
#include "jail/redirect.h"
#include "wire/guest.h"
#include "wire/jail.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#define BACKLOG 1024
#define DNS_PORT 53

int network_raise_loopback(struct error *err)
{
    cleanup(fd_done) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
    return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0 ? error_sys(err, "bring up loopback")
                                                            : 0;
}

/* These stand in for the capabilities to bind port 80 and to ping. */
static int open_to_users(const struct ids *ids, struct error *err)
{
    unsigned low = ids->first ? ids->first : GUEST_USER_ID;
    unsigned high = ids->first ? low + ID_RANGE_SIZE - 1 : low;
    if (knob_write(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", err, "0") < 0)
        return error_code(err);
    return knob_write(AT_FDCWD, "/proc/sys/net/ipv4/ping_group_range", err, "%u %u", low, high);
}

static int add_wire(struct packet_fds *wires, int type, const struct sockaddr *address,
                    socklen_t len, struct error *err)
{
    cleanup(fd_done) int fd = socket(address->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int yes = 1; /* to listen again while connections from before linger */
    if (fd < 0 ||
        (type == SOCK_STREAM && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) < 0) ||
        bind(fd, address, len) < 0 || (type == SOCK_STREAM && listen(fd, BACKLOG) < 0))
        return error_sys(err, "listen on loopback");
    wires->fd[wires->count++] = take_fd(&fd);
    return 0;
}

static int add_ipv4_wire(struct packet_fds *wires, int type, uint16_t port, struct error *err)
{
    struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
    return add_wire(wires, type, (struct sockaddr *)&address, sizeof(address), err);
}

/* For both families, unless the kernel has only one. */
static int add_outbound_wire(struct packet_fds *wires, struct error *err)
{
    struct sockaddr_in6 any = { AF_INET6, htons(WIRE_OUTBOUND_PORT) };
    int r = add_wire(wires, SOCK_STREAM, (struct sockaddr *)&any, sizeof(any), err);
    return r == -EAFNOSUPPORT ? add_ipv4_wire(wires, SOCK_STREAM, WIRE_OUTBOUND_PORT, err) : r;
}

int network_set_up(const struct ids *ids, struct packet_fds *ret_wires, struct error *err)
{
    cleanup(packet_fds_done) struct packet_fds wires = { 0 };
    if (network_raise_loopback(err) < 0 || open_to_users(ids, err) < 0 ||
        add_ipv4_wire(&wires, SOCK_STREAM, WIRE_LOCAL_PORT, err) < 0 ||
        add_ipv4_wire(&wires, SOCK_DGRAM, DNS_PORT, err) < 0)
        return error_code(err);
    struct error unusable; /* `bothy doctor` tells */
    if (redirect_set_up(&unusable) == 0 && add_outbound_wire(&wires, err) < 0)
        return error_code(err);
    *ret_wires = wires;
    wires.count = 0;
    return 0;
}
