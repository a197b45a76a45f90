/* What the files of a build share. What is wrong with the app is a finding, which the model is
 * told. A function that fails has met a fault of the machine's, which no edit would mend. */
#pragma once
#include "agent/build/build.h"
#include "sandbox/process.h"

#define BUILD_APP "app"
#define BUILD_PORT 8000
#define CHECKS_FILE "checks.json"

/* starter.c */

struct starter {
    const char *name;             /* and its directory in starters/ */
    const char *install, *build;  /* lines for the shell */
    const char *serve;            /* likewise; it stays in the foreground */
    const char *const *no_supply; /* how `install` says that it got no answer; ends in NULL */
};

const struct starter *starter_named(const char *name); /* NULL if there is none */
const struct starter *starter_of(const json_t *spec);
must_check int starter_lay(const struct starter *starter, struct sandbox *sandbox,
                           struct error *err);

/* findings.c */

/* As a build's result shows them. */
struct findings {
    json_t *errors, *checked, *unchecked;
    bool lost; /* memory ran out, so they are no verdict */
};

struct findings findings_new(void);
void findings_done(struct findings *findings);

/* `source` is "build", "server", "browser", "visitor" or "checks". `detail` may be empty. */
printf_like(4, 5) void findings_error(struct findings *findings, const char *source,
                                      const char *detail, const char *format, ...);
printf_like(2, 3) void findings_checked(struct findings *findings, const char *format, ...);
printf_like(2, 3) void findings_unchecked(struct findings *findings, const char *format, ...);

/* Adds the errors of an earlier result, which may be NULL. */
void findings_recall(struct findings *findings, const json_t *errors);

/* An array of errors, in words for a model. */
void errors_write(const json_t *errors, struct buf *out);

/* preview.c */

/* Starts the app in `sandbox` afresh, and waits. Returns 1 if it is up, or 0 with findings. Only
 * the preview's takes reports from browsers. */
must_check int app_bring_up(struct turn *turn, struct sandbox *sandbox,
                            const struct starter *starter, bool is_preview,
                            struct findings *findings, struct error *err);

/* Adds the errors in the app's log, if there is an app. */
must_check int app_gather(struct supervisor *supervisor, struct sandbox *sandbox,
                          struct findings *findings, struct error *err);

/* The same after a trial, and also any crash. */
must_check int app_judge(struct supervisor *supervisor, struct sandbox *sandbox,
                         struct findings *findings, struct error *err);

must_check int preview_open(struct previews *previews, struct sandbox *sandbox,
                            char ret[static PREVIEW_URL_SIZE], struct error *err);

/* checklist.c */

/* {"requests", "pages"}: those of CHECKS_FILE, and always the front page. A bad file is a finding.
 */
must_check int checklist_read(struct sandbox *sandbox, struct findings *findings, json_t **ret,
                              struct error *err);

/* requests.c */

/* Returns the status of the app's answer to one of a checklist's requests, or 0 if it gave none.
 * `body` gets as much of the answer as it has room for. */
must_check int request_send(struct turn *turn, struct sandbox *sandbox, const json_t *request,
                            struct buf *body, struct error *err);
must_check int requests_check(struct turn *turn, struct sandbox *sandbox, const json_t *requests,
                              struct findings *findings, struct error *err);

/* pages.c */

/* Opens each in the sandbox's Chromium, or notes that it has none. */
must_check int pages_check(struct turn *turn, struct sandbox *sandbox, const json_t *pages,
                           struct findings *findings, struct error *err);

/* check.c */

/* A throwaway sandbox: `cleanup(trial_done) struct trial trial = { turn, files };` */
struct trial {
    struct turn *turn;
    const struct checkpoint *files;
    struct sandbox *sandbox;
};

must_check int trial_open(struct trial *trial, struct error *err);
void trial_done(struct trial *trial);

struct check {
    const struct starter *starter;
    const char *no_browser; /* why no page is to be opened, or NULL */
};

/* Builds the app, tries it in a fresh fork, and if it is well there restarts its preview. Gives
 * {"errors", "checked", "unchecked", "checkpoint"}; the last is null unless it was tried. */
must_check int check_run(struct turn *turn, const struct check *check, json_t **ret,
                         struct error *err);
