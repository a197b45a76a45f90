/* Watches that are asked for their changes now and then, with no connection held meanwhile. One
 * lasts through a pause, and ends when the sandbox's processes do or the server stops. An id that
 * is not one of that sandbox's is -ENOENT. */
#pragma once
#include "base/random.h"
#include "sandbox/files.h"

#define WATCHERS_MAX 64 /* in a sandbox */

/* As files_watch(). -EOVERFLOW past the limit. */
must_check int watcher_create(const struct behalf *who, const json_t *request,
                              char ret_id[static ID_SIZE], struct error *err);

/* Gets watch_next()'s "change" and "overflow", and once, with no data, "gone" for the directory. */
typedef int watcher_visitor(void *context, const char *name, const json_t *event,
                            struct error *err);

/* Visits all that has happened since the last call, up to a limit; the rest waits for the next. */
must_check int watcher_collect(struct sandbox *sandbox, const char *id, watcher_visitor *visit,
                               void *context, struct error *err);

must_check int watcher_remove(struct sandbox *sandbox, const char *id, struct error *err);

/* For the engine, once the processes of the sandbox with that id have ended. */
void watchers_drop(const char *sandbox);
