/* A fork that its parent's node cannot hold: it is full, or the child's volumes are elsewhere. The
 * request cannot be passed on, since the parent is here, so another node is asked for the child. */
#pragma once
#include "api/call.h"

/* After sandbox_create() or sandbox_fork() has failed with `err`, which stands unless another node
 * can do better. Neither of these is ever -EREMOTE. */
must_check int offshoot_find_place(struct call *call, const struct sandbox_spec *spec,
                                   char ret_node[static ID_SIZE], struct error *err);

/* `spec` has `from`, which must be durable. */
must_check int offshoot_create(struct call *call, const char *node, const struct sandbox_spec *spec,
                               char ret_id[static ID_SIZE], struct error *err);
