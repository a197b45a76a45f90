/* Users, from the sandbox's own /etc/passwd and /etc/group. A static program cannot use NSS. */
#pragma once
#include "base/base.h"

#include <limits.h>
#include <sys/types.h>

#define ACCOUNT_GROUPS_MAX 64

struct account {
    uid_t uid;
    gid_t gid;
    gid_t groups[ACCOUNT_GROUPS_MAX];
    size_t group_count;
    char name[64], home[256], shell[256];
};

/* `spec` is USER or USER:GROUP, each a name or a number. -EINVAL for one that is unknown, or that
 * this sandbox cannot switch to. */
must_check int account_find(const char *spec, struct account *ret, struct error *err);

/* For good. Safe in a vfork() child; returns -1 with errno. */
must_check int account_become(const struct account *account);

/* The name of `id` in `table`, which is /etc/passwd or /etc/group; or else its number. */
void account_id_name(const char *table, uint32_t id, char *ret, size_t size);
