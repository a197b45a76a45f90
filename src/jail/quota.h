/* Project quotas, where the data directory has them and the jail is root's. Each sandbox is a
 * project, so the kernel counts its use and caps it. The cap lies a little above the allowance, so
 * that the daemon sees the allowance passed, as it would by measuring. */
#pragma once
#include "wire/jail.h"

/* Whether the working directory's filesystem has them. */
bool quotas_available(void);

/* With `project` 0 there is none, and every call does nothing. */
struct quota {
    int fd;
    uint32_t project;
};

#define QUOTA_NONE ((struct quota){ .fd = -1 })

/* A sandbox that was made while quotas were off has none. */
must_check int quota_open(const char *id, struct quota *ret, struct error *err);

/* Before the mounts of a start, which need room: lifts the sandbox's cap or, if it has no files
 * yet, makes the spare's directories a new project. */
must_check int quota_prepare(const char *id, const char *token, struct quota *ret,
                             struct error *err);

/* `cleaning` leaves more room: deleting from an overlay can take some. */
must_check int quota_cap(const struct quota *quota, const struct jail_limits *limits, bool cleaning,
                         struct error *err);

must_check int quota_usage(const struct quota *quota, struct jail_amount *ret, struct error *err);

/* For a sandbox that is being removed, or the filesystem would keep a record of it for ever. */
void quota_forget(const char *id);

void quota_done(struct quota *quota);
