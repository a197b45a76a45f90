/* The messages amount to these commands. Run as programs, they would take longer than a start.
 *
 *   ip address add 192.0.0.8 dev lo
 *   ip route add local default dev lo          and the same for IPv6
 *   table inet bothy { chain out { type nat hook output priority -100
 *       meta l4proto tcp ip daddr != { 127.0.0.0/8, 192.0.0.8 } redirect to :WIRE_OUTBOUND_PORT
 *       meta l4proto tcp ip6 daddr != ::1 redirect to :WIRE_OUTBOUND_PORT
 *       meta nfproto ipv4 udp dport 53 redirect to :53 } } */
#include "jail/redirect.h"

#include "wire/wires.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>

#define MESSAGES_SIZE 4096
#define LOOPBACK_INDEX 1
#define TABLE "bothy"
#define CHAIN "out"
#define NAT_PRIORITY (-100)
#define DNS_PORT 53

/* Without an address besides loopback's, getaddrinfo() takes IPv4 to be absent. This one is set
 * aside as a dummy (RFC 7600). */
#define OWN_ADDRESS 0xc0000008

/* Several messages, sent at once. */
struct batch {
    _Alignas(struct nlmsghdr) char bytes[MESSAGES_SIZE];
    size_t len;
    struct nlmsghdr *last;
};

static void *begin_message(struct batch *batch, uint16_t type, uint16_t flags, size_t head_size)
{
    batch->len += batch->last ? batch->last->nlmsg_len : 0;
    batch->last = mnl_nlmsg_put_header(batch->bytes + batch->len);
    batch->last->nlmsg_type = type;
    batch->last->nlmsg_flags = NLM_F_REQUEST | flags;
    return mnl_nlmsg_put_extra_header(batch->last, head_size);
}

/* The kernel acts during the send, and answers only with what went wrong. */
static int send_batch(int protocol, const struct batch *batch, struct error *err)
{
    cleanup(fd_done) int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
    if (fd < 0 || send(fd, batch->bytes, batch->len + batch->last->nlmsg_len, 0) < 0)
        return error_sys(err, "netlink");
    struct {
        struct nlmsghdr head;
        struct nlmsgerr body;
    } answer = { 0 };
    if (recv(fd, &answer, sizeof(answer), MSG_DONTWAIT) < 0 && errno == EAGAIN)
        return 0;
    errno = answer.body.error < 0 ? -answer.body.error : EPROTO;
    return error_sys(err, "netlink");
}

static void add_default_route(struct batch *batch, uint8_t family)
{
    struct rtmsg *route = begin_message(batch, RTM_NEWROUTE, NLM_F_CREATE, sizeof(*route));
    *route = (struct rtmsg){ .rtm_family = family,
                             .rtm_table = RT_TABLE_MAIN,
                             .rtm_protocol = RTPROT_BOOT,
                             .rtm_scope = RT_SCOPE_HOST,
                             .rtm_type = RTN_LOCAL };
    mnl_attr_put_u32(batch->last, RTA_OIF, LOOPBACK_INDEX);
}

static int route_everything_here(struct error *err)
{
    struct batch v4 = { 0 }, v6 = { 0 };
    struct ifaddrmsg *address = begin_message(&v4, RTM_NEWADDR, NLM_F_CREATE, sizeof(*address));
    *address = (struct ifaddrmsg){ .ifa_family = AF_INET,
                                   .ifa_prefixlen = 32,
                                   .ifa_index = LOOPBACK_INDEX };
    mnl_attr_put_u32(v4.last, IFA_LOCAL, htonl(OWN_ADDRESS));
    add_default_route(&v4, AF_INET);
    mnl_attr_put_u32(v4.last, RTA_PREFSRC, htonl(OWN_ADDRESS));
    if (send_batch(NETLINK_ROUTE, &v4, err) < 0)
        return error_wrap(err, "add a route");
    add_default_route(&v6, AF_INET6);
    int r = send_batch(NETLINK_ROUTE, &v6, err);
    return r == -EOPNOTSUPP || r == -EAFNOSUPPORT || r == -EACCES ? 0 : r; /* IPv6 is off */
}

static struct nlmsghdr *begin_nft(struct batch *batch, uint16_t type, uint16_t flags)
{
    bool bracket = type == NFNL_MSG_BATCH_BEGIN || type == NFNL_MSG_BATCH_END;
    struct nfgenmsg *head = begin_message(batch, bracket ? type : NFNL_SUBSYS_NFTABLES << 8 | type,
                                          flags, sizeof(*head));
    *head =
        (struct nfgenmsg){ .nfgen_family = NFPROTO_INET, .res_id = htons(NFNL_SUBSYS_NFTABLES) };
    return batch->last;
}

/* One expression: its name, up to four numbers, and perhaps a value. */
struct step {
    const char *name;
    struct {
        uint16_t type;
        uint32_t value;
    } numbers[4];
    uint16_t value_type;
    const void *value;
    size_t value_len;
};

/* clang-format off */
#define BYTES(...) (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ })
#define PORT(number) BYTES((number) >> 8, (number) & 0xff)
#define META(key) { "meta", { { NFTA_META_DREG, NFT_REG_1 }, { NFTA_META_KEY, key } } }
#define HEADER(base, offset, len)                                                                  \
    { "payload", { { NFTA_PAYLOAD_DREG, NFT_REG_1 }, { NFTA_PAYLOAD_BASE, base },                  \
                   { NFTA_PAYLOAD_OFFSET, offset }, { NFTA_PAYLOAD_LEN, len } } }
#define COMPARE(op, ...) { "cmp", { { NFTA_CMP_SREG, NFT_REG_1 }, { NFTA_CMP_OP, op } }, NFTA_CMP_DATA, __VA_ARGS__ }
#define IS(...) COMPARE(NFT_CMP_EQ, __VA_ARGS__)
#define IS_NOT(...) COMPARE(NFT_CMP_NEQ, __VA_ARGS__)
#define REDIRECT(port)                                                                             \
    { "immediate", { { NFTA_IMMEDIATE_DREG, NFT_REG_1 } }, NFTA_IMMEDIATE_DATA, PORT(port) },      \
    { "redir", { { NFTA_REDIR_REG_PROTO_MIN, NFT_REG_1 } } }

static const struct step rules[][12] = {
    { META(NFT_META_L4PROTO), IS(BYTES(IPPROTO_TCP)), META(NFT_META_NFPROTO), IS(BYTES(NFPROTO_IPV4)),
      HEADER(NFT_PAYLOAD_NETWORK_HEADER, 16, 1), IS_NOT(BYTES(127)),
      HEADER(NFT_PAYLOAD_NETWORK_HEADER, 16, 4), IS_NOT(BYTES(192, 0, 0, 8)),
      REDIRECT(WIRE_OUTBOUND_PORT) },
    { META(NFT_META_L4PROTO), IS(BYTES(IPPROTO_TCP)), META(NFT_META_NFPROTO), IS(BYTES(NFPROTO_IPV6)),
      HEADER(NFT_PAYLOAD_NETWORK_HEADER, 24, 16), IS_NOT(&in6addr_loopback, 16),
      REDIRECT(WIRE_OUTBOUND_PORT) },
    { META(NFT_META_L4PROTO), IS(BYTES(IPPROTO_UDP)), META(NFT_META_NFPROTO), IS(BYTES(NFPROTO_IPV4)),
      HEADER(NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2), IS(PORT(DNS_PORT)),
      REDIRECT(DNS_PORT) },
};
/* clang-format on */

static void add_step(struct nlmsghdr *message, const struct step *step)
{
    struct nlattr *element = mnl_attr_nest_start(message, NFTA_LIST_ELEM);
    mnl_attr_put_strz(message, NFTA_EXPR_NAME, step->name);
    struct nlattr *data = mnl_attr_nest_start(message, NFTA_EXPR_DATA);
    for (size_t i = 0; i < ARRAY_LEN(step->numbers) && step->numbers[i].type; i++)
        mnl_attr_put_u32(message, step->numbers[i].type, htonl(step->numbers[i].value));
    if (step->value) {
        struct nlattr *value = mnl_attr_nest_start(message, step->value_type);
        mnl_attr_put(message, NFTA_DATA_VALUE, step->value_len, step->value);
        mnl_attr_nest_end(message, value);
    }
    mnl_attr_nest_end(message, data);
    mnl_attr_nest_end(message, element);
}

static void add_chain(struct batch *batch)
{
    mnl_attr_put_strz(begin_nft(batch, NFT_MSG_NEWTABLE, NLM_F_CREATE), NFTA_TABLE_NAME, TABLE);
    struct nlmsghdr *chain = begin_nft(batch, NFT_MSG_NEWCHAIN, NLM_F_CREATE);
    mnl_attr_put_strz(chain, NFTA_CHAIN_TABLE, TABLE);
    mnl_attr_put_strz(chain, NFTA_CHAIN_NAME, CHAIN);
    mnl_attr_put_strz(chain, NFTA_CHAIN_TYPE, "nat");
    struct nlattr *hook = mnl_attr_nest_start(chain, NFTA_CHAIN_HOOK);
    mnl_attr_put_u32(chain, NFTA_HOOK_HOOKNUM, htonl(NF_INET_LOCAL_OUT));
    mnl_attr_put_u32(chain, NFTA_HOOK_PRIORITY, htonl((uint32_t)NAT_PRIORITY));
    mnl_attr_nest_end(chain, hook);
}

static void add_rule(struct batch *batch, const struct step *steps)
{
    struct nlmsghdr *rule = begin_nft(batch, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND);
    mnl_attr_put_strz(rule, NFTA_RULE_TABLE, TABLE);
    mnl_attr_put_strz(rule, NFTA_RULE_CHAIN, CHAIN);
    struct nlattr *list = mnl_attr_nest_start(rule, NFTA_RULE_EXPRESSIONS);
    for (; steps->name; steps++)
        add_step(rule, steps);
    mnl_attr_nest_end(rule, list);
}

int redirect_set_up(struct error *err)
{
    struct batch batch = { 0 };
    begin_nft(&batch, NFNL_MSG_BATCH_BEGIN, 0);
    add_chain(&batch);
    for (size_t i = 0; i < ARRAY_LEN(rules); i++)
        add_rule(&batch, rules[i]);
    begin_nft(&batch, NFNL_MSG_BATCH_END, 0);
    if (send_batch(NETLINK_NETFILTER, &batch, err) < 0)
        return error_wrap(err, "add the nftables rules");
    return route_everything_here(err);
}
