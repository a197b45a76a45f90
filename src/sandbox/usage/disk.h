/* Allowances of disk space and files, for each sandbox and tenant, and the server's reserve.
 *
 * A sandbox past an allowance is barred: its processes cannot put a byte in a file, calls that
 * write fail with -EDQUOT (-ENOSPC for the reserve), and all else goes on. */
#pragma once
#include "sandbox/sandbox.h"

/* -ENOSPC if the disk is down to the reserve. */
must_check int disk_check_reserve(struct engine *engine, struct error *err);

/* For what stores more outside any sandbox: the same, or -EDQUOT if the tenant is past its own. */
must_check int disk_check_room(struct engine *engine, const char *tenant, struct error *err);

struct disk_report {
    struct disk_use tenant_used;
    uint32_t tenant_disk_mb, tenant_files; /* 0 for no limit */
    struct error barred;                   /* why, or code 0 */
};

/* Measures a sandbox that may have changed, if that is quick. Does not wake it. */
void disk_freshen(struct sandbox *sandbox);

must_check int disk_report(const struct sandbox *sandbox, struct disk_report *ret,
                           struct error *err);
