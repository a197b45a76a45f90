#pragma once
#include "api/bearer.h"
#include "api/handlers/volumes.h"

/* For ACCESS_VOLUME_TOKEN. */
must_check int e2b_admit_to_volume(struct call *call, struct bearer *bearer, struct error *err);

/* A create's `volumeMounts`, for `sandbox_spec.volumes`. */
must_check int e2b_read_volume_mounts(const json_t *body, json_t **ret, struct error *err);

/* A sandbox's `volumeMounts`. NULL, after logging why, if they cannot be read. */
json_t *e2b_volume_mounts(struct engine *engine, const char *sandbox_id);

route_handler handle_e2b_volume_create, handle_e2b_volume_list, handle_e2b_volume_get;
