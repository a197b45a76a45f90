/* What a browser holds in place of a key: a link, which buys one session, and sessions. Only
 * digests are stored, and a row goes with the key that it stands for. */
#pragma once
#include "catalog/keys.h"

#define SIGNINS_MAX 100 /* of each kind, for one key; one more ends the oldest */

enum signin_kind {
    SIGNIN_NONE,
    SIGNIN_LINK,
    SIGNIN_SESSION,
};

struct signin {
    enum signin_kind kind;
    char digest[KEY_DIGEST_SIZE];
};

must_check int signins_add(struct db *db, const struct signin *signin, const struct key_row *key,
                           int64_t expires_ms, struct error *err);

/* Gives the id and tenant of its key, and uses a link up. -ENOENT if it is unknown or too old. */
must_check int signins_present(struct db *db, const struct signin *signin, struct key_row *ret,
                               struct error *err);

must_check int signins_remove(struct db *db, const struct signin *signin, struct error *err);
