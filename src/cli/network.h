/* The flags that describe a network policy, for every command that takes one. */
#pragma once
#include "cli/client/ask.h"

/* clang-format off */
#define NETWORK_FLAGS                                                                              \
    { "--network", "none|public", "reach nothing, or any public address" },                        \
    { "--allow", "PLACE", "reach only these: a name, *.name or CIDR, and any :PORT", true },       \
    { "--deny", "PLACE", "do not reach these", true },                                             \
    { "--max-bytes", "N", "cap its traffic, both ways together" },                                 \
    { "--max-connections", "N", "cap how many connections it ever makes" }
/* clang-format on */
#define NETWORK_FLAG_COUNT 5

/* Sets `object["network"]`, if any of those flags, which start at index `first`, was given. */
must_check int set_network(json_t *object, const struct invocation *in, int first,
                           struct error *err);
