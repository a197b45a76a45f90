/* The body of a request for a repair: JSON with `files`, or a tar stream with `?options=JSON`. */
#pragma once
#include "api/call.h"
#include "repair/task/load.h"

/* Gives the task, and the request's object less its files. -EAGAIN while other tasks hold the
 * memory that this one needs; a task holds its share until task_done(). */
must_check int repair_upload_read(struct call *call, json_t **ret_options, struct full_task **ret,
                                  struct error *err);

/* Only the `files` of such a body, for a task that is to be stored. */
must_check int repair_upload_files(struct call *call, const json_t *list, struct files *ret,
                                   struct error *err);

/* For other routes that take a tar stream in the same way. */
bool upload_is_tar(const struct call *call);
must_check int upload_read_options(struct call *call, json_t **ret, struct error *err);
