/* An owner's header rules: {"HOST[:PORT]": {"headers": {"NAME": "VALUE"}, "redact": false}}, kept
 * as the member HEADER_RULES_MEMBER of a sandbox's access. The values are secrets. */
#pragma once
#include "base/json.h"
#include "gateway/upstream.h"

#define HEADER_RULES_MEMBER "header_rules"
#define HEADER_RULES_MAX 64
#define RULE_HEADERS_MAX 16
#define RULE_NAME_MAX 128
#define RULE_VALUE_MAX (8 * KIB)
#define RULE_SECRET_MIN 8 /* a shorter value would be found all over a reply */
#define HTTPS_PORT 443

/* Checks `given`, and gives a new reference to what is to be stored. -EINVAL says what is wrong,
 * and never holds a value. Makes the server's authority if need be. */
must_check int header_rules_check(json_t *given, json_t **ret, struct error *err);

/* The same with the headers' names alone. `stored` may be NULL. NULL if memory ran out. */
json_t *header_rules_describe(json_t *stored);

/* Borrowed from `stored`, which may be NULL; or NULL. */
json_t *header_rules_find(const json_t *stored, const char *host, uint16_t port);

/* What to hide of a header's value: all of it but an Authorization's scheme; and the last of
 * several words, which a host may send back alone. Each is a tail of `value`, or NULL if that is
 * short. */
const char *header_credentials(const char *name, const char *value);
const char *header_last_word(const char *value);

/* A rule as upstream_forward() takes it. Borrows from the rule. */
struct rule_effect {
    struct upstream_header headers[RULE_HEADERS_MAX + 1];
    const char *secrets[2 * RULE_HEADERS_MAX + 1];
};

struct rule_effect rule_effect(json_t *rule);

/* Splits "NAME[:PORT]", as in a Host header. The name comes in lower case, with no final dot. False
 * for anything else, an address too. */
must_check bool rule_split_host(const char *text, char ret_name[static HOST_NAME_SIZE],
                                uint16_t *ret_port);
