/* Moving a single server's data into an empty cluster; docs/cluster.md says what moves. */
#pragma once
#include "catalog/migration.h"

struct migration_report {
    size_t moved[CARGO_KINDS];
    size_t stopped; /* sandboxes whose processes were ended */
    size_t secrets;
    int64_t rows;
};

/* After depot_open(), in a process that is no node. It does to the process what engine_open() does.
 * The cluster gets all or, to its nodes' eyes, nothing; and a second try uploads no checkpoint or
 * layer again. The server's catalog is only read. */
must_check int migrate_data_dir(const char *path, const char *catalog, struct migration_report *ret,
                                struct error *err);
