/* envd's filesystem service and /files, over sandbox/files.h. */
#pragma once
#include "api/e2b/connect.h"
#include "sandbox/files.h"

#define METADATA_PREFIX "user.e2b." /* of the attributes that hold a file's metadata */
#define FILES_REPLY_MAX (64 * MIB)

extern const struct failure file_failures[];

route_handler handle_e2b_stat, handle_e2b_make_dir, handle_e2b_move, handle_e2b_remove;
route_handler handle_e2b_list_dir, handle_e2b_download, handle_e2b_upload, handle_e2b_watch_dir;
route_handler handle_e2b_watcher_create, handle_e2b_watcher_events, handle_e2b_watcher_remove;

/* The user that a Connect call names. It must not move. */
struct actor {
    struct behalf who;
    char user[CONNECT_USER_SIZE];
};
must_check int actor_read(const struct call *call, struct actor *ret, struct error *err);

/* The path in a message's field, where none means the working directory. */
must_check int message_path(struct call *call, const json_t *message, const char *field,
                            const char **ret, struct error *err);

/* E2B's form of a detailed entry. NULL if memory ran out. */
json_t *e2b_entry(const json_t *entry);

/* A reply of the form {"NAME":[...]}, which is built as text because it can be long. */
struct buf list_begin(const char *name);
must_check int list_add(struct buf *list, json_t *item, struct error *err); /* takes it over */
must_check int list_respond(struct call *call, struct buf *list, struct error *err);
