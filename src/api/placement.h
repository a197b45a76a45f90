/* Which node does new work. Each of these returns -EREMOTE if another should, and so must come
 * before any effect. On one machine none ever does. */
#pragma once
#include "api/route.h"
#include "cluster/cluster.h"

/* In a reply, the node that answered. In a request that makes something, where to make it. */
#define NODE_HEADER "Bothy-Node"

/* sandbox_create(), where there is room and the files are at hand. */
must_check int placement_create(struct call *call, const struct sandbox_spec *spec,
                                struct sandbox **ret, struct error *err);

/* Before the handler of a route that begins a repair, an agent, a build or a remote. 0 for any
 * other. */
must_check int placement_begin(struct call *call, const struct route *route, struct error *err);

/* After that handler has failed with `err`, which stands unless another node has what it lacked. */
must_check int placement_retry(struct call *call, const struct route *route, struct error *err);

/* The same for a failure that only this node would have, whatever the request: it is draining, or
 * its disk is full. What is this node's own comes back, and is then refused. */
must_check int placement_divert(struct call *call, struct error *err);

/* Whether there is another node with room, and the best of them. */
must_check int placement_find_room(struct call *call, struct node *ret, struct error *err);
