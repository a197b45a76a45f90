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

/* Leaves a row that is there already as it is. `request`, which is optional, names the create. */
must_check int e2b_rows_add(struct db *db, const struct e2b_row *row, const char *request,
                            struct error *err);

/* These give -ENOENT for none. `fits` is called with the database locked, for the newest first. */
must_check int e2b_rows_get(struct db *db, const char *id, struct e2b_row *ret, struct error *err);
must_check int e2b_rows_get_requested(struct db *db, const char *tenant, const char *request,
                                      struct e2b_row *ret, struct error *err);
must_check int e2b_rows_search(struct db *db, bool (*fits)(const char *token, void *context),
                               void *context, struct e2b_row *ret, struct error *err);

struct e2b_place {
    int64_t created_ms, serial;
};

struct e2b_selection {
    const char *tenant;
    const char *template, *metadata; /* optional; the second is a JSON object of strings */
    bool running, paused, ascending;
    int64_t since_ms;
    struct e2b_place after; /* zero for the first page */
    uint32_t limit;
};

struct e2b_listed {
    struct e2b_place place;
    char id[ID_SIZE], template[IMAGE_NAME_SIZE];
};

/* In the order of creation. `ret` has room for the limit. Returns how many. */
must_check int e2b_rows_list(struct db *db, const struct e2b_selection *selection,
                             struct e2b_listed *ret, struct error *err);

/* ---- A snapshot is a name, "NAME:TAG", for a listed checkpoint. */

struct snapshot_row {
    char name[IMAGE_NAME_SIZE], checkpoint[ID_SIZE];
    int64_t created_ms; /* only read; no two checkpoints have the same */
};

/* Returns how many it found. */
must_check int snapshots_get(struct db *db, const char *tenant, const char *name,
                             struct snapshot_row *ret, struct error *err);

/* A checkpoint that had the name leaves the list. */
must_check int snapshots_put(struct db *db, const char *tenant, const struct snapshot_row *row,
                             struct error *err);

struct snapshot_selection {
    const char *tenant;
    const char *name, *sandbox; /* optional. A name with no tag stands for all its tags */
    int64_t before_ms;
    uint32_t limit;
};

/* Newest first; otherwise as e2b_rows_list(). */
must_check int snapshots_list(struct db *db, const struct snapshot_selection *selection,
                              struct snapshot_row *ret, struct error *err);
