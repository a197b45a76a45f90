/* What callers ask of an app. They change its row, and the supervisor does the rest. */
#include "app/internal.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "sandbox/inventory.h"
#include "sandbox/rest.h"

#define RECHECK_MS 1000 /* that the sandbox is still awake */

/* An app, locked, with its row. */
struct grip {
    struct app *app;
    struct app_row row;
};

static void grip_done(struct grip *grip)
{
    if (grip->app)
        pthread_mutex_unlock(&grip->app->lock);
    app_done(&grip->app);
    app_row_done(&grip->row);
}

static int grip_take(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                     struct grip *ret, struct error *err)
{
    if (app_hold(supervisor, sandbox_id(sandbox), name, &ret->app, err) < 0)
        return error_code(err);
    pthread_mutex_lock(&ret->app->lock);
    return apps_get(supervisor->db, sandbox_id(sandbox), name, 0, &ret->row, err);
}

/* Returns 1, or 0 once the app's row says why it could not. */
static int wake(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                struct error *err)
{
    struct error why;
    int r = sandbox_ping(sandbox, &why);
    if (r == 0 || r == -ECONNRESET) /* the next call starts it again */
        return 1;
    if (r == -ECOMM) /* which says nothing of the app */
        return error_set(err, ECOMM, "%s", why.message);
    cleanup(grip_done) struct grip grip = { 0 };
    if (grip_take(supervisor, sandbox, name, &grip, err) < 0)
        return error_code(err);
    json_decref(grip.row.failure);
    grip.row.failure = failure_to_launch(&why);
    return apps_update(supervisor->db, &grip.row, err) < 0 ? error_code(err) : 0;
}

static int set_going(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                     struct error *err)
{
    cleanup(app_done) struct app *app = NULL;
    if (app_hold(supervisor, sandbox_id(sandbox), name, &app, err) < 0 ||
        wake(supervisor, sandbox, name, err) < 0)
        return error_code(err);
    app_prompt(app);
    return db_sync(supervisor->db, err);
}

int app_create(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
               json_t *spec, struct error *err)
{
    struct app_row row = {
        .port = (uint16_t)spec_number(spec, "port"),
        .created_ms = clock_wall_ms(),
        .spec = spec,
    };
    text_copy(row.sandbox, sizeof(row.sandbox), sandbox_id(sandbox));
    if (!sandbox_name_valid(name) || strstr(name, "..") || *name == '.' ||
        !text_copy(row.name, sizeof(row.name), name))
        return error_set(err, EINVAL, "an app's name is 1 to %d letters, digits, '-', '_' and '.'",
                         APP_NAME_SIZE - 1);
    if (apps_add(supervisor->db, &row, err) < 0)
        return error_code(err);
    return set_going(supervisor, sandbox, name, err);
}

static int reset(struct grip *grip, enum app_state state, struct error *err)
{
    grip->row.state = state;
    grip->row.tries = grip->row.retry_ms = 0;
    json_done(&grip->row.failure);
    app_unsettle(grip->app);
    return apps_update(grip->app->supervisor->db, &grip->row, err);
}

int app_restart(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                struct error *err)
{
    {
        cleanup(grip_done) struct grip grip = { 0 };
        if (grip_take(supervisor, sandbox, name, &grip, err) < 0 ||
            reset(&grip, APP_WAITING, err) < 0)
            return error_code(err);
    }
    return set_going(supervisor, sandbox, name, err);
}

int app_revive(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
               struct error *err)
{
    cleanup(grip_done) struct grip grip = { 0 };
    if (grip_take(supervisor, sandbox, name, &grip, err) < 0)
        return error_code(err);
    return grip.row.state == APP_FAILED ? reset(&grip, APP_WAITING, err) : 0;
}

static int halt(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                bool remove, struct error *err)
{
    cleanup(grip_done) struct grip grip = { 0 };
    cleanup(inventory_done) struct inventory own = { 0 };
    if (grip_take(supervisor, sandbox, name, &grip, err) < 0 ||
        inventory_of(sandbox, &own, err) < 0)
        return error_code(err);
    if (own.items->row.pause == PAUSE_FROZEN && sandbox_ping(sandbox, err) < 0)
        return error_code(err);
    if (reset(&grip, APP_STOPPED, err) < 0 || app_take_turn(grip.app, err) < 0 ||
        (remove && apps_remove(supervisor->db, &grip.row, err) < 0))
        return error_code(err);
    return db_sync(supervisor->db, err);
}

int app_stop(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
             struct error *err)
{
    return halt(supervisor, sandbox, name, false, err);
}

int app_delete(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
               struct error *err)
{
    return halt(supervisor, sandbox, name, true, err);
}

/* Waits for a change from `*seen`, and returns whether it is up. */
static bool await_change(struct app *app, unsigned *seen, int64_t deadline)
{
    HOLD(&app->supervisor->lock);
    struct timespec until = deadline_timespec(deadline);
    while (!app->up && app->changes == *seen &&
           pthread_cond_clockwait(&app->changed, &app->supervisor->lock, CLOCK_MONOTONIC, &until) ==
               0)
        continue;
    *seen = app->changes;
    return app->up;
}

int app_await(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
              struct app_wait wait, struct error *err)
{
    cleanup(app_done) struct app *app = NULL;
    cleanup(app_row_done) struct app_row row = { 0 };
    if (app_hold(supervisor, sandbox_id(sandbox), name, &app, err) < 0)
        return error_code(err);
    unsigned seen = 0;
    for (int64_t until = 0; !await_change(app, &seen, until);
         until = MIN(wait.deadline, clock_ms() + RECHECK_MS)) {
        if (apps_get(supervisor->db, app->sandbox, name, 0, &row, err) < 0)
            return error_code(err);
        if (row.state == APP_FAILED || row.state == APP_STOPPED || (wait.one_try && row.tries) ||
            clock_ms() >= wait.deadline)
            return 0;
        int woken = wake(supervisor, sandbox, name, err);
        if (woken <= 0)
            return woken;
        if (until == 0)
            app_prompt(app);
    }
    return 1;
}

static const char *status_of(const struct app_row *row, const struct sandbox_info *sandbox, bool up)
{
    if (row->state == APP_FAILED || row->state == APP_STOPPED)
        return row->state == APP_FAILED ? "failed" : "stopped";
    if (!sandbox->awake)
        return sandbox->row.pause ? "paused" : "sleeping";
    if (row->state == APP_RUNNING && up)
        return "running";
    return row->tries ? "restarting" : "starting";
}

struct description {
    struct supervisor *supervisor;
    const struct sandbox_info *sandbox;
    const char *only;  /* optional */
    bool is_elsewhere; /* then only its row can tell whether it is up */
    json_t *apps;
};

static int describe(const struct app_row *row, void *context, struct error *err)
{
    const struct description *all = context;
    if (all->only && !streq(all->only, row->name))
        return 0;
    /* A crash reaches the row first. */
    bool up = row->state == APP_RUNNING &&
              (all->is_elsewhere || app_is_up(all->supervisor, row->sandbox, row->port));
    const char *status = status_of(row, all->sandbox, up);
    int64_t failed_ms = 0;
    bool recovered = timestamp_parse(json_text(row->failure, "at"), &failed_ms) &&
                     row->state != APP_FAILED && (up || failed_ms < row->healthy_ms);
    char id[APP_PROCESS_ID_SIZE];
    /* clang-format off */
    cleanup(json_done) json_t *app = json_pack("{s:s, s:s, s:O?, s:O, s:s, s:I, s:I, s:I, s:o, s:o}",
        "name", row->name,
        "status", status,
        "reason", recovered ? NULL : json_object_get(row->failure, "reason"),
        "last_failure", row->failure,
        "process", app_process_id(row, id),
        "starts", (json_int_t)row->starts,
        "crashes", (json_int_t)row->crashes,
        "restarts", (json_int_t)row->restarts,
        "created_at", json_timestamp(row->created_ms),
        "started_at", json_timestamp(row->run_ms));
    /* clang-format on */
    if (json_object_update_new(app, app_spec_describe(row->spec)) < 0 ||
        json_array_append(all->apps, app) < 0)
        return error_memory(err);
    return 0;
}

static int describe_some(struct supervisor *supervisor, struct sandbox *sandbox, const char *only,
                         json_t **ret, struct error *err)
{
    cleanup(inventory_done) struct inventory own = { 0 };
    cleanup(json_done) json_t *apps = json_array();
    if (inventory_of(sandbox, &own, err) < 0 ||
        apps_list(supervisor->db, sandbox_id(sandbox), describe,
                  &(struct description){ supervisor, own.items, only, false, apps }, err) < 0)
        return error_code(err);
    *ret = take_ptr(&apps);
    return 0;
}

static int take_only(const json_t *found, json_t **ret, struct error *err)
{
    *ret = json_incref(json_array_get(found, 0));
    return *ret ? 0 : error_set(err, ESRCH, "the sandbox has no such app");
}

int app_describe(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                 json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *found = NULL;
    if (describe_some(supervisor, sandbox, name, &found, err) < 0)
        return error_code(err);
    return take_only(found, ret, err);
}

int app_describe_remote(struct supervisor *supervisor, const struct sandbox_row *sandbox,
                        const char *name, json_t **ret, struct error *err)
{
    struct node node;
    int has_lease = cluster_find_node(sandbox->node, &node, err);
    const struct sandbox_info info = { *sandbox, .awake = has_lease > 0 && sandbox->awake_there };
    cleanup(json_done) json_t *found = json_array();
    if (has_lease < 0 ||
        apps_list(supervisor->db, sandbox->id, describe,
                  &(struct description){ supervisor, &info, name, true, found }, err) < 0)
        return error_code(err);
    return take_only(found, ret, err);
}

int app_describe_all(struct supervisor *supervisor, struct sandbox *sandbox, json_t **ret,
                     struct error *err)
{
    return describe_some(supervisor, sandbox, NULL, ret, err);
}

static int read_log(struct supervisor *supervisor, struct sandbox *sandbox, const struct grip *grip,
                    struct app_log *ret, struct error *err)
{
    struct process_record record;
    thread_tiptoe(true);
    int r = log_catch_up(supervisor->db, sandbox, &grip->row, &record, err);
    thread_tiptoe(false);
    if (r < 0 && r != -ENOTCONN && r != -ECONNRESET)
        return r;
    return apps_get_log(supervisor->db, &grip->row, ret, err);
}

int app_read_log(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                 struct app_log *ret, struct error *err)
{
    cleanup(grip_done) struct grip grip = { 0 };
    if (grip_take(supervisor, sandbox, name, &grip, err) < 0)
        return error_code(err);
    return read_log(supervisor, sandbox, &grip, ret, err);
}

int app_clear_errors(struct supervisor *supervisor, struct sandbox *sandbox, const char *name,
                     struct error *err)
{
    cleanup(grip_done) struct grip grip = { 0 };
    cleanup(app_log_done) struct app_log log = { 0 };
    if (grip_take(supervisor, sandbox, name, &grip, err) < 0 ||
        read_log(supervisor, sandbox, &grip, &log, err) < 0)
        return error_code(err);
    json_array_clear(log.errors);
    return apps_put_log(supervisor->db, &grip.row, &log, err);
}
