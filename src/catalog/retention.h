/* Retention of what is kept for ever unless the operator says otherwise. Runs, agents and the audit
 * log have their own. */
#pragma once
#include "catalog/db.h"

/* 0 is no limit. */
struct retention_settings {
    uint32_t checkpoint_days;
    uint32_t checkpoints_kept; /* for each tenant */
    uint32_t log_days;
};

/* Applies them now and each minute, on a thread. Both are borrowed for the process's life. */
must_check int retention_start(struct db *db, const struct retention_settings *settings,
                               struct error *err);
