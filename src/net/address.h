/* Hosts and addresses as people and programs write them. All text is untrusted. */
#pragma once
#include "base/base.h"

#include <netinet/in.h>

#define HOST_NAME_SIZE 254
#define AUTHORITY_SIZE (HOST_NAME_SIZE + sizeof(":65535"))
#define IPV4_PREFIX_BITS 96 /* of ::ffff:0:0, in which all IPv4 addresses are kept */

/* Where a connection is meant to go. */
struct destination {
    char name[HOST_NAME_SIZE]; /* in lower case, with no final dot; empty if it goes by address */
    struct in6_addr address;   /* for a name, :: until one has been chosen */
    uint16_t port;
    bool forgotten; /* the address stands for a name that is no longer known */
};

struct range {
    struct in6_addr first;
    unsigned bits;
};

struct in6_addr address_from_ipv4(struct in_addr ipv4);

/* False for a family that is not IP. */
must_check bool address_from_socket(const struct sockaddr *socket, struct in6_addr *ret);

/* The IPv4 address to which a NAT64 or 6to4 address leads; any other address as it is. */
struct in6_addr address_unwrapped(struct in6_addr address);

const char *address_format(struct in6_addr address, char ret[static INET6_ADDRSTRLEN]);

bool range_has(const struct range *range, struct in6_addr address);

/* Puts a host's name in lower case, without its final dot. False if it is none. */
must_check bool name_parse(const char *text, char ret[static HOST_NAME_SIZE]);

/* Whether `name` ends in a dot and `domain`. */
bool name_is_below(const char *name, const char *domain);

/* A name, or an address in any spelling that a resolver would take: 0x7f.1, [fe80::1%eth0]. */
must_check int destination_parse(const char *host, uint16_t port, struct destination *ret,
                                 struct error *err);

/* The same for "HOST[:PORT]". Without a `default_port` the port is required. */
must_check int authority_parse(const char *text, uint16_t default_port, struct destination *ret,
                               struct error *err);

/* "HOST:PORT", or just the host for port 0. */
const char *authority_format(const struct destination *to, char ret[static AUTHORITY_SIZE]);
