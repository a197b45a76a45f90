/* A worker that acts on a user's behalf keeps whatever rights the guest has. The user only owns
 * what it makes, and has the home at which its paths start. */
#pragma once
#include "guest/account.h"

/* In place of account_become(). Returns -1 with errno. */
must_check int behalf_begin(const struct account *account);

/* NULL in a worker that is the user. */
const struct account *behalf_of(void);

/* The absolute form of "~", "~/x" or a relative path. Any other is copied, as is every path in a
 * worker that is the user. */
must_check int behalf_path(const char *path, char ret[static PATH_MAX], struct error *err);
