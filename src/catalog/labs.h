/* Workshops: events, their apps, their participants, and what those have saved. Of cookies and
 * passes only digests are stored. Whatever finds a row fails with -ENOENT if there is none. */
#pragma once
#include "base/json.h"
#include "base/random.h"
#include "catalog/db.h"

#define LABS_MAX 1000
#define LAB_NAME_MAX 80 /* characters */
#define LAB_NAME_SIZE (4 * LAB_NAME_MAX + 1)
#define LAB_CODE_SIZE 81
#define LAB_MODEL_SIZE 201
#define LAB_APP_ID_SIZE 65
#define LAB_BROWSERS_MAX 20 /* signed in as one participant; one more signs the oldest out */

struct lab_row {
    char id[ID_SIZE];
    char name[LAB_NAME_SIZE];
    char code[LAB_CODE_SIZE], code_key[LAB_CODE_SIZE]; /* as shown, and as compared */
    bool code_is_random;
    char model[LAB_MODEL_SIZE]; /* empty for the server's */
    int64_t runs, seats;
    int64_t opens_ms, closes_ms; /* 0 for none */
    bool paused;
    int64_t created_ms, participants;
};

/* Adds or changes it. -EEXIST if another has the code; -EMLINK past LABS_MAX. */
must_check int labs_put(struct db *db, const struct lab_row *row, struct error *err);
must_check int labs_get(struct db *db, const char *id, struct lab_row *ret, struct error *err);
must_check int labs_find(struct db *db, const char *code_key, struct lab_row *ret,
                         struct error *err);
must_check int labs_remove(struct db *db, const char *id, struct error *err);

/* Appends a `struct lab_row` for each, newest first. */
must_check int labs_list(struct db *db, struct buf *rows, struct error *err);

/* ---- Apps. Each has a description and, read only when they are needed, its files. */

must_check int lab_apps_add(struct db *db, const char *lab, const char *id, const json_t *about,
                            const json_t *files, struct error *err);
must_check int lab_apps_list(struct db *db, const char *lab, json_t **ret_abouts,
                             struct error *err);
must_check int lab_apps_files(struct db *db, const char *lab, const char *id, json_t **ret,
                              struct error *err);

/* ---- Participants. */

struct participant_row {
    char id[ID_SIZE], lab[ID_SIZE];
    int64_t number; /* from 1, in each event */
    char name[LAB_NAME_SIZE];
    char app[LAB_APP_ID_SIZE]; /* the chosen one, or empty */
    int64_t extra_runs, used_runs;
    int64_t pass_expires_ms, entered_ms;
};

/* Reads `id`, `lab`, `name` and `entered_ms`. -EUSERS if the event has no seat left. */
must_check int participants_add(struct db *db, const struct participant_row *row,
                                struct error *err);
must_check int participants_get(struct db *db, const char *id, struct participant_row *ret,
                                struct error *err);
/* Appends a `struct participant_row` for each, by number. */
must_check int participants_list(struct db *db, const char *lab, struct buf *rows,
                                 struct error *err);

/* What is NULL stays as it is. */
must_check int participants_change(struct db *db, const char *id, const char *name, const char *app,
                                   const json_t *guide, struct error *err);
must_check int participants_guide(struct db *db, const char *id, json_t **ret, struct error *err);

/* Returns 1, or 0 if that is more than the budget has left. Negative `runs` are given back. */
must_check int participants_spend(struct db *db, const char *id, int runs, struct error *err);

/* `number` 0 is everybody. Returns how many got them. */
must_check int participants_top_up(struct db *db, const char *lab, int64_t number, int64_t runs,
                                   struct error *err);

/* A NULL `digest` leaves no pass. */
must_check int passes_set(struct db *db, const char *participant, const char *digest,
                          int64_t expires_ms, struct error *err);
must_check int passes_find(struct db *db, const char *digest, struct participant_row *ret,
                           struct error *err);

must_check int cookies_add(struct db *db, const char *participant, const char *digest,
                           int64_t expires_ms, struct error *err);
must_check int cookies_find(struct db *db, const char *digest, char ret_participant[static ID_SIZE],
                            int64_t *ret_expires_ms, struct error *err);
must_check int cookies_remove(struct db *db, const char *digest, struct error *err);

/* ---- What a participant has for each app. */

/* Stored: never renumber. */
enum lab_work {
    LAB_WORK_SETTINGS,
    LAB_WORK_RESULT,
};

/* Gives JSON's null if nothing has been saved. */
must_check int lab_work_get(struct db *db, const char *participant, const char *app,
                            enum lab_work kind, json_t **ret, struct error *err);
must_check int lab_work_set(struct db *db, const char *participant, const char *app,
                            enum lab_work kind, const json_t *value, struct error *err);
