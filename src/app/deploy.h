/* Deploys: a checkpoint's app at a lasting address, in a sandbox that only this layer sees.
 * Descriptions are as docs/apps.md shows them. Besides the errors of sandbox.h:
 *
 *   -ESRCH    the tenant has no such deploy or release
 *   -EBUSY    a deploy of that name is under way
 *   -EEXIST   a tunnel or another tenant has the name
 *   -EMLINK   the tenant has too many
 *   -ENOEXEC  the release did not become healthy; the message says why, and nothing has changed */
#pragma once
#include "app/app.h"
#include "preview/preview.h"
#include "sandbox/checkpoint/checkpoint.h"

#define DRAIN_DEFAULT_S 60
#define DRAIN_MAX_S 3600

struct deploys;

/* After engine_start() and before the first request. From then on previews wait for apps and serve
 * deploys. Never freed. */
must_check int deploys_start(struct supervisor *supervisor, struct previews *previews,
                             struct deploys **ret, struct error *err);

struct deploy_order {
    const char *tenant, *name;
    struct sandbox *sandbox;             /* whose app it is; optional with a checkpoint */
    const struct checkpoint *checkpoint; /* NULL for one of the sandbox as it is now */
    const char *app;                     /* optional unless the sandbox has several */
    const json_t *fields;                /* laid over that app's, or else the live release's */
    const uint32_t *idle_s;              /* these two default to the live release's */
    const bool *keep_host;
    uint32_t drain_s; /* the longest that the old release's requests may go on */
};

/* Both return once the new release has the traffic, and that is synced. The second goes back to
 * release `number`, or with 0 to the one before. */
must_check int deploy_make(struct deploys *deploys, const struct deploy_order *order,
                           struct error *err);
must_check int deploy_roll_back(struct deploys *deploys, const char *tenant, const char *name,
                                int64_t number, uint32_t drain_s, struct error *err);

/* Cuts its requests, and frees its name, its sandboxes and its checkpoints. */
must_check int deploy_remove(struct deploys *deploys, const char *tenant, const char *name,
                             struct error *err);

/* None of the rest wakes anything. */

must_check int deploy_describe(struct deploys *deploys, const char *tenant, const char *name,
                               json_t **ret, struct error *err);
must_check int deploy_describe_all(struct deploys *deploys, const char *tenant, json_t **ret,
                                   struct error *err);

/* Of release `number`, or with 0 of the live one, or failing that the newest. Fills `text`, `end`
 * and `errors`. */
must_check int deploy_read_log(struct deploys *deploys, const char *tenant, const char *name,
                               int64_t number, struct app_log *ret, struct error *err);
