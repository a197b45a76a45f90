/* Tenants' API keys. Only a digest of each is stored. */
#pragma once
#include "catalog/sandboxes.h"

#define KEYS_MAX 10000
#define KEY_NAME_SIZE 129
#define OPERATOR_KEY_ID "operator" /* the server's own, which has no row */

/* "e2b_" and 40 hex digits: the one form that every supported client accepts. */
#define KEY_SECRET_PREFIX "e2b_"
#define KEY_SECRET_SIZE 45
void key_generate(char ret[static KEY_SECRET_SIZE]);

#define KEY_DIGEST_SIZE 72
void key_digest(const char *secret, char ret[static KEY_DIGEST_SIZE]);

struct key_row {
    char id[ID_SIZE];
    char tenant[TENANT_SIZE];
    char name[KEY_NAME_SIZE];
    int64_t created_ms;
};

/* -EDQUOT past KEYS_MAX. */
must_check int keys_add(struct db *db, const struct key_row *row, const char *secret,
                        struct error *err);

/* Both fail with -ENOENT if there is no such key. */
must_check int keys_find(struct db *db, const char *digest, struct key_row *ret, struct error *err);
must_check int keys_remove(struct db *db, const char *id, struct error *err);

/* Appends a `struct key_row` for each key of `tenant`, or if that is NULL of all, oldest first. */
must_check int keys_list(struct db *db, const char *tenant, struct buf *rows, struct error *err);
