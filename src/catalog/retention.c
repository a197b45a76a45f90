#include "catalog/retention.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/random.h"
#include "catalog/counters.h"

#define EVERY_MS 60000
#define IDS_MAX (100000 * sizeof(char[ID_SIZE])) /* in one turn */

/* Nobody has said how long to keep it: by a name, an expiry, a snapshot's name or an agent. */
#define UNCLAIMED                                                                                  \
    " state = 'listed' AND name IS NULL AND expires_ms = 0"                                        \
    " AND NOT EXISTS (SELECT 1 FROM e2b_snapshots WHERE checkpoint = checkpoints.id)"              \
    " AND NOT EXISTS (SELECT 1 FROM agent_checkpoints WHERE checkpoint = checkpoints.id)"
#define HIDE "UPDATE checkpoints SET state = 'hidden' WHERE id = $1 AND" UNCLAIMED

/* `find` gives up to $2 ids that are past the bound $1, and `remove` takes one of them. */
struct rule {
    const char *find, *remove;
};

static const struct rule old_checkpoints = {
    "SELECT id FROM checkpoints WHERE created_ms < $1 AND" UNCLAIMED " LIMIT $2",
    HIDE,
};

static const struct rule surplus_checkpoints = {
    "SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY tenant ORDER BY created_ms DESC)"
    " AS place FROM checkpoints WHERE" UNCLAIMED ") AS ranked WHERE place > $1 LIMIT $2",
    HIDE,
};

static const struct rule old_release_logs = {
    "SELECT id FROM releases WHERE has_sandbox = 0 AND log IS NOT NULL"
    " AND max(created_ms, drain_until_ms) < $1 LIMIT $2",
    "UPDATE releases SET log = NULL WHERE id = $1",
};

/* By serial: a build's id is E2B's, and longer than ours. */
static const struct rule old_build_logs = {
    "SELECT serial FROM template_builds WHERE status NOT IN ('waiting', 'building')"
    " AND updated_ms < $1"
    " AND EXISTS (SELECT 1 FROM template_logs WHERE build = template_builds.id) LIMIT $2",
    "DELETE FROM template_logs"
    " WHERE build = (SELECT id FROM template_builds WHERE serial = CAST($1 AS BIGINT))",
};

struct keeper {
    struct db *db;
    const struct retention_settings *settings;
};

static int apply(struct db *db, const struct rule *rule, int64_t bound, struct error *err)
{
    cleanup(buf_done) struct buf ids = { .limit = IDS_MAX };
    if (db_query(db, rule->find, VALUES(INT(bound), INT(db_room_for_ids(&ids))), db_add_id, &ids,
                 err) < 0)
        return error_code(err);
    for (size_t at = 0; at < ids.len; at += ID_SIZE, db_give_way())
        if (db_run(db, rule->remove, VALUES(TEXT(ids.data + at)), err) < 0)
            return error_code(err);
    return 0;
}

static int apply_days(struct db *db, const struct rule *rule, uint32_t days, struct error *err)
{
    return days ? apply(db, rule, clock_wall_ms() - days * DAY_MS, err) : 0;
}

static int prune(struct db *db, const struct retention_settings *settings, struct error *err)
{
    if (apply_days(db, &old_release_logs, settings->log_days, err) < 0 ||
        apply_days(db, &old_build_logs, settings->log_days, err) < 0 ||
        apply_days(db, &old_checkpoints, settings->checkpoint_days, err) < 0)
        return error_code(err);
    uint32_t kept = settings->checkpoints_kept;
    return kept ? apply(db, &surplus_checkpoints, kept, err) : 0;
}

static void *keep_pruning(void *context)
{
    const struct keeper *keeper = context;
    for (struct error err;; sleep_ms(EVERY_MS))
        if (chore_is_ours("retention", EVERY_MS) && prune(keeper->db, keeper->settings, &err) < 0 &&
            err.code != ECOMM)
            log_warn("remove what is past its retention: %s", err.message);
    return NULL;
}

int retention_start(struct db *db, const struct retention_settings *settings, struct error *err)
{
    static struct keeper only;
    if (!settings->checkpoint_days && !settings->checkpoints_kept && !settings->log_days)
        return 0;
    only = (struct keeper){ db, settings };
    return thread_start_detached(keep_pruning, &only, err);
}
