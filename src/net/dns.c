#include "net/dns.h"

#include <arpa/nameser.h>
#include <ctype.h>
#include <string.h>

#define FLAG_RESPONSE 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_RECURSE 0x0100
#define FLAG_RECURSES 0x0080
#define TTL_S 5
#define OPTION_ERROR 15 /* RFC 8914, as are the next two */
#define ERROR_OTHER 0
#define ERROR_BLOCKED 15
#define WHY_MAX 200

enum {
    AT_FLAGS = 2,
    AT_QUESTIONS = 4,
    AT_ADDITIONAL = 10
};

static unsigned get16(const uint8_t *at)
{
    return (unsigned)at[0] << 8 | at[1];
}

static uint8_t *put16s(uint8_t *at, const size_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        *at++ = (uint8_t)(values[i] >> 8);
        *at++ = (uint8_t)values[i];
    }
    return at;
}

#define PUT16(at, ...)                                                                             \
    put16s(at, (const size_t[]){ __VA_ARGS__ }, ARRAY_LEN(((const size_t[]){ __VA_ARGS__ })))

bool dns_parse(const uint8_t *message, size_t len, struct dns_query *ret)
{
    if (len < NS_HFIXEDSZ || get16(message + AT_FLAGS) & (FLAG_RESPONSE | FLAG_OPCODE) ||
        get16(message + AT_QUESTIONS) != 1)
        return false;
    struct dns_query query = { message, .extended = get16(message + AT_ADDITIONAL) > 0 };
    size_t at = NS_HFIXEDSZ, written = 0;
    bool plain = true;
    while (at < len && message[at]) {
        size_t label = message[at++];
        if (label > NS_MAXLABEL || label > len - at ||
            written + (written > 0) + label >= sizeof(query.name))
            return false;
        if (written > 0)
            query.name[written++] = '.';
        for (; label > 0; label--, at++) {
            plain &= isalnum(message[at]) || message[at] == '-' || message[at] == '_';
            query.name[written++] = (char)tolower(message[at]);
        }
    }
    query.question_end = at + 1 + NS_QFIXEDSZ;
    if (query.question_end > len)
        return false;
    if (!plain)
        *query.name = '\0';
    query.wants_ipv4 = get16(message + at + 1) == ns_t_a;
    *ret = query;
    return true;
}

static uint8_t *put_reason(uint8_t *at, enum name_verdict verdict, const char *why)
{
    size_t len = strnlen(why, WHY_MAX);
    *at++ = 0; /* the root's name */
    at = PUT16(at, ns_t_opt, DNS_MESSAGE_MAX, 0, 0, 6 + len, OPTION_ERROR, 2 + len,
               verdict == NAME_REFUSED ? ERROR_BLOCKED : ERROR_OTHER);
    return mempcpy(at, why, len);
}

size_t dns_answer(const struct dns_query *query, enum name_verdict verdict, struct in_addr address,
                  const char *why, uint8_t ret[static DNS_MESSAGE_MAX])
{
    /* Not ns_r_refused: resolvers take that for a passing fault, and programs try for minutes. */
    static const unsigned codes[] = {
        [NAME_ALLOWED] = ns_r_noerror,
        [NAME_UNKNOWN] = ns_r_nxdomain,
        [NAME_REFUSED] = ns_r_nxdomain,
        [NAME_FAILED] = ns_r_servfail,
    };
    bool answers = verdict == NAME_ALLOWED && query->wants_ipv4;
    bool explains = verdict != NAME_ALLOWED && query->extended;
    unsigned flags =
        FLAG_RESPONSE | FLAG_RECURSES | (get16(query->message + AT_FLAGS) & FLAG_RECURSE);
    uint8_t *end = mempcpy(ret, query->message, query->question_end);
    PUT16(ret + AT_FLAGS, flags | codes[verdict], 1, answers, 0, explains);
    if (answers) {
        end =
            PUT16(end, NS_CMPRSFLGS << 8 | NS_HFIXEDSZ, ns_t_a, ns_c_in, 0, TTL_S, sizeof(address));
        end = mempcpy(end, &address, sizeof(address));
    }
    return (size_t)((explains ? put_reason(end, verdict, why) : end) - ret);
}
