/* Whether the app is healthy. It is tried in a fresh fork, so only its files count, and what the
 * trial writes is thrown away. */
#include "agent/build/internal.h"
#include "agent/checkout.h"
#include "base/text.h"
#include "sandbox/checkpoint/checkpoint.h"

#define COMMAND_MS (10 * 60 * 1000)
#define OUTPUT_KEPT 4000

struct step {
    const char *what, *line;
    const char *const *faults; /* optional: words by which a failure is not the app's */
};

/* Returns 1 if it succeeded, and 0 with a finding. */
static int take_step(struct turn *turn, struct sandbox *sandbox, struct step step,
                     struct findings *findings, struct error *err)
{
    const struct process_spec spec = {
        .argv = (const char *[]){ "sh", "-c", step.line, NULL },
        .env = (const char *[]){ "CI=1", "NO_COLOR=1", NULL },
        .cwd = SANDBOX_WORKSPACE,
        .timeout_ms = COMMAND_MS,
    };
    cleanup(buf_done) struct buf output = { .limit = OUTPUT_KEPT };
    struct process_exit exit = { 0 };
    if (turn_run(turn, sandbox, &spec, &output, &output, &exit, err) < 0)
        return error_wrap(err, "%s", step.what);
    if (exit.how == PROCESS_EXITED && exit.code == 0)
        return 1;
    if (exit.how == PROCESS_OUT_OF_MEMORY || strstr(buf_str(&output), "heap out of memory"))
        return error_set(err, ENOMEM, "%s ran out of memory", step.what);
    if (exit.how == PROCESS_DISK_FULL)
        return error_set(err, ENOSPC, "%s ran out of disk space", step.what);
    for (const char *const *fault = step.faults; fault && *fault; fault++)
        if (strstr(buf_str(&output), *fault))
            return error_set(err, EREMOTEIO, "%s got nothing from the registry: %s", step.what,
                             buf_str(&output));
    if (exit.how == PROCESS_TIMED_OUT)
        findings_error(findings, "build", buf_str(&output), "%s did not end in %d minutes",
                       step.what, COMMAND_MS / 60000);
    else
        findings_error(findings, "build", buf_str(&output), "%s exited with %d", step.what,
                       exit.code);
    return 0;
}

static int make_trial(struct turn *turn, void *context, struct error *err)
{
    struct trial *trial = context;
    char tie[TIE_SIZE];
    agent_tie(turn_agent(turn), tie);
    const struct sandbox_spec spec = { turn_tenant(turn), .tie = tie, .ephemeral = true,
                                       .from = trial->files };
    if (!trial->sandbox &&
        sandbox_create(turn_config(turn)->kit.engine, &spec, &trial->sandbox, err) < 0)
        return error_code(err);
    return sandbox_ping(trial->sandbox, err);
}

int trial_open(struct trial *trial, struct error *err)
{
    if (turn_await_room(trial->turn, make_trial, trial, err) < 0)
        return error_wrap(err, "make a sandbox to try the app in");
    turn_meter(trial->turn, trial->sandbox);
    return 0;
}

void trial_done(struct trial *trial)
{
    if (trial->sandbox)
        turn_meter(trial->turn, trial->sandbox);
    sandbox_discard(&trial->sandbox);
}

static int try_out(struct turn *turn, const struct check *check, const struct checkpoint *files,
                   struct findings *findings, struct error *err)
{
    cleanup(trial_done) struct trial trial = { turn, files };
    cleanup(json_done) json_t *list = NULL;
    if (trial_open(&trial, err) < 0 || checklist_read(trial.sandbox, findings, &list, err) < 0)
        return error_code(err);
    int up = app_bring_up(turn, trial.sandbox, check->starter, false, findings, err);
    if (up <= 0) {
        findings_unchecked(findings, "requests and pages: the app does not start");
        return up;
    }
    findings_checked(findings, "it starts from its files alone, in a fresh fork");
    if (check->no_browser)
        findings_unchecked(findings, "pages in a browser: %s", check->no_browser);
    if (requests_check(turn, trial.sandbox, json_object_get(list, "requests"), findings, err) < 0 ||
        (!check->no_browser &&
         pages_check(turn, trial.sandbox, json_object_get(list, "pages"), findings, err) < 0))
        return error_code(err);
    findings_unchecked(findings, "whatever " CHECKS_FILE " does not try, and how it looks");
    return app_judge(turn_config(turn)->supervisor, trial.sandbox, findings, err);
}

static int show(struct turn *turn, const struct check *check, struct sandbox *sandbox,
                struct findings *findings, struct error *err)
{
    int up = app_bring_up(turn, sandbox, check->starter, true, findings, err);
    if (up <= 0)
        return up;
    cleanup(json_done) json_t *request = json_pack("{s:s}", "path", "/");
    cleanup(buf_done) struct buf page = { .limit = 16 * KIB };
    if (request_send(turn, sandbox, request, &page, err) < 0)
        return error_code(err);
    if (!strstr(buf_str(&page), "/report-errors.js"))
        findings_unchecked(findings, "errors in visitors' browsers: the app does not report them");
    return 0;
}

static int examine(struct turn *turn, const struct check *check, struct findings *findings,
                   struct checkpoint **ret, struct error *err)
{
    const struct starter *starter = check->starter;
    const struct step steps[] = {
        { "Installing packages", starter->install, starter->no_supply },
        { "The build", starter->build },
    };
    struct sandbox *sandbox = NULL;
    if (turn_sandbox(turn, NULL, &sandbox, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        int passed = take_step(turn, sandbox, steps[i], findings, err);
        if (passed <= 0) {
            findings_unchecked(findings, "the server and its pages: the app does not build");
            return passed;
        }
    }
    findings_checked(findings, "it builds");
    const struct checkpoint_label label = turn_label(turn, NULL);
    if (checkpoint_create(sandbox, &label, ret, err) < 0 ||
        try_out(turn, check, *ret, findings, err) < 0)
        return error_code(err);
    return json_array_size(findings->errors) ? 0 : show(turn, check, sandbox, findings, err);
}

int check_run(struct turn *turn, const struct check *check, json_t **ret, struct error *err)
{
    cleanup(findings_done) struct findings findings = findings_new();
    cleanup(checkpoint_done) struct checkpoint *files = NULL;
    if (examine(turn, check, &findings, &files, err) < 0)
        return error_code(err);
    if (findings.lost)
        return error_memory(err);
    *ret =
        json_pack("{s:O, s:O, s:O, s:s?}", "errors", findings.errors, "checked", findings.checked,
                  "unchecked", findings.unchecked, "checkpoint", files ? files->row.id : NULL);
    return *ret ? 0 : error_memory(err);
}
