#pragma once
#include "base/embedded.h"
#include "gateway/budget.h"
#include "lab/guesses.h"
#include "lab/lab.h"
#include "lab/queue.h"
#include "repair/repair.h"

struct lab {
    struct lab_config config;
    struct db *db;
    struct queue queue;

    pthread_mutex_t probe_lock;
    int64_t probe_due;
    struct error probed; /* its code is 0 if a sandbox started */
};

/* From scripts/embed_source.py. The first is one gzip member: a tar archive without its end. The
 * second has "ID", the JSON of an app's default settings, and then "ID/PATH" for its files. */
extern const struct embedded_file source_archive[], builtin_apps[];
#define SOURCE_ROOT "my-repair-service"

/* ---- lab.c */

/* -EHOSTDOWN, saying why, if no sandbox can start. Unless `afresh`, the answer may be seconds old.
 */
must_check int lab_probe(struct lab *lab, bool afresh, struct error *err);

/* ---- event.c */

const char *lab_model(const struct lab_row *event);
struct budget_scope lab_scope(const struct lab_row *event);
must_check int lab_check_open(const struct lab_row *event, struct error *err);

/* An event's runs are all on one node, whose queue alone knows of them. -EREMOTE on any other. */
must_check int lab_check_here(const char *event, struct error *err);

must_check int lab_check_name(const char *name, struct error *err);

/* The code in lower case, without spaces and hyphens. False if it cannot be one. */
bool lab_code_key(const char *code, char ret[static LAB_CODE_SIZE]);

/* ---- app.c. An app's "about" is its LabApp with the default settings, and `built_in`. */

/* Checks that it can be an app. Gives {"about", "files"}, as they are stored. */
must_check int lab_app_prepare(const struct lab_app_source *source, json_t **ret,
                               struct error *err);

/* An empty `id` is the first. */
must_check int lab_app_find(struct lab *lab, const char *event, const char *id, json_t **ret_about,
                            struct error *err);

/* The task as the host gave it. */
must_check int lab_app_task(struct lab *lab, const char *event, const json_t *about,
                            struct full_task **ret, struct error *err);

/* Gives it the module and instructions of `settings`, which it borrows from. This is apart from
 * loading, which compares files with the hidden checks and would tell what it found. */
must_check int lab_app_adopt(struct task *task, const json_t *settings, struct error *err);

/* ---- workspace.c */

/* What the participant has saved, over the app's defaults. */
must_check int lab_settings(struct lab *lab, const char *participant, const json_t *about,
                            json_t **ret, struct error *err);

int64_t lab_runs_left(const struct lab_row *event, const struct participant_row *participant);
json_t *lab_runs_json(const struct lab_row *event, const struct participant_row *participant);

/* ---- result.c. Each gives NULL if memory ran out. Nothing of hidden checks but counts is in them.
 */

json_t *lab_baseline_json(const struct repair *repair);
json_t *lab_attempt_json(const struct repair *repair, size_t index);
json_t *lab_result_json(const struct repair *repair, const char *status);

/* ---- preview.c. `node` is a task's `preview`, or NULL. */

must_check int lab_preview_check(const struct yaml *node, struct error *err);

/* Draws `value`, which is what the first check gave, or NULL. */
json_t *lab_preview_json(const struct yaml *node, const json_t *value);
