/* Opens a sandbox's HTTPS to the hosts that a rule names, and no other traffic, to add headers. A
 * rule is its owner's (header_rules.h) or that of a service that it is granted. Also has sandboxes
 * trust the operator's authorities, and the server's own while they have a rule. */
#pragma once
#include "gateway/grant.h"

/* Takes the two hooks of that name. Once, before engine_start(). */
void intercept_start(struct engine *engine, struct net *net, const struct grants *grants,
                     struct net_hooks *hooks);
