/* The server that a command works with: `cleanup(connection_done) struct connection c = { 0 };`. */
#pragma once
#include "cli/client/endpoint.h"

#include <limits.h>
#include <sys/types.h>

struct connection {
    struct endpoint server;
    char *offer; /* optional, and set before opening: a private server's --offer */
    /* The rest is set only for a private server. */
    pid_t pid;
    int lifeline;
    char data_dir[PATH_MAX];
};

/* The server that BOTHY_URL names, with BOTHY_API_KEY or else, for loopback, the key in the
 * default data directory. Without BOTHY_URL, a private one. -EINVAL if either variable is
 * malformed. */
must_check int connection_open(struct connection *ret, struct error *err);

/* For commands whose work outlasts them: the same, but without BOTHY_URL the server at the default
 * address. There is nothing to release. */
must_check int connection_find_lasting(struct endpoint *ret, struct error *err);

/* The server that BOTHY_URL names; or else a private one that keeps its data, and runs while any
 * command that has called this does. There is nothing to release. It may fork, so call it before
 * starting a thread. */
must_check int connection_find_kept(struct endpoint *ret, struct error *err);

/* Starts a server for this program alone, which removes its sandboxes and its directory when this
 * program ends, in whatever way. */
must_check int connection_open_private(struct connection *ret, struct error *err);

/* Ends a private server, and waits until it has removed everything. */
void connection_done(struct connection *connection);
