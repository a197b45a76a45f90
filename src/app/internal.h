/* What the files of this layer share. An app's lock comes before its sandbox's, and the
 * supervisor's after all others. */
#pragma once
#include "app/app.h"
#include "base/lock.h"
#include "sandbox/observer.h"
#include "sandbox/process.h"

#define APP_BUCKETS 256

/* An app that is running or in use. The rest are only rows. */
struct app {
    struct supervisor *supervisor;
    char sandbox[ID_SIZE];
    char name[APP_NAME_SIZE];

    pthread_mutex_t lock; /* held to change its rows or its process */
    struct sickness {
        int checks; /* that have failed in a row */
        int64_t since_ms;
    } sick;

    /* Under the supervisor's lock. */
    struct app *next;
    uint16_t port;
    unsigned holds;
    int64_t due_ms; /* of its next turn */
    bool in_turn, up;
    unsigned doubts;        /* a check counts only if none came while it ran */
    unsigned changes;       /* to `up` or to its state */
    pthread_cond_t changed; /* signals those */
    int exit_fd;            /* readable once its process has ended, or -1 */
};

struct supervisor {
    struct engine *engine;
    struct db *db;
    struct sandbox_observer observer;
    int epoll_fd, bell_fd;

    pthread_mutex_t lock;
    struct app *apps[APP_BUCKETS];
    unsigned turns; /* under way */
};

/* app.c. From the catalog alone, for a sandbox that is not this node's, and is not to become so. */

must_check int app_describe_remote(struct supervisor *supervisor, const struct sandbox_row *sandbox,
                                   const char *name, json_t **ret, struct error *err);

/* spec.c */

int64_t spec_number(const json_t *spec, const char *field);

/* supervisor.c */

must_check int app_hold(struct supervisor *supervisor, const char *sandbox, const char *name,
                        struct app **ret, struct error *err);
void app_done(struct app **pointer);

/* Both have it looked at now. The second also takes it not to be up. */
void app_prompt(struct app *app);
void app_unsettle(struct app *app);

/* Needs the app's lock. Brings it into line with its row, once, and arranges the next time. */
must_check int app_take_turn(struct app *app, struct error *err);

/* turn.c */

struct turn {
    struct app *app;
    struct sandbox *sandbox;
    struct app_row row;
    bool has_process;
    struct process_record process;

    bool up;         /* as it was, and then as it is */
    bool changed;    /* its row has */
    int64_t next_ms; /* when it needs another */
    int exit_fd;     /* for the app's, or -1 */
};

/* Wakes nothing. -ENOTCONN if the sandbox is not running. */
must_check int app_turn_run(struct turn *turn, struct error *err);
void turn_done(struct turn *turn);

/* log.c. Both need the app's lock. */

#define APP_PROCESS_ID_SIZE (sizeof(APP_PROCESS_PREFIX) + APP_NAME_SIZE)
const char *app_process_id(const struct app_row *row, char ret[static APP_PROCESS_ID_SIZE]);

/* Takes its process's new output into its log. Returns 1 with the record, or 0 if it has none. */
must_check int log_catch_up(struct db *db, struct sandbox *sandbox, const struct app_row *row,
                            struct process_record *ret, struct error *err);

/* The last error that its latest process gave, or NULL. */
json_t *log_last_error(struct db *db, const struct app_row *row);

/* health.c */

enum {
    HEALTH_CLOSED,    /* nothing accepts a connection */
    HEALTH_SILENT,    /* something does, and gives no HTTP status in time */
    HEALTH_LISTENING, /* all that is asked where there is no path */
};

/* Returns one of those, or the status of a GET of `path`, which may be empty. */
must_check int health_check(struct sandbox *sandbox, uint16_t port, const char *path,
                            struct error *err);
bool health_is_good(int health);

/* failure.c. Each gives an app's `failure`, and borrows `error`, which may be NULL. */

#define REASON_NO_CAPACITY "no_capacity"

json_t *failure_to_launch(const struct error *why);
json_t *failure_by_exit(const struct app_row *row, const struct process_exit *exit, json_t *error);
json_t *failure_by_health(const struct app_row *row, int health, json_t *error);
