#include "daemon/migrate.h"

#include "base/data_dir.h"
#include "base/log.h"
#include "sandbox/backup/migrate.h"

#include <signal.h>
#include <stdio.h>

#define EXIT_BAD_INPUT 2

static void print_report(const struct migration_report *report, const char *data_dir)
{
    const size_t *moved = report->moved;
    printf("Migrated, and verified by reading back:\n"
           "  sandboxes    %zu\n  volumes      %zu\n  checkpoints  %zu\n  layers       %zu\n"
           "  secrets      %zu\n  rows         %jd\n",
           moved[CARGO_SANDBOX] - moved[CARGO_VOLUME], moved[CARGO_VOLUME], moved[CARGO_CHECKPOINT],
           moved[CARGO_LAYER], report->secrets, (intmax_t)report->rows);
    if (report->stopped)
        printf("Sandboxes that were running or paused, and whose processes were ended: %zu\n",
               report->stopped);
    printf("Start each node on an empty data directory. To keep clients' key and previews' "
           "addresses,\n"
           "set BOTHY_API_KEY to this server's key: %s/" DATA_DIR_KEY_FILE
           ", unless it was given one.\n"
           "%s is still whole, and the cluster does not need it.\n",
           data_dir, data_dir);
    fflush(stdout);
}

int migrate_main(const struct cluster_settings *cluster, const char *data_dir)
{
    struct error err;
    struct migration_report report;
    if (!*cluster->objects) {
        log_error("migrate needs the cluster's settings catalog and objects: give --config, or "
                  "BOTHY_CATALOG and BOTHY_OBJECTS");
        return EXIT_BAD_INPUT;
    }
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR
            ? error_sys(&err, "ignore SIGPIPE") < 0
            : migrate_data_dir(data_dir, cluster->catalog, &report, &err) < 0) {
        log_error("%s", err.message);
        return EXIT_FAILURE;
    }
    print_report(&report, data_dir);
    return EXIT_SUCCESS;
}
