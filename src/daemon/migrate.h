/* `bothy migrate`, in place of serving. */
#pragma once
#include "cluster/settings.h"

/* After depot_open(), if `objects` is set. Returns the exit status. */
int migrate_main(const struct cluster_settings *cluster, const char *data_dir);
