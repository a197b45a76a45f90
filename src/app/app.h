/* Apps: commands that serve a port, and are kept running for as long as their sandbox is awake.
 * They do not keep it awake. Besides the errors of sandbox.h, -ESRCH means that there is no such
 * app. Descriptions are as docs/apps.md shows them, but for the URL. */
#pragma once
#include "catalog/apps.h"
#include "sandbox/sandbox.h"

#define APP_PROCESS_PREFIX "app." /* and its name, among the sandbox's processes */
#define APP_RESTARTS_MAX 3

struct supervisor;

/* Between engine_open() and engine_start(). Never freed. */
must_check int supervisor_start(struct engine *engine, struct supervisor **ret, struct error *err);

/* Checks the fields of an app among those of `given`, and lays them over those of `base`, which may
 * be NULL, and over the defaults. A `cwd` must be absolute by now. */
must_check int app_spec_make(const json_t *base, const json_t *given, json_t **ret,
                             struct error *err);

/* Both wake the sandbox and return without waiting for the app. The first is -EEXIST if the name or
 * the port is taken, and -EMLINK past APPS_MAX. */
must_check int app_create(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                          json_t *spec, struct error *err);
must_check int app_restart(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                           struct error *err);

/* Gives it new tries if it has failed, and else does nothing. Does not wake the sandbox. */
must_check int app_revive(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                          struct error *err);

/* On return its processes have ended. */
must_check int app_stop(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                        struct error *err);
must_check int app_delete(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                          struct error *err);

struct app_wait {
    int64_t deadline;
    bool one_try; /* give up at its first failure, rather than after its restarts */
};

/* Wakes the sandbox unless the app has failed or was stopped. Returns 1 once it is healthy, and 0
 * if it will not be, or is not by the deadline; its description says why. */
must_check int app_await(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                         struct app_wait wait, struct error *err);

/* Whether an app on that port is known to be healthy. Quick enough for every request. */
bool app_is_up(struct supervisor *supervisor, const char *sandbox, uint16_t port);

/* Its port has refused a connection, so it is not up until it has passed a check again. */
void app_doubt(struct supervisor *supervisor, const char *sandbox, uint16_t port);

/* None of the rest wakes the sandbox. */

must_check int app_describe(struct supervisor *supervisor, struct sandbox *sandbox,
                            const char *name, json_t **ret, struct error *err);
must_check int app_describe_all(struct supervisor *supervisor, struct sandbox *sandbox,
                                json_t **ret, struct error *err);

/* Up to date with its process. `ret` starts zeroed. */
must_check int app_read_log(struct supervisor *supervisor, struct sandbox *sandbox,
                            const char *name, struct app_log *ret, struct error *err);
must_check int app_clear_errors(struct supervisor *supervisor, struct sandbox *sandbox,
                                const char *name, struct error *err);

/* The spec as it is shown: with the names of its variables, and not their values. */
json_t *app_spec_describe(const json_t *spec);

/* What a failure's `reason` means, as words that can follow "The app". */
const char *app_reason_words(const char *reason);
