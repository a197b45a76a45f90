/* What each sandbox has sent out and taken in, over its whole life. */
#pragma once
#include "base/json.h"
#include "catalog/db.h"

#define TRAFFIC_OPERATION "network.egress" /* in the audit log, and in the schema's index of it */

struct traffic {
    uint64_t sent, received; /* bytes */
    uint64_t connections, refused;
};

/* Does nothing for a sandbox that has gone. */
must_check int traffic_add(struct db *db, const char *sandbox_id, struct traffic more,
                           struct error *err);
must_check int traffic_get(struct db *db, const char *sandbox_id, struct traffic *ret,
                           struct error *err);

/* Appends the sandbox's latest entries of that operation, newest first: {"time","result","detail"}.
 */
must_check int traffic_decisions(struct db *db, const char *sandbox_id, int limit, json_t *array,
                                 struct error *err);
