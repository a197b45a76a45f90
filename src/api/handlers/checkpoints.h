#pragma once
#include "api/route.h"
#include "sandbox/checkpoint/checkpoint.h"

/* The checkpoint that `:checkpoint` names: by id, or on a sandbox's route by name too. */
must_check int call_find_checkpoint(struct call *call, struct checkpoint **ret, struct error *err);

/* Responds with the file at `path` as of the sandbox's checkpoint `id_or_name`. */
must_check int respond_with_old_file(struct call *call, const char *id_or_name, const char *path,
                                     struct error *err);
