/* Lists of places: "example.com", "*.example.com", "*", "192.0.2.1" or "2001:db8::/32", each with
 * an optional ":443" or ":8000-8100", before which IPv6 needs brackets. */
#pragma once
#include "net/address.h"

#define RULES_MAX 1000

struct rule {
    enum {
        RULE_ANY,
        RULE_NAME,
        RULE_BELOW, /* names at any depth below `name`, and not that name itself */
        RULE_RANGE,
    } kind;
    char *name;
    struct range range;
    uint16_t low, high; /* ports */
};

/* Starts zeroed. */
struct rules {
    struct rule *items;
    size_t count;
};

/* What of a destination a rule may match. */
enum rule_match {
    MATCH_NAME = 1,
    MATCH_ADDRESS = 2,   /* unless it is a name's, and has not been chosen */
    MATCH_SOME_PORT = 4, /* port 0 matches any rule, and not only one that has every port */
};

/* -EINVAL says what is wrong with `text`. */
must_check int rules_add(struct rules *rules, const char *text, struct error *err);

bool rules_match(const struct rules *rules, const struct destination *to, enum rule_match how);

void rules_done(struct rules *rules);
