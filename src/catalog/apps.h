/* The row of each app, and what has been read of its output. Both go with their sandbox. */
#pragma once
#include "catalog/sandboxes.h"

#define APP_NAME_SIZE 64
#define APPS_MAX 32 /* in a sandbox */

/* Stored: never renumber. Only in the second and third may it have a process. */
enum app_state {
    APP_WAITING = 0, /* to be started, from `retry_ms` on */
    APP_STARTING = 1,
    APP_RUNNING = 2,
    APP_FAILED = 3,
    APP_STOPPED = 4,
};

struct app_row {
    char sandbox[ID_SIZE];
    char name[APP_NAME_SIZE];
    uint16_t port;
    enum app_state state;
    int64_t created_ms;
    int64_t run_ms;     /* when its latest process started, which tells that from any other */
    int64_t healthy_ms; /* when that first passed its check, or 0 */
    int64_t retry_ms;
    int64_t tries; /* restarts since it was last healthy for a while */
    int64_t starts, crashes, restarts;
    json_t *spec, *failure; /* an object; an object or null */
};

void app_row_done(struct app_row *row);

/* -EEXIST if the name or the port is taken, -EMLINK past APPS_MAX. */
must_check int apps_add(struct db *db, const struct app_row *row, struct error *err);

/* By name, or if that is NULL by port. -ESRCH for none. Releases what `ret` held. */
must_check int apps_get(struct db *db, const char *sandbox, const char *name, uint16_t port,
                        struct app_row *ret, struct error *err);

/* By name. `visit` is called with the database locked, and borrows the row. */
typedef int app_visitor(const struct app_row *row, void *context, struct error *err);
must_check int apps_list(struct db *db, const char *sandbox, app_visitor *visit, void *context,
                         struct error *err);

must_check int apps_update(struct db *db, const struct app_row *row, struct error *err);
must_check int apps_remove(struct db *db, const struct app_row *row, struct error *err);

/* In a cluster: sandboxes to be woken, because their apps went down with a node. Adding one with no
 * apps does nothing. The last appends ids, of those that are adrift or else of this node's. */
must_check int revivals_add(struct db *db, const char *sandbox, struct error *err);
must_check int revivals_remove(struct db *db, const char *sandbox, struct error *err);
must_check int revivals_due(struct db *db, bool adrift, struct buf *ids, struct error *err);

#define APP_LOG_MAX (64 * KIB)

struct app_log {
    struct buf text;   /* the latest output of all its runs, as UTF-8 */
    int64_t end;       /* how much there has ever been */
    int64_t unscanned; /* how much of the end has yet to be searched for errors */
    int64_t run_ms;    /* the process that `read` is about */
    int64_t read[2];   /* of its two outputs */
    json_t *errors;    /* an array */
};

void app_log_done(struct app_log *log);

/* `ret` starts zeroed. */
must_check int apps_get_log(struct db *db, const struct app_row *row, struct app_log *ret,
                            struct error *err);
must_check int apps_put_log(struct db *db, const struct app_row *row, const struct app_log *log,
                            struct error *err);
