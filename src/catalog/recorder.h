/* Takes audit entries from any thread, without waiting for the catalog, and writes them there in
 * batches. */
#pragma once
#include "catalog/audit.h"

#define AUDIT_DETAIL_SIZE 256

struct audit_settings {
    uint32_t retention_days;
    uint32_t max_entries;
};

struct recorder;

must_check int recorder_start(struct db *db, const struct audit_settings *settings,
                              struct recorder **ret, struct error *err);

/* Sets the entry's time, and copies its text but for `operation`, `runtime` and `result`, which
 * must last for ever. Entries with no tenant are strangers': past a few a minute they are only
 * counted. */
void recorder_add(struct recorder *recorder, const struct audit_entry *entry);

/* Writes all that has been added. What it fails to write is lost, unless that is for an outage. */
must_check int recorder_flush(struct recorder *recorder, struct error *err);

/* Writes and syncs what is left, for a server that is about to exit. */
void recorder_stop(struct recorder *recorder);
