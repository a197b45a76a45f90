#include "net/guard.h"

#include "base/text.h"

#include <ifaddrs.h>

#define UNSPECIFIED "is an unspecified address"
#define LOOPBACK "is a loopback address"
#define PRIVATE "is a private address"
#define LINK_LOCAL "is a link-local address"
#define METADATA "is a cloud's metadata address"
#define MULTICAST "is a multicast address"
#define RESERVED "is a reserved address"

/* clang-format off */
#define V4(a, b, c, d, bits) { { .s6_addr = { [10] = 0xff, 0xff, a, b, c, d } }, IPV4_PREFIX_BITS + (bits) }
#define V6(bits, ...) { { .s6_addr = { __VA_ARGS__ } }, bits }
/* clang-format on */

/* The first that has an address decides. Ranges for documentation and benchmarks are public. */
static const struct {
    struct range range;
    const char *objection;
} ranges[] = {
    { V4(0, 0, 0, 0, 8), UNSPECIFIED },
    { V4(10, 0, 0, 0, 8), PRIVATE },
    { V4(100, 64, 0, 0, 10), PRIVATE }, /* carriers' NAT */
    { V4(127, 0, 0, 0, 8), LOOPBACK },
    { V4(168, 63, 129, 16, 32), METADATA }, /* Azure's */
    { V4(169, 254, 169, 254, 32), METADATA },
    { V4(169, 254, 0, 0, 16), LINK_LOCAL },
    { V4(172, 16, 0, 0, 12), PRIVATE },
    { V4(192, 0, 0, 0, 24), RESERVED },
    { V4(192, 88, 99, 0, 24), RESERVED },
    { V4(192, 168, 0, 0, 16), PRIVATE },
    { V4(224, 0, 0, 0, 4), MULTICAST },
    { V4(240, 0, 0, 0, 4), RESERVED },
    { V4(0, 0, 0, 0, 0), NULL },

    { V6(128, 0), UNSPECIFIED },
    { V6(128, [15] = 1), LOOPBACK },
    { V6(23, 0x20, 0x01), RESERVED }, /* Teredo, among others */
    { V6(3, 0x20), NULL },
    { V6(7, 0xfc), PRIVATE },
    { V6(10, 0xfe, 0x80), LINK_LOCAL },
    { V6(8, 0xff), MULTICAST },
};

static const char *range_objection(struct in6_addr address)
{
    for (size_t i = 0; i < ARRAY_LEN(ranges); i++)
        if (range_has(&ranges[i].range, address))
            return ranges[i].objection;
    return RESERVED;
}

/* Asked anew each time, since interfaces come and go. */
static const char *own_objection(struct in6_addr address, struct in6_addr unwrapped)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return "may be the server's own address, which cannot be checked now";
    bool own = false;
    struct in6_addr its;
    for (const struct ifaddrs *each = all; each && !own; each = each->ifa_next)
        own = each->ifa_addr && address_from_socket(each->ifa_addr, &its) &&
              (IN6_ARE_ADDR_EQUAL(&its, &address) || IN6_ARE_ADDR_EQUAL(&its, &unwrapped));
    freeifaddrs(all);
    return own ? "is the server's own address" : NULL;
}

const char *guard_objection(struct in6_addr address)
{
    struct in6_addr unwrapped = address_unwrapped(address);
    const char *objection = range_objection(unwrapped);
    return objection ? objection : own_objection(address, unwrapped);
}

const char *guard_name_objection(const char *name)
{
    static const char *const domains[] = { "localhost", "localdomain", "local", "internal",
                                           "arpa" };
    bool local = !strchr(name, '.');
    for (size_t i = 0; i < ARRAY_LEN(domains); i++)
        local |= name_is_below(name, domains[i]);
    return local ? "is a private name" : NULL;
}
