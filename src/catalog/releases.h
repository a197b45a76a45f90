/* A deploy is the releases that share a name. A release keeps its checkpoint from collection.
 *
 *   deploying  at most one of a name; then live or failed
 *   live       likewise; then retired
 *   removed    it has lost its name, and goes once its sandbox has
 *
 * The row comes before the sandbox, whose name is the row's id, and outlasts it. */
#pragma once
#include "catalog/sandboxes.h"

#define DEPLOY_NAME_SIZE 64
#define DEPLOYS_MAX 200  /* of a tenant */
#define RELEASES_KEPT 10 /* of a name: this many that have served, and as many that failed */

struct release_row {
    char id[ID_SIZE], tenant[TENANT_SIZE], name[DEPLOY_NAME_SIZE];
    char state[16];
    int64_t number;
    int64_t previous; /* the number that a rollback from it goes to, or 0 */
    int64_t copy_of;  /* for a rollback, the number that it went to; else 0 */
    char checkpoint[ID_SIZE], image[IMAGE_NAME_SIZE];
    char sandbox[ID_SIZE]; /* empty until it is live */
    bool has_sandbox;      /* or may have */
    bool keep_host;
    uint16_t port;
    int64_t idle_s; /* as a sandbox's */
    int64_t created_ms, drain_until_ms;
    json_t *spec, *failure; /* as an app's */
};

void release_row_done(struct release_row *row);

/* Gives it its number and, unless it is a copy, the live one as `previous`. -EBUSY while another is
 * deploying or if the tenant does not hold the name, -EMLINK past DEPLOYS_MAX. */
must_check int releases_add(struct db *db, struct release_row *row, struct error *err);

/* With a `number` of 0, the live one. Returns how many it found. */
must_check int releases_get(struct db *db, const char *tenant, const char *name, int64_t number,
                            struct release_row *ret, struct error *err);

/* The same among all tenants, with only `tenant`, `sandbox`, `port` and `keep_host`. */
must_check int releases_route(struct db *db, const char *name, struct release_row *ret,
                              struct error *err);

/* Called with the database locked, and borrows the row. */
typedef int release_visitor(const struct release_row *row, void *context, struct error *err);

/* By name, and then newest first. With `name` NULL, each name's live and newest. */
must_check int releases_list(struct db *db, const char *tenant, const char *name,
                             release_visitor *visit, void *context, struct error *err);

/* Makes it live and retires the one that was, at one stroke. */
must_check int releases_promote(struct db *db, const struct release_row *row,
                                int64_t drain_until_ms, struct error *err);

/* Those that are deploying, on this node or adrift: as many ids as `ids` has room for. */
must_check int releases_unfinished(struct db *db, struct buf *ids, struct error *err);

/* Gives up its checkpoint, if it is still deploying. */
must_check int releases_fail(struct db *db, const char *id, const json_t *failure,
                             struct error *err);

/* Returns how many. -EBUSY while one is deploying. */
must_check int releases_remove(struct db *db, const char *tenant, const char *name,
                               struct error *err);

/* The first after the id `after` whose sandbox has to go. Returns how many it found. */
must_check int releases_next_spent(struct db *db, const char *after, struct release_row *ret,
                                   struct error *err);

/* Its log and errors, as JSON, for when its sandbox has gone. */
must_check int releases_put_log(struct db *db, const char *id, const json_t *log,
                                struct error *err);
must_check int releases_get_log(struct db *db, const char *id, json_t **ret, struct error *err);

/* Notes that its sandbox has gone, and forgets those of its name that are no longer kept. */
must_check int releases_settle(struct db *db, const struct release_row *row, struct error *err);
