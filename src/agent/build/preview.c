/* A build's app under the supervisor: in a trial, behind its preview, and deployed. */
#include "agent/build/internal.h"
#include "app/deploy.h"
#include "base/text.h"

#define START_TIMEOUT_S 30
#define START_WAIT_MS (2 * START_TIMEOUT_S * 1000)
#define LOOK_UP_MS 250 /* from the wait, to see whether the turn goes on */
#define LOG_TAIL (2 * KIB)

/* NULL if memory ran out. */
static json_t *app_fields(const struct starter *starter, bool reporting, const char *health)
{
    return json_pack("{s:s, s:s, s:i, s:i, s:s?, s:{s:s}}", "command", starter->serve, "cwd",
                     SANDBOX_WORKSPACE, "port", BUILD_PORT, "start_timeout_s", START_TIMEOUT_S,
                     "health", health, "env", "REPORT_ERRORS", reporting ? "1" : "0");
}

/* No health path: the checks ask for more, and a wrong answer need not wait for a timeout. */
static int start(struct supervisor *supervisor, struct sandbox *sandbox,
                 const struct starter *starter, bool is_preview, struct error *err)
{
    int r = app_delete(supervisor, sandbox, BUILD_APP, err);
    if (r < 0 && r != -ESRCH)
        return r;
    cleanup(json_done) json_t *spec = NULL;
    cleanup(json_done) json_t *fields = app_fields(starter, is_preview, NULL);
    if (!fields)
        return error_memory(err);
    if (app_spec_make(NULL, fields, &spec, err) < 0)
        return error_code(err);
    return app_create(supervisor, sandbox, BUILD_APP, spec, err);
}

/* Returns 1 if it has ever failed, and that is the app's own doing. */
static int judge_failure(struct supervisor *supervisor, struct sandbox *sandbox,
                         struct findings *findings, struct error *err)
{
    cleanup(json_done) json_t *app = NULL;
    cleanup(app_log_done) struct app_log log = { 0 };
    if (app_describe(supervisor, sandbox, BUILD_APP, &app, err) < 0)
        return error_code(err);
    const json_t *failure = json_object_get(app, "last_failure");
    if (!json_is_object(failure))
        return 0;
    const char *reason = json_text(failure, "reason"), *cause = json_text(failure, "cause");
    if (streq(reason, "no_capacity") || streq(cause, "out_of_memory") || streq(cause, "disk_full"))
        return error_set(err, EAGAIN, "the app cannot run: %s", json_text(failure, "message"));
    if (app_read_log(supervisor, sandbox, BUILD_APP, &log, err) < 0)
        return error_code(err);
    findings_error(findings, "server",
                   buf_str(&log.text) + log.text.len - MIN(log.text.len, LOG_TAIL),
                   "The app %s: %s", app_reason_words(reason), json_text(failure, "message"));
    return 1;
}

int app_bring_up(struct turn *turn, struct sandbox *sandbox, const struct starter *starter,
                 bool is_preview, struct findings *findings, struct error *err)
{
    struct supervisor *supervisor = turn_config(turn)->supervisor;
    if (start(supervisor, sandbox, starter, is_preview, err) < 0)
        return error_code(err);
    for (int64_t deadline = clock_ms() + START_WAIT_MS; clock_ms() < deadline;) {
        struct app_wait wait = { clock_ms() + LOOK_UP_MS, .one_try = true };
        int up = app_await(supervisor, sandbox, BUILD_APP, wait, err);
        if (up != 0)
            return up;
        int failed = judge_failure(supervisor, sandbox, findings, err);
        if (failed != 0)
            return MIN(failed, 0);
        if (turn_wait(turn, -1, wait.deadline, err) == -ECANCELED)
            return -ECANCELED;
    }
    return error_set(err, ETIMEDOUT, "the app neither started nor failed");
}

int app_gather(struct supervisor *supervisor, struct sandbox *sandbox, struct findings *findings,
               struct error *err)
{
    cleanup(app_log_done) struct app_log log = { 0 };
    int r = app_read_log(supervisor, sandbox, BUILD_APP, &log, err);
    if (r < 0)
        return r == -ESRCH ? 0 : r;
    size_t i;
    const json_t *error;
    json_array_foreach(log.errors, i, error)
        findings_error(findings, streq(json_text(error, "kind"), "browser") ? "visitor" : "server",
                       json_text(error, "detail"), "%s", json_text(error, "message"));
    return 0;
}

int app_judge(struct supervisor *supervisor, struct sandbox *sandbox, struct findings *findings,
              struct error *err)
{
    if (app_gather(supervisor, sandbox, findings, err) < 0)
        return error_code(err);
    return judge_failure(supervisor, sandbox, findings, err);
}

int preview_open(struct previews *previews, struct sandbox *sandbox,
                 char ret[static PREVIEW_URL_SIZE], struct error *err)
{
    struct preview_row row;
    char label[PREVIEW_LABEL_SIZE];
    if (preview_expose(previews, sandbox, &(struct preview_spec){ BUILD_PORT }, &row, err) < 0)
        return error_code(err);
    preview_label(&row, label);
    preview_url(previews, label, ret);
    return 0;
}

int build_describe(struct agent *build, json_t **ret, struct error *err)
{
    const struct agents_config *config = agent_config(build);
    cleanup(json_done) json_t *description = NULL;
    if (agent_describe(build, &description, err) < 0)
        return error_code(err);
    const json_t *result = json_object_get(json_object_get(description, "last"), "result");
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    cleanup(json_done) json_t *app = NULL;
    cleanup(findings_done) struct findings seen = findings_new();
    findings_recall(&seen, json_object_get(result, "errors"));
    char url[PREVIEW_URL_SIZE] = "";
    int r = agent_sandbox(build, &sandbox, err);
    if (r >= 0)
        r = app_describe(config->supervisor, sandbox, BUILD_APP, &app, err);
    if (r < 0 && r != -ENOENT && r != -ESRCH && r != -EIDRM)
        return r;
    if (app &&
        (app_gather(config->supervisor, sandbox, &seen, err) < 0 ||
         preview_find_url(config->kit.previews, sandbox_id(sandbox), BUILD_PORT, url, err) < 0))
        return error_code(err);
    json_t *more = json_pack("{s:s, s:o, s:O?, s:O}", "health",
                             json_string_value(json_object_get(result, "health")) ?: "unknown",
                             "preview_url", json_optional(url), "app", app, "errors", seen.errors);
    if (json_object_update_new(description, more) < 0 || seen.lost)
        return error_memory(err);
    *ret = take_ptr(&description);
    return 0;
}

int build_deploy(struct agent *build, const char *name, struct error *err)
{
    const struct agents_config *config = agent_config(build);
    const char *tenant = agent_tenant(build);
    cleanup(json_done) json_t *about = NULL;
    if (agent_describe(build, &about, err) < 0)
        return error_code(err);
    const json_t *last = json_object_get(about, "last"), *result = json_object_get(last, "result");
    if (!streq(json_text(about, "state"), "idle"))
        return error_set(err, EDOM, "the build is still at work");
    if (!streq(json_text(last, "status"), "completed"))
        return error_set(err, EDOM, "the build's last turn did not complete with a healthy app");

    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (checkpoint_find(config->kit.engine, tenant, NULL, json_text(result, "checkpoint"),
                        &checkpoint, err) < 0)
        return error_wrap(err, "find the files that were checked");
    const struct starter *starter = starter_of(json_object_get(about, "spec"));
    /* Anybody may visit a deploy, and so could fill its log with reports. */
    cleanup(json_done) json_t *fields = app_fields(starter, false, "/");
    if (!fields)
        return error_memory(err);
    const struct deploy_order order = {
        tenant, name, .checkpoint = checkpoint, .fields = fields, .drain_s = DRAIN_DEFAULT_S,
    };
    return deploy_make(config->deploys, &order, err);
}
