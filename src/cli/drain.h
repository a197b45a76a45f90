#pragma once
#include "cli/command.h"

#define FLAG_FOR_DRAIN_TIMEOUT                                                                     \
    {                                                                                              \
        "--timeout", "SECONDS", "stop after this long in any case (drain.timeout_s)"               \
    }

/* Drains the node with this name or id, or with NULL whichever server answers. Returns the exit
 * status. */
int drain_and_report(const struct invocation *in, const char *node);
