/* The workshop bench: events, which people enter by a code to get a workspace and a budget of
 * repair runs. The JSON given here is that of api/openapi/lab.yaml. All is safe from any thread.
 *
 * Refusals have errnos of their own, and messages fit to show:
 *   -EKEYEXPIRED   not signed in         -EBADE         a wrong code   -EKEYREVOKED  a wrong pass
 *   -ETOOMANYREFS  too many guesses      -EUSERS        no seat left   -ESHUTDOWN    closed
 *   -EALREADY      a run is under way    -EDQUOT        no run left    -EBUSY        paused
 *   -EHOSTDOWN     sandboxes cannot start */
#pragma once
#include "catalog/labs.h"
#include "repair/task/task.h"

#define LAB_APPS_MAX 20
#define LAB_APP_SIZE_MAX (16 * MIB)
#define LAB_SEATS_DEFAULT 500
#define LAB_SEATS_MAX 10000
#define LAB_RUNS_DEFAULT 30
#define LAB_RUNS_MAX 1000000
#define LAB_ATTEMPTS_MAX 5
#define LAB_MODULE_MAX (128 * KIB)
#define LAB_INSTRUCTIONS_MAX (8 * KIB)
#define LAB_GUIDE_MAX (32 * KIB)
#define LAB_COOKIE_S (6 * 60 * 60)
#define LAB_PASS_DAYS 90
#define LAB_SECRET_SIZE 41

struct budgets;
struct engine;
struct lab;

struct lab_config {
    struct engine *engine;
    struct budgets *budgets;
    int64_t evaluation_ms, run_ms;
    unsigned max_running;
};

/* Lasts as long as the process. */
must_check int lab_start(const struct lab_config *config, struct lab **ret, struct error *err);

/* ---- The host. Changes are synced. */

/* What is NULL stays as it is, or in a new event has its default. */
struct lab_changes {
    const char *name, *model;
    const char *code; /* empty for a random one */
    const int64_t *runs, *seats, *tokens, *opens_ms, *closes_ms;
    const bool *paused;
};

struct lab_app_source {
    const char *id;
    struct files files; /* none for a built-in app */
};

/* With no apps, it has all that are built in. */
must_check int lab_event_create(struct lab *lab, const struct lab_changes *changes,
                                const struct lab_app_source *apps, size_t app_count,
                                struct lab_row *ret, struct error *err);
must_check int lab_event_find(struct lab *lab, const char *id_or_code, struct lab_row *ret,
                              struct error *err);
must_check int lab_event_change(struct lab *lab, struct lab_row *event,
                                const struct lab_changes *changes, struct error *err);
must_check int lab_event_delete(struct lab *lab, const struct lab_row *event, struct error *err);
must_check int lab_event_describe(struct lab *lab, const struct lab_row *event, json_t **ret,
                                  struct error *err);
must_check int lab_event_list(struct lab *lab, json_t **ret, struct error *err);

/* `number` 0 is everybody who has entered. */
must_check int lab_top_up(struct lab *lab, const struct lab_row *event, int64_t number,
                          int64_t runs, struct error *err);

/* Arrays: with an item for each participant, and for each participant and app. */
must_check int lab_roster(struct lab *lab, const struct lab_row *event, json_t **ret,
                          struct error *err);
must_check int lab_results(struct lab *lab, const struct lab_row *event, json_t **ret,
                           struct error *err);

/* No cell is one that a spreadsheet would take for a formula. */
void lab_results_csv(struct buf *out, const json_t *results);

/* ---- The door. */

/* A participant, signed in in one browser. */
struct lab_visit {
    struct participant_row participant;
    struct lab_row event;
    char cookie[LAB_SECRET_SIZE];
    int64_t expires_ms;
};

struct lab_knock {
    const char *code, *name;
    const char *cookie;          /* that the browser has already, or empty */
    const char *address, *agent; /* who is guessing */
};

must_check int lab_enter(struct lab *lab, const struct lab_knock *knock, struct lab_visit *ret,
                         struct error *err);
/* `pass` is any text with a pass's secret in it. */
must_check int lab_recover(struct lab *lab, const char *pass, struct lab_visit *ret,
                           struct error *err);
must_check int lab_identify(struct lab *lab, const char *cookie, struct lab_visit *ret,
                            struct error *err);
must_check int lab_leave(struct lab *lab, const struct lab_visit *visit, struct error *err);

/* Gives the file's contents. The earlier pass, if there was one, opens nothing any more. */
must_check int lab_pass_issue(struct lab *lab, const struct lab_visit *visit, json_t **ret,
                              struct error *err);
must_check int lab_pass_revoke(struct lab *lab, const struct lab_visit *visit, struct error *err);

/* ---- The workspace. An `app` is an id; -ENOENT if the event has none such. */

must_check int lab_workspace(struct lab *lab, const struct lab_visit *visit, json_t **ret,
                             struct error *err);

/* In both, what is NULL or absent stays as it is. `settings` is as the participant sent it. */
must_check int lab_workspace_save(struct lab *lab, const struct lab_visit *visit, const char *name,
                                  const char *app, const json_t *guide, struct error *err);
must_check int lab_settings_save(struct lab *lab, const struct lab_visit *visit, const char *app,
                                 json_t *settings, struct error *err);

must_check int lab_download_results(struct lab *lab, const struct lab_visit *visit, json_t **ret,
                                    struct error *err);
must_check int lab_download_settings(struct lab *lab, const struct lab_visit *visit, json_t **ret,
                                     struct error *err);

/* Appends a .tar.gz of bothy's source, whose defaults/ is the app as the participant has it. `app`
 * may be empty, for the chosen one. */
must_check int lab_download_service(struct lab *lab, const struct lab_visit *visit, const char *app,
                                    struct buf *out, struct error *err);

/* ---- Runs. */

struct lab_run;

/* Saves `settings`, and queues a run with them. It goes on in a thread of its own. */
must_check int lab_run_start(struct lab *lab, const struct lab_visit *visit, const char *app,
                             json_t *settings, struct lab_run **ret, struct error *err);

/* Readable when there may be news. */
int lab_run_fd(const struct lab_run *run);

/* Takes the events so far, as an array of [name, data]. Returns whether they are the last. */
bool lab_run_news(struct lab_run *run, json_t **ret);

/* Stops it if need be, and waits. */
void lab_run_done(struct lab_run **pointer);

/* Stops the participant's run, if there is one, and waits briefly for it to end. */
must_check int lab_run_stop(struct lab *lab, const struct lab_visit *visit, struct error *err);
