/* What E2B's API keeps about a sandbox that it has made or connected to. Forks get none of it. */
#pragma once
#include "catalog/sandboxes.h"

#define E2B_TOKEN_SIZE 49
#define E2B_HOST_SIZE 262

struct e2b_row {
    char id[ID_SIZE];
    char tenant[TENANT_SIZE]; /* the sandbox's; only read */
    char token[E2B_TOKEN_SIZE], traffic_token[E2B_TOKEN_SIZE];
    char template[IMAGE_NAME_SIZE];
    bool is_public;           /* its ports need no token */
    char mask[E2B_HOST_SIZE]; /* the Host that its servers see, or empty */
};

/* Leaves a row that is there already as it is. */
must_check int e2b_rows_add(struct db *db, const struct e2b_row *row, struct error *err);

/* Both give -ENOENT for none. `fits` is called with the database locked, for the newest first. */
must_check int e2b_rows_get(struct db *db, const char *id, struct e2b_row *ret, struct error *err);
must_check int e2b_rows_search(struct db *db, bool (*fits)(const char *token, void *context),
                               void *context, struct e2b_row *ret, struct error *err);
