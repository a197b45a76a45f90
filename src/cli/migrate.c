#include "base/fs.h"
#include "cli/commands.h"

#include <string.h>

static int migrate(const struct invocation *in)
{
    struct error err;
    char path[PATH_MAX];
    if (program_sibling("bothyd", path, &err) < 0)
        return command_failed(EXIT_FAILURE, err.message);
    const char *argv[7] = { path, "--migrate" }, **next = argv + 2;
    static const char *const passed[] = { "--data-dir", "--config" };
    for (size_t i = 0; i < ARRAY_LEN(passed); i++)
        if (flag_value(in, passed[i])) {
            *next++ = passed[i];
            *next++ = flag_value(in, passed[i]);
        }
    execv(path, (char **)argv);
    complain("start %s: %s", path, strerror(errno));
    return EXIT_FAILURE;
}

const struct command command_migrate = {
    .name = "migrate",
    .summary = "Move a stopped server's data into an empty cluster, and verify it",
    .flags = {
        { "--data-dir", "DIR", "the server's, as for bothy serve" },
        { "--config", "FILE", "the cluster's settings, with catalog and objects (BOTHY_CONFIG)" },
    },
    .details = "Run it as the server's user, with no node running. Sandboxes that still have\n"
               "processes are stopped. DIR stays whole. If it is cut short, run it again.\n\n"
               "Example:\n"
               "  bothy migrate --data-dir /var/lib/bothy --config cluster.yaml\n",
    .run = migrate,
};
