/* Ports that have an address, and the names that tunnels and deploys share among all tenants. A
 * sandbox's go as soon as it is marked as deleted. */
#pragma once
#include "catalog/sandboxes.h"

#define PREVIEWS_MAX 128    /* of one sandbox */
#define HOST_NAMES_MAX 1000 /* of one tenant */
#define PREVIEW_LABEL_SIZE 64
#define PREVIEW_TOKEN_SIZE 31 /* what a label has left after a port and an id */

struct db;

struct preview_row {
    char id[ID_SIZE], sandbox[ID_SIZE], tenant[TENANT_SIZE];
    uint16_t port;
    bool tunnel, keep_host;
    char token[PREVIEW_TOKEN_SIZE], name[PREVIEW_LABEL_SIZE]; /* one of them is empty */
    int64_t created_ms;
};

struct preview_rows {
    struct preview_row rows[PREVIEWS_MAX];
    size_t count;
};

/* Adds `row` and takes its name or, if the port has one of that kind, replaces `row` by that.
 * -EEXIST if the name is taken, -EMLINK past a limit. */
must_check int previews_add(struct db *db, struct preview_row *row, struct error *err);

/* A sandbox's, by port. With a `port` of 0, all. */
must_check int previews_list(struct db *db, const char *sandbox, uint16_t port,
                             struct preview_rows *ret, struct error *err);

/* Returns 1, or 0 if there is none. */
must_check int previews_find_named(struct db *db, const char *name, struct preview_row *ret,
                                   struct error *err);

must_check int previews_remove(struct db *db, const struct preview_row *row, struct error *err);

/* Names that are no tunnel's. The first succeeds again for the same tenant, and fails as
 * previews_add() does. The second returns 1 if the tenant had it. */
must_check int host_names_claim(struct db *db, const char *tenant, const char *name,
                                struct error *err);
must_check int host_names_release(struct db *db, const char *tenant, const char *name,
                                  struct error *err);
