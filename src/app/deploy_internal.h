#pragma once
#include "app/deploy.h"
#include "app/internal.h"
#include "catalog/releases.h"

#include <stdatomic.h>
#include <sys/queue.h>

#define DEPLOY_KEEPER "deploy"
#define RELEASE_APP "main"

/* A release that a thread is bringing up. */
struct launch {
    struct deploys *deploys;
    char id[ID_SIZE];
    LIST_ENTRY(launch) link;
};

struct deploys {
    struct supervisor *supervisor;
    struct previews *previews;
    struct engine *engine;
    struct db *db;
    struct preview_hooks hooks;

    pthread_mutex_t naming;   /* held to take or give up a name, together with its rows */
    pthread_mutex_t sweeping; /* held to remove spent sandboxes */
    atomic_uint sweeps_asked; /* while it is not 0, a thread does that */

    pthread_mutex_t launching;
    LIST_HEAD(, launch) launches;

    /* A request has this for reading until it holds its release's sandbox. So whoever sees that
     * traffic has moved, and then has it for writing, has only that sandbox's handles to wait for.
     */
    pthread_rwlock_t routing;
};

/* deploy.c. -ENOENT if it has none. */
must_check int release_find_sandbox(struct deploys *deploys, const struct release_row *row,
                                    struct sandbox **ret, struct error *err);

/* Fails the releases that nobody is bringing up any more. */
must_check int releases_sweep(struct deploys *deploys, struct error *err);

/* upkeep.c. Looks after what outages and other nodes leave to this one. */

must_check int upkeep_start(struct deploys *deploys, struct error *err);

/* drain.c */

/* Removes the sandboxes of releases that no longer serve: now if their requests have ended, and
 * else in the background. The second leaves it all to the background. */
void drain_now(struct deploys *deploys);
void drain_soon(struct deploys *deploys);

/* visitor.c */

void visitors_expect(struct deploys *deploys);
