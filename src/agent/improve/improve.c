/* A turn of an improvement: fetch, prepare, then converse and verify until the checks pass. */
#include "agent/changes.h"
#include "agent/improve/internal.h"
#include "agent/spec.h"
#include "base/text.h"

#define PROMPT_MAX (2 * MIB)
#define BRANCH_MAX 200

static const char instructions[] =
    "You improve the repository in " SANDBOX_WORKSPACE ". First read enough of it to follow its "
    "conventions. Make the smallest change that meets the goal, and run its checks. Only files "
    "count: your changes are applied to a fresh copy, and checked there. Do not weaken tests to "
    "make them pass. You need not commit, and cannot push. End with a few sentences on what you "
    "changed, and on what you could not confirm.";

/* ---- The spec */

static int check_count(json_t *value, json_int_t max, struct error *err)
{
    json_int_t number = json_integer_value(value);
    return number >= 1 && number <= max
               ? 0
               : error_set(err, EINVAL, "must be a number from 1 to %lld", max);
}

static int check_attempts(maybe_unused const struct agents_config *config,
                          maybe_unused const char *tenant, json_t *value, struct error *err)
{
    return check_count(value, ATTEMPTS_MAX, err);
}

static int check_seconds(maybe_unused const struct agents_config *config,
                         maybe_unused const char *tenant, json_t *value, struct error *err)
{
    return check_count(value, (json_int_t)TASK_SECONDS_MAX, err);
}

static int check_site(const struct agents_config *config, const char *tenant, json_t *value,
                      struct error *err)
{
    if (spec_text(config, tenant, value, err) < 0)
        return error_code(err);
    const char *url = json_string_value(value);
    bool sound =
        (text_after(url, "https://") || text_after(url, "http://")) && !strpbrk(url, " \t\r\n");
    return sound ? 0 : error_set(err, EINVAL, "must be an http or https URL");
}

/* There is nothing at a path in a new sandbox. */
static int check_repo(const struct agents_config *config, const char *tenant, json_t *value,
                      struct error *err)
{
    if (spec_text(config, tenant, value, err) < 0)
        return error_code(err);
    const char *url = json_string_value(value);
    bool sound = *url != '-' && url[strcspn(url, ":/")] == ':' && !text_after(url, "file:") &&
                 !strpbrk(url, " \t\r\n");
    return sound ? 0
                 : error_set(err, EINVAL,
                             "must be a repository's URL; a directory is sent as a tar archive");
}

static int check_push(maybe_unused const struct agents_config *config,
                      maybe_unused const char *tenant, json_t *value, struct error *err)
{
    static const char allowed[] = ALPHANUMERIC "-_./";
    const char *name = json_string_value(value) ?: "";
    size_t len = strspn(name, allowed);
    bool sound = len > 0 && len <= BRANCH_MAX && len == json_string_length(value) &&
                 !strchr("-./", *name) && !strchr("./", name[len - 1]) && !strstr(name, "..") &&
                 !strstr(name, "//") && !strstr(name, "/.");
    return sound || json_is_boolean(value)
               ? 0
               : error_set(err, EINVAL, "must be true, false or the name of a new branch");
}

static bool wants_push(const json_t *spec)
{
    const json_t *push = json_object_get(spec, "push");
    return push && !json_is_false(push);
}

static int check(const struct agents_config *config, const char *tenant, const json_t *given,
                 json_t **ret, struct error *err)
{
    static const struct spec_field fields[] = {
        { "goal", spec_text, true },
        { "repo", check_repo },
        { "upload", spec_text },
        { "verify", spec_text },
        { "verify_timeout_s", check_seconds },
        { "setup", spec_text },
        { "serve", spec_text },
        { "site_url", check_site },
        { "attempts", check_attempts },
        { "push", check_push },
        { 0 },
    };
    cleanup(json_done) json_t *spec = NULL;
    if (spec_check(config, tenant, given, fields, true, &spec, err) < 0)
        return error_code(err);
    bool has_repo = json_object_get(spec, "repo"), has_upload = json_object_get(spec, "upload");
    if (has_repo == has_upload)
        return error_set(err, EINVAL,
                         has_repo ? "repo cannot come with files" : "repo is required");
    if (wants_push(spec) && !has_repo)
        return error_set(err, EINVAL, "push needs a repo");
    if (json_is_string(json_object_get(spec, "sandbox")))
        return error_set(err, EINVAL, "sandbox must be an object: an improvement makes its own");
    *ret = take_ptr(&spec);
    return 0;
}

/* ---- Stages */

/* The checks are chosen now, so that the agent cannot take one away. */
static int prepare(struct turn *turn, maybe_unused void *context, maybe_unused bool again,
                   json_t **ret, struct error *err)
{
    cleanup(project_done) struct project project = { 0 };
    cleanup(json_done) json_t *commands = NULL, *baseline = NULL;
    if (project_prepare(turn, "", &project, err) < 0)
        return error_code(err);
    commands = project_checks(turn, &project);
    if (project_check(turn, &project, commands, &baseline, err) < 0 ||
        project_hand_over(turn, &project, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *result =
        json_pack("{s:I, s:O, s:O, s:O, s:o}", "prepared_in", (json_int_t)turn_number(turn), "base",
                  json_object_get(turn_memory(turn), "base"), "commands", commands, "baseline",
                  baseline, "setup_error", json_lossy(project.failure, strlen(project.failure)));
    if (!result || json_object_update(turn_memory(turn), result) < 0)
        return error_memory(err);
    *ret = take_ptr(&result);
    return 0;
}

static int read_changes(struct turn *turn, maybe_unused void *context, maybe_unused bool again,
                        json_t **ret, struct error *err)
{
    const struct checkpoint_label label = turn_label(turn, NULL);
    cleanup(checkpoint_done) struct checkpoint *source = NULL, *base = NULL, *after = NULL;
    cleanup(json_done) json_t *changes = NULL;
    struct sandbox *sandbox;
    if (turn_sandbox(turn, NULL, &sandbox, err) < 0 || source_find(turn, &source, err) < 0 ||
        checkpoint_find(source->engine, turn_tenant(turn), NULL,
                        json_text(turn_memory(turn), "base"), &base, err) < 0 ||
        checkpoint_create(sandbox, &label, &after, err) < 0 ||
        changes_for(source, base, after, &changes, err) < 0)
        return error_code(err);
    if (json_object_set_new(changes, "after", json_string(after->row.id)) < 0 ||
        json_object_set_new(turn_memory(turn), "changed_at", json_integer(clock_wall_ms() / 1000)) <
            0)
        return error_memory(err);
    *ret = take_ptr(&changes);
    return 0;
}

static int verify(struct turn *turn, void *changes, maybe_unused bool again, json_t **ret,
                  struct error *err)
{
    cleanup(project_done) struct project project = { 0 };
    if (project_prepare(turn, json_text(changes, "diff"), &project, err) < 0)
        return error_code(err);
    const struct files *files = &project.task.files;
    json_t *chosen = json_object_get(turn_memory(turn), "commands"),
           *serve = json_object_get(turn_spec(turn), "serve");
    /* A project that had no checks may have been given some. */
    cleanup(json_done) json_t *commands =
        json_array_size(chosen) ? json_incref(chosen) : project_checks(turn, &project);
    cleanup(json_done) json_t *results = NULL;
    if (project_check(turn, &project, commands, &results, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:O, s:o, s:o, s:o}", "results", results, "setup_error",
                     json_lossy(project.failure, strlen(project.failure)), "tests_changed",
                     survey_touched_tests(files, commands, json_object_get(changes, "changes")),
                     "serve", serve ? json_incref(serve) : survey_site(files));
    return *ret ? 0 : error_memory(err);
}

/* ---- The turn */

struct work {
    struct turn *turn;
    struct buf prompt, summary;
    json_t *verdict, *report;
};

static void work_done(struct work *work)
{
    buf_done(&work->prompt);
    buf_done(&work->summary);
    json_done(&work->verdict);
    json_done(&work->report);
}

/* A later turn has the memory of these already, and this one has it after a restart. */
static int begin(struct work *work, struct error *err)
{
    static const struct stage stages[] = { { "fetch", "linux", source_fetch },
                                           { "prepare", "linux", prepare } };
    struct turn *turn = work->turn;
    json_int_t first = json_int(turn_memory(turn), "prepared_in");
    if (first && first != turn_number(turn)) {
        buf_adds(&work->prompt, json_text(turn_message(turn), "text"));
        return 0;
    }
    for (size_t i = 0; i < ARRAY_LEN(stages); i++) {
        cleanup(json_done) json_t *result = NULL;
        if (turn_stage(turn, &stages[i], &result, err) < 0)
            return error_code(err);
    }
    prompt_write_opening(turn, &work->prompt);
    return 0;
}

/* A diff that left a file out reads the same once that file is gone, but has not been checked. */
static bool is_same_diff(const json_t *previous, const json_t *verdict)
{
    return json_equal(json_object_get(previous, "diff"), json_object_get(verdict, "diff")) &&
           json_flag(previous, "diff_truncated") == json_flag(verdict, "diff_truncated");
}

/* The verdict is what both stages give. The same diff is not checked twice. */
static int reach_verdict(struct work *work, json_t *previous, struct error *err)
{
    if (turn_stage(work->turn, &(struct stage){ "diff", "none", read_changes }, &work->verdict,
                   err) < 0)
        return error_code(err);
    const char *diff = json_text(work->verdict, "diff");
    if (!*diff || json_flag(work->verdict, "diff_truncated"))
        return 0;
    cleanup(json_done) json_t *found =
        is_same_diff(previous, work->verdict) ? json_incref(previous) : NULL;
    if (!found &&
        turn_stage(work->turn, &(struct stage){ "verify", "linux", verify, work->verdict }, &found,
                   err) < 0)
        return error_code(err);
    return json_object_update_missing(work->verdict, found) < 0 ? error_memory(err) : 0;
}

/* Returns 1 if another is worth trying. */
static int attempt(struct work *work, struct error *err)
{
    cleanup(json_done) json_t *previous = take_ptr(&work->verdict);
    buf_clear(&work->summary);
    int r = buf_check(&work->prompt, err)
                ?: turn_converse(work->turn, buf_str(&work->prompt), &work->summary, err);
    if ((r < 0 && r != -EDQUOT) || reach_verdict(work, previous, err) < 0)
        return error_code(err);
    json_done(&work->report);
    if (!(work->report = report_make(work->turn, work->verdict, buf_str(&work->summary), r >= 0)))
        return error_memory(err);
    buf_clear(&work->prompt);
    prompt_write_failure(work->report, &work->prompt);
    return r >= 0 && streq(json_text(work->report, "status"), "failed") &&
           !is_same_diff(previous, work->verdict);
}

static int show(struct work *work, struct error *err)
{
    char *command = (char *)json_text(work->verdict, "serve");
    cleanup(json_done) json_t *site = NULL;
    int r = *command
                ? turn_stage(work->turn, &(struct stage){ "preview", "linux", site_serve, command },
                             &site, err)
                : 0;
    if (r == -ECANCELED)
        return r;
    if (r < 0)
        report_add(work->report, "unchecked", "how the site looks, since it did not start: %s",
                   err->message);
    return site && json_object_set(work->report, "preview_url", json_object_get(site, "url")) < 0
               ? error_memory(err)
               : 0;
}

static int push(struct work *work, struct error *err)
{
    json_t *report = work->report, *pushed = NULL;
    if (!wants_push(turn_spec(work->turn)))
        return 0;
    if (!streq(json_text(report, "status"), "improved")) {
        report_add(report, "notes", "nothing was pushed");
        return 0;
    }
    int r = turn_stage(work->turn, &(struct stage){ "push", "linux", source_push, report }, &pushed,
                       err);
    if (r >= 0)
        return json_object_set_new(report, "pushed", pushed) < 0 ? error_memory(err) : 0;
    if (r == -ECANCELED)
        return r;
    error_prefix(err, "nothing was pushed");
    json_t *failure = json_pack("{s:s, s:o}", "status", "error", "message",
                                json_lossy(err->message, strlen(err->message)));
    return json_object_update_new(report, failure) < 0 ? error_memory(err) : 0;
}

/* A turn that breaks off has no report, but what the agent did can still be read. */
static void salvage(struct turn *turn, const struct error *why)
{
    cleanup(json_done) json_t *changes = NULL;
    struct error err;
    if (!turn_is_suspended(turn) && json_object_get(turn_memory(turn), "base") &&
        read_changes(turn, NULL, false, &changes, &err) == 0 &&
        json_object_set_new(changes, "error", json_lossy(why->message, strlen(why->message))) == 0)
        turn_conclude(turn, false, take_ptr(&changes));
}

static int take_turn(struct turn *turn, struct error *err)
{
    cleanup(work_done) struct work work = { turn, .prompt.limit = PROMPT_MAX,
                                            .summary.limit = PROMPT_MAX };
    json_int_t left = json_int(turn_spec(turn), "attempts") ?: ATTEMPTS_DEFAULT;
    int more = begin(&work, err) < 0 ? error_code(err) : 1;
    while (more > 0 && left-- > 0)
        more = attempt(&work, err);
    if (more < 0 || show(&work, err) < 0 || push(&work, err) < 0) {
        salvage(turn, err);
        return error_code(err);
    }
    bool good = streq(json_text(work.report, "status"), "improved");
    if (!good && json_object_set(work.report, "error", json_object_get(work.report, "message")) < 0)
        return error_memory(err);
    turn_conclude(turn, good, take_ptr(&work.report));
    return 0;
}

const struct agent_kind improve_kind = {
    .name = "improve",
    .check = check,
    .turn = take_turn,
    .instructions = instructions,
};
