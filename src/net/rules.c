#include "net/rules.h"

#include "base/text.h"

#include <arpa/inet.h>

#define RULE_TEXT_SIZE (HOST_NAME_SIZE + sizeof("*.:65535-65535"))

static bool parse_ports(char *text, struct rule *rule)
{
    const char *first = strsep(&text, "-");
    uint64_t low, high;
    if (!text_to_u64(first, UINT16_MAX, &low) ||
        !text_to_u64(text ? text : first, UINT16_MAX, &high))
        return false;
    rule->low = (uint16_t)low;
    rule->high = (uint16_t)high;
    return low > 0 && low <= high;
}

/* Only the usual spellings: whoever writes 010.0.0.1 in a rule hardly means 8.0.0.1. */
static bool parse_range(char *text, struct range *ret)
{
    const char *address = strsep(&text, "/");
    struct in_addr ipv4;
    unsigned skipped = 0;
    if (inet_pton(AF_INET, address, &ipv4) == 1) {
        ret->first = address_from_ipv4(ipv4);
        skipped = IPV4_PREFIX_BITS;
    } else if (inet_pton(AF_INET6, address, &ret->first) != 1) {
        return false;
    }
    uint64_t bits = 128 - skipped;
    if (text && !text_to_u64(text, bits, &bits))
        return false;
    ret->bits = skipped + (unsigned)bits;
    return true;
}

/* No top-level domain is a number, so such a name is a slip in an address. */
static bool ends_in_number(const char *name)
{
    const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
    struct in_addr ignored;
    return last[strspn(last, DIGITS)] == '\0' || inet_aton(last, &ignored);
}

static bool parse_place(char *text, struct rule *rule, char name[static HOST_NAME_SIZE])
{
    if (streq(text, "*"))
        return true;
    const char *domain = text_after(text, "*.");
    if (name_parse(domain ? domain : text, name) && !ends_in_number(name)) {
        rule->kind = domain ? RULE_BELOW : RULE_NAME;
        return true;
    }
    rule->kind = RULE_RANGE;
    return parse_range(text, &rule->range);
}

static bool parse_rule(char *text, struct rule *rule, char name[static HOST_NAME_SIZE])
{
    char *ports = text;
    if (*text == '[') {
        text = strsep(&ports, "]") + 1;
        if (!ports || (*ports && *ports != ':'))
            return false;
        ports = *ports ? ports + 1 : NULL;
    } else if (strchr(text, ':') == strrchr(text, ':')) {
        strsep(&ports, ":");
    } else {
        ports = NULL;
    }
    return (!ports || parse_ports(ports, rule)) && parse_place(text, rule, name);
}

int rules_add(struct rules *rules, const char *text, struct error *err)
{
    char copy[RULE_TEXT_SIZE], name[HOST_NAME_SIZE] = "";
    struct rule rule = { RULE_ANY, .high = UINT16_MAX };
    if (!text_copy(copy, sizeof(copy), text) || !parse_rule(copy, &rule, name))
        return error_set(err, EINVAL,
                         "\"%.100s\" is not like example.com, *.example.com, 192.0.2.0/24 or *, "
                         "with or without :443 or :8000-8100",
                         text);
    if (rules->count == RULES_MAX)
        return error_set(err, EINVAL, "a list may have %d entries", RULES_MAX);
    struct rule *grown = reallocarray(rules->items, rules->count + 1, sizeof(*grown));
    if (grown)
        rules->items = grown;
    if (!grown || !(rule.name = strdup(name)))
        return error_memory(err);
    rules->items[rules->count++] = rule;
    return 0;
}

static bool matches_port(const struct rule *rule, uint16_t port, enum rule_match how)
{
    if (port == 0)
        return how & MATCH_SOME_PORT || (rule->low <= 1 && rule->high == UINT16_MAX);
    return rule->low <= port && port <= rule->high;
}

static bool matches_place(const struct rule *rule, const struct destination *to,
                          enum rule_match how)
{
    switch (rule->kind) {
    case RULE_NAME:
        return how & MATCH_NAME && streq(to->name, rule->name);
    case RULE_BELOW:
        return how & MATCH_NAME && name_is_below(to->name, rule->name);
    case RULE_RANGE:
        return how & MATCH_ADDRESS && !(*to->name && IN6_IS_ADDR_UNSPECIFIED(&to->address)) &&
               range_has(&rule->range, to->address);
    case RULE_ANY:
        break;
    }
    return true;
}

bool rules_match(const struct rules *rules, const struct destination *to, enum rule_match how)
{
    for (size_t i = 0; i < rules->count; i++)
        if (matches_port(&rules->items[i], to->port, how) &&
            matches_place(&rules->items[i], to, how))
            return true;
    return false;
}

void rules_done(struct rules *rules)
{
    while (rules->count > 0)
        free(rules->items[--rules->count].name);
    mem_done(&rules->items);
}
