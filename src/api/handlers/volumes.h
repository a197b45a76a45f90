/* Volumes. The handlers of their files serve E2B's routes too. */
#pragma once
#include "api/route.h"
#include "sandbox/volume.h"

extern const struct failure volume_failures[];

/* The one that `:volume` names; and a new one, of the body's `name`. */
must_check int call_find_volume(struct call *call, struct volume *ret, struct error *err);
must_check int call_create_volume(struct call *call, struct volume *ret, struct error *err);

route_handler handle_volume_create, handle_volume_list, handle_volume_get, handle_volume_delete;
route_handler handle_volume_mounts;
route_handler handle_volume_read, handle_volume_write, handle_volume_entries, handle_volume_mkdir;
route_handler handle_volume_stat, handle_volume_change, handle_volume_remove;
