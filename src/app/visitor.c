/* Requests through previews: held until their app is healthy, or told why it is not. */
#include "app/deploy_internal.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/port.h"

#define HOLD_SLACK_MS 10000 /* past the app's time to start */
#define HOLD_MAX_MS 300000
#define RELEASE_REST_MS 30000 /* after which a request gives a failed release new tries */

static const struct {
    const char *state, *title;
    int status;
    bool retry;
} notices[] = {
    { "code_error", "The app's code is wrong", 502 },
    { "never_started", "The app never started", 502 },
    { "crashed", "The app started and died", 502 },
    { REASON_NO_CAPACITY, "There is no capacity to run the app", 503, true },
    { "stopped", "The app is stopped", 503 },
    { "starting", "The app is starting", 503, true },
};

static enum preview_answer tell(const struct app_row *row, const struct preview_target *target,
                                struct preview_notice *notice)
{
    const char *state = row->state == APP_STOPPED ? "stopped" : json_text(row->failure, "reason");
    size_t i = 0;
    while (i + 1 < ARRAY_LEN(notices) && !streq(notices[i].state, state))
        i++;
    *notice = (struct preview_notice){ notices[i].status, notices[i].state, notices[i].title,
                                       .retry = notices[i].retry };
    if (target->named) { /* anybody may be asking, so nothing of its output is shown */
        bool memory = streq(json_text(row->failure, "cause"), "out_of_memory");
        text_copy(notice->text, sizeof(notice->text), memory ? "it ran out of memory" : "");
        return PREVIEW_NOTICE;
    }
    text_copy(notice->text, sizeof(notice->text), json_text(row->failure, "message"));
    text_copy(notice->log, sizeof(notice->log),
              json_text(json_object_get(row->failure, "error"), "detail"));
    return PREVIEW_NOTICE;
}

/* Nobody is there to restart a release, and capacity comes back by itself. */
static bool deserves_revival(const struct app_row *row, const struct preview_target *target)
{
    int64_t failed_ms;
    if (row->state != APP_FAILED || !timestamp_parse(json_text(row->failure, "at"), &failed_ms))
        return false;
    return streq(json_text(row->failure, "reason"), REASON_NO_CAPACITY) ||
           (target->tag && clock_wall_ms() - failed_ms >= RELEASE_REST_MS);
}

/* Returns whether it is up. If not, `row` is read anew. */
static int await(struct deploys *deploys, const struct preview_target *target, struct app_row *row,
                 struct error *err)
{
    struct supervisor *supervisor = deploys->supervisor;
    if (deserves_revival(row, target) &&
        app_revive(supervisor, target->sandbox, row->name, err) < 0)
        return error_code(err);
    int64_t hold_ms = spec_number(row->spec, "start_timeout_s") * 1000 + HOLD_SLACK_MS;
    int up = app_await(supervisor, target->sandbox, row->name,
                       (struct app_wait){ clock_ms() + MIN(hold_ms, HOLD_MAX_MS) }, err);
    return up ? up
              : apps_get(deploys->db, sandbox_id(target->sandbox), NULL, target->port, row, err);
}

static enum preview_answer on_arrival(void *context, const struct preview_target *target,
                                      struct preview_notice *notice)
{
    struct deploys *deploys = context;
    const char *sandbox = sandbox_id(target->sandbox);
    if (sandbox_is_awake(target->sandbox) && app_is_up(deploys->supervisor, sandbox, target->port))
        return PREVIEW_GO;
    cleanup(app_row_done) struct app_row row = { 0 };
    struct error err;
    int r = apps_get(deploys->db, sandbox, NULL, target->port, &row, &err);
    if (r == 0)
        r = await(deploys, target, &row, &err);
    if (r < 0 && r != -ESRCH && r != -ECOMM)
        log_warn("sandbox %s: the app on port %u: %s", sandbox, target->port, err.message);
    return r < 0 ? PREVIEW_PASS : r > 0 ? PREVIEW_GO : tell(&row, target, notice);
}

static enum preview_answer on_refusal(void *context, const struct preview_target *target,
                                      maybe_unused const struct error *why,
                                      struct preview_notice *notice)
{
    struct deploys *deploys = context;
    app_doubt(deploys->supervisor, sandbox_id(target->sandbox), target->port);
    return on_arrival(deploys, target, notice);
}

/* Returns how many it found. */
static int find_live(struct deploys *deploys, const char *name, struct release_row *live,
                     struct sandbox **ret, struct error *err)
{
    pthread_rwlock_rdlock(&deploys->routing);
    int found = releases_route(deploys->db, name, live, err);
    if (found > 0 && release_find_sandbox(deploys, live, ret, err) < 0)
        found = error_code(err);
    pthread_rwlock_unlock(&deploys->routing);
    return found;
}

static enum preview_answer resolve(void *context, const char *label,
                                   maybe_unused const struct http_request *request,
                                   struct preview_target *ret, struct preview_notice *notice)
{
    struct deploys *deploys = context;
    struct release_row live = { 0 };
    struct sandbox *sandbox = NULL;
    struct error err;
    int found = find_live(deploys, label, &live, &sandbox, &err);
    if (found == -ENOENT) /* another node has just retired it, and removed its sandbox */
        found = find_live(deploys, label, &live, &sandbox, &err);
    if (found == 0)
        return PREVIEW_PASS;
    if (found < 0) {
        if (err.code == EREMOTE || err.code == ECOMM)
            return preview_explain(&err, notice);
        log_warn("deploy %s: %s", label, err.message);
        *notice = (struct preview_notice){ 502, "error", "The deploy cannot be reached" };
        return PREVIEW_NOTICE;
    }
    *ret = (struct preview_target){ sandbox, live.port, live.keep_host, .named = true,
                                    .tag = deploys };
    return PREVIEW_GO;
}

void visitors_expect(struct deploys *deploys)
{
    deploys->hooks = (struct preview_hooks){
        .context = deploys,
        .resolve = resolve,
        .arriving = on_arrival,
        .refused = on_refusal,
    };
    previews_hook(deploys->previews, &deploys->hooks);
}
