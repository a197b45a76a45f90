/* What a participant has saved: reading it, changing it, and taking it away. */
#include "lab/internal.h"

#include "base/text.h"

int64_t lab_runs_left(const struct lab_row *event, const struct participant_row *participant)
{
    return MAX(0, event->runs + participant->extra_runs - participant->used_runs);
}

json_t *lab_runs_json(const struct lab_row *event, const struct participant_row *participant)
{
    return json_pack("{sIsIsI}", "budget", (json_int_t)event->runs + participant->extra_runs,
                     "used", (json_int_t)participant->used_runs, "left",
                     (json_int_t)lab_runs_left(event, participant));
}

int lab_settings(struct lab *lab, const char *participant, const json_t *about, json_t **ret,
                 struct error *err)
{
    cleanup(json_done) json_t *saved = NULL;
    if (lab_work_get(lab->db, participant, json_text(about, "id"), LAB_WORK_SETTINGS, &saved, err) <
        0)
        return error_code(err);
    *ret = json_copy(json_is_null(saved) ? json_object_get(about, "settings") : saved);
    return *ret ? 0 : error_memory(err);
}

/* Each app's LabApp. */
static int read_apps(struct lab *lab, const struct lab_visit *visit, json_t **ret,
                     struct error *err)
{
    const char *participant = visit->participant.id;
    cleanup(json_done) json_t *apps = NULL;
    if (lab_apps_list(lab->db, visit->event.id, &apps, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(apps); i++) {
        json_t *app = json_array_get(apps, i);
        cleanup(json_done) json_t *settings = NULL, *result = NULL;
        if (lab_settings(lab, participant, app, &settings, err) < 0 ||
            lab_work_get(lab->db, participant, json_text(app, "id"), LAB_WORK_RESULT, &result,
                         err) < 0)
            return error_code(err);
        if (json_object_set(app, "settings", settings) < 0 ||
            json_object_set(app, "result", result) < 0)
            return error_memory(err);
    }
    *ret = take_ptr(&apps);
    return 0;
}

static json_t *sandboxes_json(struct lab *lab)
{
    struct error why;
    bool ok = lab_probe(lab, false, &why) == 0;
    return json_pack("{sbso}", "ok", ok, "reason",
                     ok ? json_null() : json_lossy(why.message, strlen(why.message)));
}

int lab_workspace(struct lab *lab, const struct lab_visit *visit, json_t **ret, struct error *err)
{
    const struct lab_row *event = &visit->event;
    if (lab_check_here(event->id, err) < 0)
        return error_code(err);
    bool running = queue_has(&lab->queue, visit->participant.id); /* first: it may wait */
    struct participant_row me;
    cleanup(json_done) json_t *apps = NULL, *guide = NULL;
    if (participants_get(lab->db, visit->participant.id, &me, err) < 0 ||
        participants_guide(lab->db, me.id, &guide, err) < 0 ||
        read_apps(lab, visit, &apps, err) < 0)
        return error_code(err);
    struct error closed;
    const char *model = lab_model(event);
    /* clang-format off */
    *ret = json_pack("{s{ss sb sb so} s{sI ss so} so sb so ss? so ss sO sO}",
        "event", "name", event->name, "open", lab_check_open(event, &closed) == 0,
                 "paused", event->paused, "closes_at", json_timestamp(event->closes_ms),
        "participant", "number", (json_int_t)me.number, "name", me.name,
                       "signed_in_until", json_timestamp(visit->expires_ms),
        "runs", lab_runs_json(event, &me),
        "running", running,
        "sandboxes", sandboxes_json(lab),
        "model", streq(model, SEARCH_MODEL) ? NULL : model,
        "pass", me.pass_expires_ms > clock_wall_ms()
                    ? json_pack("{so}", "expires_at", json_timestamp(me.pass_expires_ms))
                    : json_null(),
        "app", *me.app ? me.app : json_text(json_array_get(apps, 0), "id"),
        "guide", guide,
        "apps", apps);
    /* clang-format on */
    return *ret ? 0 : error_memory(err);
}

int lab_workspace_save(struct lab *lab, const struct lab_visit *visit, const char *name,
                       const char *app, const json_t *guide, struct error *err)
{
    cleanup(json_done) json_t *about = NULL;
    if ((name && lab_check_name(name, err) < 0) ||
        (app && lab_app_find(lab, visit->event.id, app, &about, err) < 0))
        return error_code(err);
    if (guide &&
        (!json_is_object(guide) || json_dumpb(guide, NULL, 0, JSON_COMPACT) > LAB_GUIDE_MAX))
        return error_set(err, EINVAL, "guide must be an object of up to %zu KiB",
                         LAB_GUIDE_MAX / KIB);
    return participants_change(lab->db, visit->participant.id, name, app, guide, err);
}

static int check_text(const char *key, const json_t *value, size_t limit, struct error *err)
{
    if (!json_is_text(value))
        return error_set(err, EINVAL, "%s must be text, with no NUL character", key);
    if (json_string_length(value) > limit)
        return error_set(err, EMSGSIZE, "%s may have up to %zu KiB", key, limit / KIB);
    return 0;
}

static int check_setting(const char *key, const json_t *value, struct error *err)
{
    json_int_t number = json_integer_value(value);
    if (streq(key, "module"))
        return check_text(key, value, LAB_MODULE_MAX, err);
    if (streq(key, "instructions"))
        return check_text(key, value, LAB_INSTRUCTIONS_MAX, err);
    if (streq(key, "repair"))
        return json_is_boolean(value) ? 0 : error_set(err, EINVAL, "repair must be true or false");
    if (!streq(key, "attempts"))
        return error_set(err, EINVAL, "the settings are module, instructions, attempts and repair");
    if (number < 1 || number > LAB_ATTEMPTS_MAX)
        return error_set(err, EINVAL, "attempts must be a number from 1 to %d", LAB_ATTEMPTS_MAX);
    return 0;
}

struct merge {
    struct lab *lab;
    const char *participant;
    const json_t *about;
    json_t *changes;
};

static int merge(struct db *db, void *context, struct error *err)
{
    const struct merge *m = context;
    cleanup(json_done) json_t *settings = NULL;
    if (lab_settings(m->lab, m->participant, m->about, &settings, err) < 0)
        return error_code(err);
    if (json_object_update(settings, m->changes) < 0)
        return error_memory(err);
    return lab_work_set(db, m->participant, json_text(m->about, "id"), LAB_WORK_SETTINGS, settings,
                        err);
}

int lab_settings_save(struct lab *lab, const struct lab_visit *visit, const char *app,
                      json_t *settings, struct error *err)
{
    const char *key;
    const json_t *value;
    json_object_foreach(settings, key, value)
        if (check_setting(key, value, err) < 0)
            return error_code(err);
    cleanup(json_done) json_t *about = NULL;
    if (lab_app_find(lab, visit->event.id, app, &about, err) < 0)
        return error_code(err);
    return db_transact(lab->db, merge,
                       &(struct merge){ lab, visit->participant.id, about, settings }, err);
}

/* One member of each app, by the apps' ids. */
static int pluck(struct lab *lab, const struct lab_visit *visit, const char *member, json_t *ret,
                 struct error *err)
{
    cleanup(json_done) json_t *apps = NULL;
    if (read_apps(lab, visit, &apps, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(apps); i++) {
        const json_t *app = json_array_get(apps, i);
        if (json_object_set(ret, json_text(app, "id"), json_object_get(app, member)) < 0)
            return error_memory(err);
    }
    return 0;
}

int lab_download_results(struct lab *lab, const struct lab_visit *visit, json_t **ret,
                         struct error *err)
{
    cleanup(json_done) json_t *results = json_object();
    if (pluck(lab, visit, "result", results, err) < 0)
        return error_code(err);
    *ret = json_pack("{ss si ss ss so sO}", "format", "bothy-lab-results", "version", 1, "event",
                     visit->event.name, "name", visit->participant.name, "runs",
                     lab_runs_json(&visit->event, &visit->participant), "results", results);
    return *ret ? 0 : error_memory(err);
}

int lab_download_settings(struct lab *lab, const struct lab_visit *visit, json_t **ret,
                          struct error *err)
{
    cleanup(json_done) json_t *settings = json_object();
    if (pluck(lab, visit, "settings", settings, err) < 0)
        return error_code(err);
    *ret =
        json_pack("{ss si sO}", "format", "bothy-lab-settings", "version", 1, "settings", settings);
    return *ret ? 0 : error_memory(err);
}
