#pragma once
#include "app/deploy.h"
#include "app/internal.h"
#include "catalog/releases.h"

#include <stdatomic.h>

#define DEPLOY_KEEPER "deploy"
#define RELEASE_APP "main"

struct deploys {
    struct supervisor *supervisor;
    struct previews *previews;
    struct engine *engine;
    struct db *db;
    struct preview_hooks hooks;

    pthread_mutex_t naming;   /* held to take or give up a name, together with its rows */
    pthread_mutex_t sweeping; /* held to remove spent sandboxes */
    atomic_uint sweeps_asked; /* while it is not 0, a thread does that */

    /* A request holds its release's sandbox before this is released. So once traffic has moved,
     * the old sandbox's handles are all that is left to drain. */
    pthread_mutex_t routing;
};

/* deploy.c. -ENOENT if it has none. */
must_check int release_find_sandbox(struct deploys *deploys, const struct release_row *row,
                                    struct sandbox **ret, struct error *err);

/* drain.c */

/* Removes the sandboxes of releases that no longer serve: now if their requests have ended, and
 * else in the background. The second leaves it all to the background. */
void drain_now(struct deploys *deploys);
void drain_soon(struct deploys *deploys);

/* visitor.c */

void visitors_expect(struct deploys *deploys);
