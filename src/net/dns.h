/* The little of DNS that a sandbox is answered in. Queries are untrusted. */
#pragma once
#include "net/station.h"

#define DNS_MESSAGE_MAX 512 /* of an answer. Only so much of a query is read */

struct dns_query {
    const uint8_t *message; /* borrowed */
    size_t question_end;
    char name[HOST_NAME_SIZE]; /* in lower case; empty if it has what no host's name has */
    bool wants_ipv4;
    bool extended; /* the asker knows EDNS */
};

/* False for anything but a query with one question. */
must_check bool dns_parse(const uint8_t *message, size_t len, struct dns_query *ret);

/* Returns the answer's length. `address` is for NAME_ALLOWED, and `why` for the rest. */
size_t dns_answer(const struct dns_query *query, enum name_verdict verdict, struct in_addr address,
                  const char *why, uint8_t ret[static DNS_MESSAGE_MAX]);
