/* What a sandbox may reach: a JSON object whose members belong to the layers above, one each. The
 * engine stores it, and hands it down to checkpoints and forks. A new sandbox's members are those
 * of its spec, or else of its checkpoint, or else the engine's defaults. */
#pragma once
#include "sandbox/sandbox.h"

#define SANDBOX_ACCESS_MAX (128 * KIB) /* as JSON */

/* The engine's own member, in a sandbox made from a checkpoint: the id of its first ancestor. */
#define ACCESS_ORIGIN "origin"

/* A new reference to a value that must not be changed, or NULL. A NULL `member` gives the whole
 * object. Never blocks for long. */
json_t *sandbox_access(struct sandbox *sandbox, const char *member);

/* The same by id, for a sandbox that has processes. Does not count as activity. */
json_t *sandbox_access_by_id(struct engine *engine, const char *id, const char *member);

/* Whether it was made to reach nothing, for good. It then has no member of the layers above, and
 * none of their defaults. */
bool sandbox_is_offline(struct sandbox *sandbox);

/* Borrows `value`; NULL removes the member. Synced on return. -EPERM if the sandbox is offline. */
must_check int sandbox_set_access(struct sandbox *sandbox, const char *member, json_t *value,
                                  struct error *err);
