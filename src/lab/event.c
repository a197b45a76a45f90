/* Events, as their host makes and changes them. */
#include "lab/internal.h"

#include "base/text.h"
#include "cluster/cluster.h"

#include <ctype.h>

#define CODE_MIN 6
#define CODE_MAX 40
#define CODE_LETTERS "ABCDEFGHJKLMNPQRSTUVWXYZ23456789" /* none looks like another */

const char *lab_model(const struct lab_row *event)
{
    const char *preset = getenv("BOTHY_MODEL");
    return *event->model ? event->model : preset && *preset ? preset : SEARCH_MODEL;
}

struct budget_scope lab_scope(const struct lab_row *event)
{
    struct budget_scope scope = { .tenant = DEFAULT_TENANT };
    text_format(scope.run, sizeof(scope.run), "lab-%s", event->id);
    return scope;
}

int lab_check_open(const struct lab_row *event, struct error *err)
{
    int64_t now = clock_wall_ms();
    bool early = now < event->opens_ms;
    if (!early && (!event->closes_ms || now < event->closes_ms))
        return 0;
    char when[TIMESTAMP_SIZE];
    timestamp_format(early ? event->opens_ms : event->closes_ms, when);
    return error_set(err, ESHUTDOWN, "this event %s on %.10s at %.5s UTC",
                     early ? "opens" : "closed", when, when + strlen("2026-01-31T"));
}

int lab_check_here(const char *event, struct error *err)
{
    return cluster_claim(event, err) < 0 ? error_code(err) : 0;
}

int lab_check_name(const char *name, struct error *err)
{
    size_t characters = 0;
    for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
        characters += (*c & 0xc0) != 0x80;
        if (*c < ' ' || *c == 0x7f || characters > LAB_NAME_MAX)
            return error_set(err, EINVAL, "a name is one line of up to %d characters",
                             LAB_NAME_MAX);
    }
    return 0;
}

bool lab_code_key(const char *code, char ret[static LAB_CODE_SIZE])
{
    size_t len = 0;
    for (const unsigned char *c = (const unsigned char *)code; *c; c++) {
        if (*c == '-' || isspace(*c))
            continue;
        if (!isalnum(*c) || len == CODE_MAX)
            return false;
        ret[len++] = (char)tolower(*c);
    }
    ret[len] = '\0';
    return len >= CODE_MIN;
}

static int set_code(struct lab_row *event, const char *code, struct error *err)
{
    char random[] = "....-....-...."; /* 60 bits */
    for (char *c = random; (c = strchr(c, '.'));) {
        unsigned char byte;
        random_bytes(&byte, 1);
        *c = CODE_LETTERS[byte % strlen(CODE_LETTERS)];
    }
    event->code_is_random = !*code;
    if (!text_copy(event->code, sizeof(event->code), *code ? code : random) ||
        !lab_code_key(event->code, event->code_key))
        return error_set(err, EINVAL,
                         "a code is %d to %d letters and digits, with any spaces and hyphens",
                         CODE_MIN, CODE_MAX);
    return 0;
}

static int set_model(struct lab_row *event, const char *model, struct error *err)
{
    if (!text_copy(event->model, sizeof(event->model), model))
        return error_set(err, EINVAL, "the model's id is too long");
    return repair_check_options(&(struct repair_options){ .model = lab_model(event) }, err);
}

static int apply(struct lab_row *event, const struct lab_changes *changes, struct error *err)
{
    if ((changes->name && lab_check_name(changes->name, err) < 0) ||
        (changes->code && set_code(event, changes->code, err) < 0) ||
        (changes->model && set_model(event, changes->model, err) < 0))
        return error_code(err);
    if (changes->name)
        text_copy(event->name, sizeof(event->name), changes->name);
    event->runs = changes->runs ? *changes->runs : event->runs;
    event->seats = changes->seats ? *changes->seats : event->seats;
    event->opens_ms = changes->opens_ms ? *changes->opens_ms : event->opens_ms;
    event->closes_ms = changes->closes_ms ? *changes->closes_ms : event->closes_ms;
    event->paused = changes->paused ? *changes->paused : event->paused;
    if (event->closes_ms && event->closes_ms <= event->opens_ms)
        return error_set(err, EINVAL, "the event would close before it opens");
    return 0;
}

static int add_prepared(json_t *list, const struct lab_app_source *source, struct error *err)
{
    json_t *app = NULL;
    if (lab_app_prepare(source, &app, err) < 0)
        return error_wrap(err, "the app %.64s", source->id);
    return json_array_append_new(list, app) < 0 ? error_memory(err) : 0;
}

static int prepare_apps(json_t *list, const struct lab_app_source *apps, size_t count,
                        struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (add_prepared(list, &apps[i], err) < 0)
            return error_code(err);
    for (const struct embedded_file *file = builtin_apps; count == 0 && file->name; file++)
        if (!strchr(file->name, '/') &&
            add_prepared(list, &(struct lab_app_source){ file->name }, err) < 0)
            return error_code(err);
    return json_array_size(list) ? 0 : error_set(err, EINVAL, "an event needs an app");
}

struct edit {
    struct lab_row event;
    const struct lab_changes *changes;
    const json_t *apps;
};

static int insert(struct db *db, void *context, struct error *err)
{
    const struct edit *edit = context;
    if (labs_put(db, &edit->event, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(edit->apps); i++) {
        const json_t *app = json_array_get(edit->apps, i), *about = json_object_get(app, "about");
        if (lab_apps_add(db, edit->event.id, json_text(about, "id"), about,
                         json_object_get(app, "files"), err) < 0)
            return error_code(err);
    }
    return 0;
}

static int forget_tokens(struct lab *lab, const struct lab_row *event, struct error *err)
{
    struct budget_scope scope = lab_scope(event);
    int result = budget_remove_run(lab->config.budgets, &scope, err);
    return result == -ENOENT ? 0 : result;
}

int lab_event_create(struct lab *lab, const struct lab_changes *changes,
                     const struct lab_app_source *apps, size_t app_count, struct lab_row *ret,
                     struct error *err)
{
    cleanup(json_done) json_t *prepared = json_array();
    struct edit edit = {
        .event = { .name = "Repair workshop",
                   .runs = LAB_RUNS_DEFAULT,
                   .seats = LAB_SEATS_DEFAULT,
                   .created_ms = clock_wall_ms() },
        .apps = prepared,
    };
    random_id(edit.event.id);
    struct lab_changes first = *changes;
    first.code = first.code ? first.code : "";
    first.model = first.model ? first.model : "";
    struct budget_scope scope = lab_scope(&edit.event);
    if (apply(&edit.event, &first, err) < 0 || prepare_apps(prepared, apps, app_count, err) < 0 ||
        budget_set_run(lab->config.budgets, &scope, first.tokens ? *first.tokens : TOKENS_UNLIMITED,
                       err) < 0)
        return error_code(err);
    if (db_transact(lab->db, insert, &edit, err) < 0) {
        struct error second; /* if this fails too, an unused budget is left */
        maybe_unused int undone = forget_tokens(lab, &edit.event, &second);
        return error_code(err);
    }
    *ret = edit.event;
    return db_sync(lab->db, err);
}

int lab_event_find(struct lab *lab, const char *id_or_code, struct lab_row *ret, struct error *err)
{
    char key[LAB_CODE_SIZE];
    int result = labs_get(lab->db, id_or_code, ret, err);
    return result == -ENOENT && lab_code_key(id_or_code, key) ? labs_find(lab->db, key, ret, err)
                                                              : result;
}

static int update(struct db *db, void *context, struct error *err)
{
    struct edit *edit = context;
    struct lab_row now;
    if (labs_get(db, edit->event.id, &now, err) < 0 || apply(&now, edit->changes, err) < 0)
        return error_code(err);
    edit->event = now;
    return labs_put(db, &now, err);
}

int lab_event_change(struct lab *lab, struct lab_row *event, const struct lab_changes *changes,
                     struct error *err)
{
    struct edit edit = { *event, changes };
    struct budget_scope scope = lab_scope(event);
    if (db_transact(lab->db, update, &edit, err) < 0 ||
        (changes->tokens && budget_set_run(lab->config.budgets, &scope, *changes->tokens, err) < 0))
        return error_code(err);
    *event = edit.event;
    return db_sync(lab->db, err);
}

int lab_event_delete(struct lab *lab, const struct lab_row *event, struct error *err)
{
    if (lab_check_here(event->id, err) < 0 || labs_remove(lab->db, event->id, err) < 0)
        return error_code(err);
    queue_stop_all(&lab->queue, event->id);
    if (forget_tokens(lab, event, err) < 0 || cluster_unclaim(event->id, err) < 0)
        return error_code(err);
    return db_sync(lab->db, err);
}

int lab_event_describe(struct lab *lab, const struct lab_row *event, json_t **ret,
                       struct error *err)
{
    cleanup(json_done) json_t *apps = NULL, *ids = json_array();
    struct budget_scope scope = lab_scope(event);
    struct budget_status tokens = { 0 }; /* which is what a budget that was deleted allows */
    int result = budget_status(lab->config.budgets, &scope, ACCOUNT_RUN, &tokens, err);
    if ((result < 0 && result != -ENOENT) || lab_apps_list(lab->db, event->id, &apps, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(apps); i++)
        if (json_array_append(ids, json_object_get(json_array_get(apps, i), "id")) < 0)
            return error_memory(err);
    /* clang-format off */
    *ret = json_pack("{ss ss ss ss sO sI sI sI so sI so so sb so}",
        "id", event->id, "name", event->name, "code", event->code, "model", lab_model(event),
        "apps", ids,
        "runs", (json_int_t)event->runs,
        "seats", (json_int_t)event->seats,
        "participants", (json_int_t)event->participants,
        "tokens", tokens.limit == TOKENS_UNLIMITED ? json_null() : json_integer(tokens.limit),
        "tokens_spent", (json_int_t)token_use_total(&tokens.row.use),
        "opens_at", json_timestamp(event->opens_ms),
        "closes_at", json_timestamp(event->closes_ms),
        "paused", event->paused,
        "created_at", json_timestamp(event->created_ms));
    /* clang-format on */
    return *ret ? 0 : error_memory(err);
}

int lab_event_list(struct lab *lab, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf rows = { .limit = LABS_MAX * sizeof(struct lab_row) };
    cleanup(json_done) json_t *list = json_array();
    if (labs_list(lab->db, &rows, err) < 0)
        return error_code(err);
    const struct lab_row *events = (const void *)rows.data;
    for (size_t i = 0; i < rows.len / sizeof(*events); i++) {
        json_t *item = NULL;
        int result = lab_event_describe(lab, &events[i], &item, err);
        if (result < 0 && result != -ENOENT) /* which is one that has just been deleted */
            return result;
        if (item && json_array_append_new(list, item) < 0)
            return error_memory(err);
    }
    *ret = take_ptr(&list);
    return 0;
}
