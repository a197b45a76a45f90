#include "base/fs.h"
#include "cli/commands.h"

#include <string.h>

static int serve(const struct invocation *in)
{
    struct error err;
    char path[PATH_MAX];
    if (program_sibling("bothyd", path, &err) < 0) {
        complain("%s", err.message);
        return EXIT_FAILURE;
    }
    in->argv[0] = path;
    execv(path, in->argv);
    complain("start %s: %s", path, strerror(errno));
    return EXIT_FAILURE;
}

const struct command command_serve = {
    .name = "serve",
    .summary = "Serve the HTTP API and the console",
    .flags = {
        { "--listen", "HOST:PORT", "where to listen (127.0.0.1:8787); port 0 picks a free one" },
        { "--data-dir", "DIR", "where to keep sandboxes and the API key" },
        { "--config", "FILE", "settings, in YAML (BOTHY_CONFIG)" },
        { "--console-link", NULL, "print a link that signs in to the console, once" },
    },
    .details = "The API key is BOTHY_API_KEY, or one that is made at the first start and\n"
               "kept in DIR/api-key. DIR defaults to BOTHY_DATA_DIR, or /var/lib/bothy for root\n"
               "and ~/.local/share/bothy for others. SIGTERM stops the server.\n\n"
               "Examples:\n"
               "  bothy serve\n"
               "  bothy serve --listen 127.0.0.1:9000 --data-dir /srv/bothy\n",
    .run = serve,
};
