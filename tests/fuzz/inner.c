/* Parsers that no header offers, or whose names clash with the daemon's. */
#include "fuzz.h"

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "cli/image/ignore.c"

#define account_find guest_account_find
#include "guest/account.c"
/* NOLINTEND(bugprone-suspicious-include) */

/* A path, and a .dockerignore. */
FUZZ(dockerignore, "cli/image/ignore.c")
{
    const char *path = next_text(&in);
    cleanup(dockerignore_done) struct dockerignore ignore = { 0 };
    every_file_is(in);
    if (dockerignore_load(-1, &ignore, ERR) < 0)
        return false;
    enum tar_choice as_file = dockerignore_choose(&ignore, path, false);
    REQUIRE(as_file != TAR_SEARCH);
    REQUIRE((as_file == TAR_TAKE) == (dockerignore_choose(&ignore, path, true) == TAR_TAKE));
    return as_file == TAR_LEAVE;
}

/* A user, and what /etc/passwd and /etc/group both hold. */
FUZZ(passwd, "guest/account.c")
{
    const char *user = next_text(&in);
    struct account account;
    every_file_is(in);
    account_id_name("", 1000, scrap(8), 8);
    if (!find_user(user, &account) || !find_groups(NULL, &account))
        return false;
    REQUIRE(account.uid <= ID_MAX && account.gid <= ID_MAX);
    return account_find(user, &account, ERR) == 0 || geteuid() != 0;
}
