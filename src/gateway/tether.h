/* Cuts a sandbox's request when the right that it came by is taken away. Safe from any thread. */
#pragma once
#include "net/net.h"

#include <sys/queue.h>

/* Set the first four members and leave the rest zero. It must not move while it is tied. */
struct tether {
    const struct caller *caller;
    struct http_request *request;
    /* Whether a sandbox with that access may go on. Called from other threads, with locks held. */
    bool (*holds)(const struct tether *tether, const json_t *access);
    const void *context;

    bool tied;
    LIST_ENTRY(tether) link;
};

/* Once, before engine_start(). */
void tethers_start(struct engine *engine);

/* False if the right has gone since the caller looked: the request has then been cut. */
must_check bool tether_tie(struct tether *tether);

/* Before the request's handler returns. */
void tether_done(struct tether *tether);
