/* Addresses that stand for names, so that policy meets the name when a program connects.
 *
 * They lie in 240.0.0.0/5, which no network uses, and come from a hash of the name. So one that a
 * program has kept over a restart of the server is unknown or the same, and hardly ever another's.
 */
#pragma once
#include "net/station.h"

#define ALIASES_MAX 4096 /* past this, the oldest is forgotten */

/* Starts zeroed. Not locked. */
struct aliases {
    struct alias *items;
    size_t count, oldest;
};

must_check int aliases_add(struct aliases *aliases, const char *name, struct in_addr *ret,
                           struct error *err);

/* Sets `name` or `forgotten`, if the address is in that range. */
void aliases_explain(const struct aliases *aliases, struct destination *to);

void aliases_done(struct aliases *aliases);
