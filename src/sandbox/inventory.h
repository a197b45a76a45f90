/* What sandboxes there are. Nothing here wakes one, or counts as its activity. */
#pragma once
#include "sandbox/sandbox.h"

struct sandbox_info {
    struct sandbox_row row;
    const struct instance_type *type; /* the one that applies */
    uint32_t idle_s;                  /* likewise */
    bool awake;
    json_t *metadata;
};

/* Start it zeroed. */
struct inventory {
    struct sandbox_info *items;
    size_t count;
};

enum sandbox_state {
    SANDBOX_ANY,
    SANDBOX_RUNNING,
    SANDBOX_SLEEPING,
    SANDBOX_PAUSED,
};

/* Newest first. A `state` takes the place of the selection's `among` or `except`. */
must_check int inventory_list(struct engine *engine, const struct sandbox_selection *selection,
                              enum sandbox_state state, struct inventory *ret, struct error *err);

/* An inventory of one. */
must_check int inventory_of(const struct sandbox *sandbox, struct inventory *ret,
                            struct error *err);

void inventory_done(struct inventory *inventory);

/* An array of the names of its variables. NULL if memory ran out. */
json_t *sandbox_env_names(const struct sandbox *sandbox);
