#include "catalog/keys.h"

#include "base/text.h"

#include <sodium.h>

#define COLUMNS "id, tenant, name, created_ms"
#define DIGEST_PREFIX "sha256:"

_Static_assert(KEY_DIGEST_SIZE == sizeof(DIGEST_PREFIX) + (size_t)2 * crypto_hash_sha256_BYTES,
               "in hex");

void key_generate(char ret[static KEY_SECRET_SIZE])
{
    random_hex(stpcpy(ret, KEY_SECRET_PREFIX), KEY_SECRET_SIZE - sizeof(KEY_SECRET_PREFIX));
}

/* A fast hash will do, since 160 random bits cannot be guessed at any speed. */
void key_digest(const char *secret, char ret[static KEY_DIGEST_SIZE])
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, (const unsigned char *)secret, strlen(secret));
    sodium_bin2hex(stpcpy(ret, DIGEST_PREFIX), 2 * sizeof(hash) + 1, hash, sizeof(hash));
}

static int read_row(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct key_row *ret = context;
    text_copy(ret->id, sizeof(ret->id), db_text(row, 0));
    text_copy(ret->tenant, sizeof(ret->tenant), db_text(row, 1));
    text_copy(ret->name, sizeof(ret->name), db_text(row, 2));
    ret->created_ms = db_int(row, 3);
    return 0;
}

static int found(int rows, struct error *err)
{
    return rows == 0 ? error_set(err, ENOENT, "there is no such key") : MIN(rows, 0);
}

int keys_add(struct db *db, const struct key_row *row, const char *secret, struct error *err)
{
    char digest[KEY_DIGEST_SIZE];
    key_digest(secret, digest);
    int rows = db_run(db,
                      "INSERT INTO keys (" COLUMNS ", digest) SELECT $1, $2, $3, $4, $5"
                      " WHERE (SELECT count(*) FROM keys) < $6",
                      VALUES(TEXT(row->id), TEXT(row->tenant), TEXT(row->name),
                             INT(row->created_ms), TEXT(digest), INT(KEYS_MAX)),
                      err);
    if (rows == 0)
        return error_set(err, EDQUOT, "the server has its limit of %d keys: revoke one", KEYS_MAX);
    return MIN(rows, 0);
}

int keys_find(struct db *db, const char *digest, struct key_row *ret, struct error *err)
{
    return found(db_query(db, "SELECT " COLUMNS " FROM keys WHERE digest = $1",
                          VALUES(TEXT(digest)), read_row, ret, err),
                 err);
}

int keys_remove(struct db *db, const char *id, struct error *err)
{
    return found(db_run(db, "DELETE FROM keys WHERE id = $1", VALUES(TEXT(id)), err), err);
}

static int add_row(const struct db_row *row, void *rows, struct error *err)
{
    struct key_row key = { 0 };
    read_row(row, &key, err);
    buf_add(rows, &key, sizeof(key));
    return buf_check(rows, err);
}

int keys_list(struct db *db, const char *tenant, struct buf *rows, struct error *err)
{
    return db_query(db,
                    "SELECT " COLUMNS
                    " FROM keys WHERE tenant = coalesce($1, tenant) ORDER BY created_ms, id",
                    VALUES(TEXT(tenant)), add_row, rows, err);
}
