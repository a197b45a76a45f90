/* Keeps sandboxes off the host and its own networks, whatever their policy. */
#pragma once
#include "net/address.h"

/* Why the address is not public, as in "10.0.0.1 is a private address", or NULL. */
const char *guard_objection(struct in6_addr address);

/* The same for a name that only somebody else can resolve. */
const char *guard_name_objection(const char *name);
