/* Where a sandbox, or any of a tenant's, may connect: "none", "public", or an object of `allow`,
 * `deny`, `except`, `max_bytes` and `max_connections`. The guard applies besides. */
#pragma once
#include "base/json.h"
#include "net/rules.h"

#define POLICY_MEMBER "network"    /* of sandbox/access.h */
#define POLICY_SIZE_MAX (48 * KIB) /* as JSON */

/* Zeroed, it allows nothing. */
struct policy {
    bool open; /* there is no `allow`, so all is allowed that is not denied */
    struct rules allow, deny, except;
    uint64_t max_bytes, max_connections; /* 0 for no cap */
};

/* NULL is "none". -EINVAL says what is wrong. */
must_check int policy_parse(const json_t *value, struct policy *ret, struct error *err);

/* Why it refuses `to`, as in "example.com is not on the allow list", or NULL. Port 0 asks whether
 * there is any port that it might allow. A name must be asked about again with its address. */
const char *policy_objection(const struct policy *policy, const struct destination *to);

/* The same for the deny list alone. */
bool policy_denies(const struct policy *policy, const struct destination *to);

bool policy_is_none(const struct policy *policy);

/* Whether there is any name or address that it refuses. */
bool policy_is_choosy(const struct policy *policy);

/* -EACCES if `policy` asks in so many words for what `ceiling` refuses. */
must_check int policy_check_within(const struct policy *policy, const struct policy *ceiling,
                                   struct error *err);

void policy_done(struct policy *policy);
