/* The task's directory, which only the command line can see: the server may be elsewhere. */
#pragma once
#include "base/json.h"

/* Its files, as POST /v1/repairs takes them. Leaves out .git, caches, special files, and symlinks
 * that lead out of it. */
must_check int task_dir_read(int dir_fd, json_t **ret, struct error *err);

/* Writes a report's `changed` files, all or none, keeping modes and owners. Refuses unless each is
 * still what task_dir_read() gave in `sent`. */
must_check int task_dir_apply(int dir_fd, const json_t *sent, const json_t *changed,
                              struct error *err);
