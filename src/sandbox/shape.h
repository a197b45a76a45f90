/* Instance types, and smaller ones cut from them: "TYPE/CORESxMB" has those cores and that memory
 * at most, and TYPE's other limits. */
#pragma once
#include "sandbox/engine.h"

/* Lives for ever. NULL if there is none of that name. */
const struct instance_type *shape_find(const struct engine *engine, const char *name);

/* The name of one with that much, cut from the default type if that has enough, or else from the
 * one with the least memory that has. 0 leaves a figure to the type. -EINVAL if none has enough. */
must_check int shape_choose(const struct engine *engine, uint32_t cores, uint32_t memory_mb,
                            char ret[static INSTANCE_TYPE_NAME_SIZE], struct error *err);
