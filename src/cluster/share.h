/* Work that any one node could do, and that should not all fall to the first to see it. */
#pragma once
#include "cluster/cluster.h"

/* Whether the work of that name falls to this node, among those that are fit to take more. Asks
 * nobody, so for a moment two nodes may think so, or none: it is no claim. True if it is alone. */
bool cluster_is_my_share(const char *name);
