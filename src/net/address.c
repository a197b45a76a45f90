#include "net/address.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <ctype.h>

#define LABEL_MAX 63

struct in6_addr address_from_ipv4(struct in_addr ipv4)
{
    return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), ipv4.s_addr } };
}

bool address_from_socket(const struct sockaddr *socket, struct in6_addr *ret)
{
    if (socket->sa_family == AF_INET)
        *ret = address_from_ipv4(((const struct sockaddr_in *)socket)->sin_addr);
    else if (socket->sa_family == AF_INET6)
        *ret = ((const struct sockaddr_in6 *)socket)->sin6_addr;
    return socket->sa_family == AF_INET || socket->sa_family == AF_INET6;
}

struct in6_addr address_unwrapped(struct in6_addr address)
{
    static const struct range wrappers[] = {
        { { .s6_addr = { 0x00, 0x64, 0xff, 0x9b } }, 96 }, /* NAT64 */
        { { .s6_addr = { 0x20, 0x02 } }, 16 },             /* 6to4 */
    };
    for (size_t i = 0; i < ARRAY_LEN(wrappers); i++) {
        if (range_has(&wrappers[i], address)) {
            struct in_addr ipv4;
            memcpy(&ipv4, address.s6_addr + wrappers[i].bits / 8, sizeof(ipv4));
            return address_from_ipv4(ipv4);
        }
    }
    return address;
}

const char *address_format(struct in6_addr address, char ret[static INET6_ADDRSTRLEN])
{
    return IN6_IS_ADDR_V4MAPPED(&address)
               ? inet_ntop(AF_INET, &address.s6_addr32[3], ret, INET6_ADDRSTRLEN)
               : inet_ntop(AF_INET6, &address, ret, INET6_ADDRSTRLEN);
}

bool range_has(const struct range *range, struct in6_addr address)
{
    unsigned whole = range->bits / 8, rest = range->bits % 8;
    if (range->bits < IPV4_PREFIX_BITS && IN6_IS_ADDR_V4MAPPED(&address))
        return false; /* ::/0 is all of IPv6, and none of IPv4 */
    return memcmp(&range->first, &address, whole) == 0 &&
           (rest == 0 || (range->first.s6_addr[whole] ^ address.s6_addr[whole]) >> (8 - rest) == 0);
}

bool name_parse(const char *text, char ret[static HOST_NAME_SIZE])
{
    size_t len = strlen(text) - text_ends_with(text, "."), label = 0;
    if (len >= HOST_NAME_SIZE)
        return false;
    for (size_t i = 0; i < len; i++) {
        unsigned char c = (unsigned char)text[i];
        if (c == '.' ? label == 0 : label == LABEL_MAX || !(isalnum(c) || c == '-' || c == '_'))
            return false;
        label = c == '.' ? 0 : label + 1;
        ret[i] = (char)tolower(c);
    }
    ret[len] = '\0';
    return label > 0;
}

bool name_is_below(const char *name, const char *domain)
{
    size_t len = strlen(name), tail = strlen(domain);
    return len > tail && name[len - tail - 1] == '.' && streq(name + len - tail, domain);
}

static bool parse_ipv6(const char *text, struct in6_addr *ret)
{
    char bare[INET6_ADDRSTRLEN];
    bool bracketed = *text == '[' && text_ends_with(text, "]");
    size_t len = MIN(strcspn(text, "%"), strlen(text) - bracketed) - bracketed;
    return text_format(bare, sizeof(bare), "%.*s", (int)len, text + bracketed) &&
           inet_pton(AF_INET6, bare, ret) == 1;
}

int destination_parse(const char *host, uint16_t port, struct destination *ret, struct error *err)
{
    struct destination to = { .port = port };
    struct in_addr ipv4;
    if (strchr(host, ':') ? !parse_ipv6(host, &to.address) : !name_parse(host, to.name))
        return error_set(err, EINVAL, "\"%.100s\" is neither a host's name nor an address", host);
    if (*to.name && inet_aton(to.name, &ipv4))
        to = (struct destination){ .address = address_from_ipv4(ipv4), .port = port };
    *ret = to;
    return 0;
}

int authority_parse(const char *text, uint16_t default_port, struct destination *ret,
                    struct error *err)
{
    char host[AUTHORITY_SIZE];
    if (!text_copy(host, sizeof(host), text))
        return error_set(err, EINVAL, "the host's name is too long");
    char *colon = strchr(*host == '[' ? strchrnul(host, ']') : host, ':');
    uint64_t port = default_port;
    if (colon)
        *colon = '\0';
    if ((colon && !text_to_u64(colon + 1, UINT16_MAX, &port)) || port == 0)
        return error_set(err, EINVAL, "\"%.100s\" needs a port from 1 to 65535", text);
    return destination_parse(host, (uint16_t)port, ret, err);
}

const char *authority_format(const struct destination *to, char ret[static AUTHORITY_SIZE])
{
    char address[INET6_ADDRSTRLEN];
    const char *host = *to->name ? to->name : address_format(to->address, address);
    text_format(ret, AUTHORITY_SIZE, strchr(host, ':') ? "[%s]" : "%s", host);
    size_t len = strlen(ret);
    if (to->port)
        text_format(ret + len, AUTHORITY_SIZE - len, ":%u", to->port);
    return ret;
}
