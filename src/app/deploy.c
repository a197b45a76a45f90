/* Making releases. One change of the catalog moves the traffic: before it the new sandbox counts
 * for nothing, and after it the old one. */
#include "app/deploy_internal.h"
#include "base/log.h"
#include "base/text.h"

#define SWEPT_AT_ONCE 100000
#define START_SLACK_MS 15000 /* for the check that finds its time to be up */

int release_find_sandbox(struct deploys *deploys, const struct release_row *row,
                         struct sandbox **ret, struct error *err)
{
    return sandbox_find_kept(deploys->engine, row->tenant, DEPLOY_KEEPER,
                             *row->sandbox ? row->sandbox : row->id, ret, err);
}

static bool is_launching(struct deploys *deploys, const char *id)
{
    HOLD(&deploys->launching);
    for (struct launch *each = LIST_FIRST(&deploys->launches); each; each = LIST_NEXT(each, link))
        if (streq(each->id, id))
            return true;
    return false;
}

static void launch_begin(struct launch *launch)
{
    random_id(launch->id);
    HOLD(&launch->deploys->launching);
    LIST_INSERT_HEAD(&launch->deploys->launches, launch, link);
}

static void launch_done(struct launch *launch)
{
    HOLD(&launch->deploys->launching);
    LIST_REMOVE(launch, link);
}

int releases_sweep(struct deploys *deploys, struct error *err)
{
    cleanup(buf_done) struct buf ids = { .limit = (size_t)SWEPT_AT_ONCE * ID_SIZE };
    cleanup(json_done) json_t *cut_short =
        failure_to_launch(&(struct error){ EINTR, "the server stopped during the deploy" });
    int r = releases_unfinished(deploys->db, &ids, err);
    for (size_t at = 0; r >= 0 && at < ids.len; at += ID_SIZE)
        if (!is_launching(deploys, ids.data + at))
            r = releases_fail(deploys->db, ids.data + at, cut_short, err);
    return MIN(r, 0);
}

int deploys_start(struct supervisor *supervisor, struct previews *previews, struct deploys **ret,
                  struct error *err)
{
    static struct deploys only = {
        .naming = PTHREAD_MUTEX_INITIALIZER,
        .sweeping = PTHREAD_MUTEX_INITIALIZER,
        .launching = PTHREAD_MUTEX_INITIALIZER,
        .routing = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
    };
    only.supervisor = supervisor;
    only.previews = previews;
    only.engine = supervisor->engine;
    only.db = supervisor->db;
    if (releases_sweep(&only, err) < 0 || (db_is_postgres(only.db) && upkeep_start(&only, err) < 0))
        return error_code(err);
    visitors_expect(&only);
    drain_soon(&only);
    *ret = &only;
    return 0;
}

static int open_release(struct deploys *deploys, struct release_row *row, struct error *err)
{
    HOLD(&deploys->naming);
    row->created_ms = clock_wall_ms();
    row->port = (uint16_t)spec_number(row->spec, "port");
    *row->sandbox = '\0';
    if (preview_claim_name(deploys->previews, row->tenant, row->name, err) < 0)
        return error_code(err);
    int r = releases_add(deploys->db, row, err);
    struct error second;
    if (r == -EMLINK &&
        preview_release_name(deploys->previews, row->tenant, row->name, &second) < 0)
        log_warn("deploy %s: %s", row->name, second.message);
    return r;
}

/* Returns 1 if it is healthy, and 0 with the row's `failure` if its app is not. */
static int bring_up(struct deploys *deploys, struct release_row *row,
                    const struct checkpoint *checkpoint, struct error *err)
{
    uint32_t idle_s = (uint32_t)row->idle_s;
    const struct sandbox_spec spec = {
        .tenant = row->tenant,
        .keeper = DEPLOY_KEEPER,
        .name = row->id,
        .from = checkpoint,
        .idle_s = row->idle_s == IDLE_OF_SERVER ? NULL : &idle_s,
    };
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (sandbox_create(deploys->engine, &spec, &sandbox, err) < 0 ||
        app_create(deploys->supervisor, sandbox, RELEASE_APP, row->spec, err) < 0)
        return error_code(err);
    text_copy(row->sandbox, sizeof(row->sandbox), sandbox_id(sandbox));
    struct app_wait wait = {
        .deadline = clock_ms() + spec_number(row->spec, "start_timeout_s") * 1000 + START_SLACK_MS,
        .one_try = true,
    };
    int up = app_await(deploys->supervisor, sandbox, RELEASE_APP, wait, err);
    cleanup(app_row_done) struct app_row app = { 0 };
    if (up != 0 || apps_get(deploys->db, row->sandbox, RELEASE_APP, 0, &app, err) < 0)
        return up != 0 ? up : error_code(err);
    if (!json_is_object(app.failure))
        return error_set(err, EHOSTDOWN, "its sandbox did not answer in time");
    json_decref(row->failure);
    row->failure = take_ptr(&app.failure);
    return 0;
}

/* Records the failure that is in the row, or else in `err`. */
static int give_up(struct deploys *deploys, struct release_row *row, struct error *err)
{
    if (json_is_object(row->failure)) {
        error_format(err, ENOEXEC, "the app %s: %s",
                     app_reason_words(json_text(row->failure, "reason")),
                     json_text(row->failure, "message"));
    } else {
        json_decref(row->failure);
        row->failure = failure_to_launch(err);
    }
    struct error second;
    if (releases_fail(deploys->db, row->id, row->failure, &second) < 0)
        log_warn("deploy %s: %s", row->name, second.message);
    drain_now(deploys);
    return error_wrap(err, "release %lld of %s failed, and took no traffic", (long long)row->number,
                      row->name);
}

static int release(struct deploys *deploys, struct release_row *row,
                   const struct checkpoint *checkpoint, uint32_t drain_s, struct error *err)
{
    text_copy(row->checkpoint, sizeof(row->checkpoint), checkpoint->row.id);
    text_copy(row->image, sizeof(row->image), checkpoint->row.image);
    cleanup(launch_done) struct launch launch = { deploys };
    launch_begin(&launch);
    text_copy(row->id, sizeof(row->id), launch.id);
    if (open_release(deploys, row, err) < 0)
        return error_code(err);
    if (bring_up(deploys, row, checkpoint, err) <= 0)
        return give_up(deploys, row, err);
    int r = releases_promote(deploys->db, row, clock_wall_ms() + drain_s * INT64_C(1000), err);
    if (r == -ECOMM)
        return error_wrap(err, "release %lld of %s may or may not have taken the traffic",
                          (long long)row->number, row->name);
    if (r < 0)
        return give_up(deploys, row, err);
    drain_soon(deploys);
    return db_sync(deploys->db, err);
}

struct choice {
    const char *wanted; /* optional */
    int count;
    json_t *spec;
};

static void choice_done(struct choice *choice)
{
    json_done(&choice->spec);
}

static int consider(const struct app_row *row, void *context, maybe_unused struct error *err)
{
    struct choice *choice = context;
    if ((!choice->wanted || streq(choice->wanted, row->name)) && choice->count++ == 0)
        choice->spec = json_incref(row->spec);
    return 0;
}

static int choose_spec(struct deploys *deploys, const struct deploy_order *order,
                       const json_t *live, json_t **ret, struct error *err)
{
    const char *source =
        order->sandbox ? sandbox_id(order->sandbox) : order->checkpoint->row.sandbox;
    cleanup(choice_done) struct choice choice = { order->app };
    if (apps_list(deploys->db, source, consider, &choice, err) < 0)
        return error_code(err);
    if (order->app && choice.count == 0)
        return error_set(err, ESRCH, "the sandbox has no such app");
    const json_t *base = choice.count == 1 ? choice.spec : choice.count == 0 ? live : NULL;
    if (!base && !json_object_get(order->fields, "command"))
        return error_set(err, EINVAL, "the sandbox has %s a command and a port",
                         choice.count ? "several apps: name one, or give" : "no app: give");
    return app_spec_make(base, order->fields, ret, err);
}

int deploy_make(struct deploys *deploys, const struct deploy_order *order, struct error *err)
{
    cleanup(release_row_done) struct release_row live = { .idle_s = IDLE_OF_SERVER }, row = { 0 };
    text_copy(row.tenant, sizeof(row.tenant), order->tenant);
    if (!text_copy(row.name, sizeof(row.name), order->name))
        return error_set(err, EINVAL, "a name may have %d characters", DEPLOY_NAME_SIZE - 1);
    if (releases_get(deploys->db, row.tenant, row.name, 0, &live, err) < 0 ||
        choose_spec(deploys, order, live.spec, &row.spec, err) < 0)
        return error_code(err);
    row.idle_s = order->idle_s ? *order->idle_s : live.idle_s;
    row.keep_host = order->keep_host ? *order->keep_host : live.keep_host;

    cleanup(checkpoint_done) struct checkpoint *now = NULL;
    if (!order->checkpoint && checkpoint_create_hidden(order->sandbox, true, &now, err) < 0)
        return error_code(err);
    return release(deploys, &row, order->checkpoint ? order->checkpoint : now, order->drain_s, err);
}

int deploy_roll_back(struct deploys *deploys, const char *tenant, const char *name, int64_t number,
                     uint32_t drain_s, struct error *err)
{
    cleanup(release_row_done) struct release_row row = { 0 };
    int found = releases_get(deploys->db, tenant, name, 0, &row, err);
    if (found <= 0)
        return found < 0 ? found : error_set(err, ESRCH, "no deploy of that name is live");
    if (!number && !(number = row.previous))
        return error_set(err, ESRCH, "%s has no earlier release", name);
    if ((found = releases_get(deploys->db, tenant, name, number, &row, err)) < 0)
        return found;
    if (!found || !(streq(row.state, "retired") || streq(row.state, "live")))
        return error_set(err, ESRCH, "release %lld of %s has never served, or is no longer kept",
                         (long long)number, name);
    row.copy_of = number;
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (checkpoint_find_kept(deploys->engine, row.checkpoint, &checkpoint, err) < 0)
        return error_code(err);
    return release(deploys, &row, checkpoint, drain_s, err);
}

static int unname(struct deploys *deploys, const char *tenant, const char *name, struct error *err)
{
    HOLD(&deploys->naming);
    int count = releases_remove(deploys->db, tenant, name, err);
    /* Even with no release, since a crash can leave the name alone. */
    if (count < 0 || preview_release_name(deploys->previews, tenant, name, err) < 0)
        return error_code(err);
    return count == 0 ? error_set(err, ESRCH, "there is no such deploy") : 0;
}

/* Its requests are to be cut, and only the node that serves them can. */
static int check_serves(struct deploys *deploys, const char *tenant, const char *name,
                        struct error *err)
{
    cleanup(release_row_done) struct release_row live = { 0 };
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    int r = releases_get(deploys->db, tenant, name, 0, &live, err);
    if (r > 0)
        r = release_find_sandbox(deploys, &live, &sandbox, err);
    return r == -ENOENT ? 0 : r;
}

int deploy_remove(struct deploys *deploys, const char *tenant, const char *name, struct error *err)
{
    if (check_serves(deploys, tenant, name, err) < 0 || unname(deploys, tenant, name, err) < 0)
        return error_code(err);
    drain_now(deploys);
    return db_sync(deploys->db, err);
}
