/* The host's routes. */
#include "api/api.h"
#include "api/fields.h"
#include "api/handlers/repair_upload.h"
#include "api/lab_access.h"
#include "base/text.h"

#define CSV_MAX (256 * MIB)

/* What `changes` points to. */
struct fields {
    struct lab_changes changes;
    int64_t runs, seats, tokens, opens_ms, closes_ms;
    bool paused;
};

static int read_number(const json_t *body, const char *name, int64_t min, int64_t max,
                       int64_t *room, const int64_t **ret, struct error *err)
{
    const json_t *value = json_object_get(body, name);
    if (!value)
        return 0;
    *room = json_integer_value(value);
    if (!json_is_integer(value) || *room < min || *room > max)
        return error_set(err, EINVAL, "%s must be a whole number from %lld to %lld", name,
                         (long long)min, (long long)max);
    *ret = room;
    return 0;
}

static int read_time(const json_t *body, const char *name, int64_t *room, const int64_t **ret,
                     struct error *err)
{
    const json_t *value = json_object_get(body, name);
    if (!value)
        return 0;
    *room = 0;
    if (!json_is_null(value) && (!timestamp_parse(json_text(body, name), room) || *room <= 0))
        return error_set(err, EINVAL, "%s must be null, or a time such as 2026-01-31T12:00:00Z",
                         name);
    *ret = room;
    return 0;
}

static int read_changes(const json_t *body, struct fields *f, struct error *err)
{
    struct lab_changes *c = &f->changes;
    *f = (struct fields){ .tokens = TOKENS_UNLIMITED };
    if (json_is_null(json_object_get(body, "tokens")))
        c->tokens = &f->tokens;
    else if (read_number(body, "tokens", 0, TOKENS_MAX, &f->tokens, &c->tokens, err) < 0)
        return error_code(err);
    if (json_is_boolean(json_object_get(body, "paused")))
        c->paused = &f->paused;
    if (field_text(body, "name", &c->name, err) < 0 ||
        field_text(body, "code", &c->code, err) < 0 ||
        field_text(body, "model", &c->model, err) < 0 ||
        field_bool(body, "paused", &f->paused, err) < 0 ||
        read_number(body, "runs", 0, LAB_RUNS_MAX, &f->runs, &c->runs, err) < 0 ||
        read_number(body, "seats", 1, LAB_SEATS_MAX, &f->seats, &c->seats, err) < 0 ||
        read_time(body, "opens_at", &f->opens_ms, &c->opens_ms, err) < 0)
        return error_code(err);
    return read_time(body, "closes_at", &f->closes_ms, &c->closes_ms, err);
}

struct sources {
    struct lab_app_source items[LAB_APPS_MAX];
    size_t count;
};

static void sources_done(struct sources *sources)
{
    for (size_t i = 0; i < sources->count; i++)
        files_done(&sources->items[i].files);
}

static int read_sources(struct call *call, const json_t *body, struct sources *ret,
                        struct error *err)
{
    const json_t *list = json_object_get(body, "apps");
    if (list && (!json_is_array(list) || json_array_size(list) > LAB_APPS_MAX))
        return error_set(err, EINVAL, "apps must be a list of at most %d", LAB_APPS_MAX);
    while (ret->count < json_array_size(list)) {
        const json_t *item = json_array_get(list, ret->count);
        struct lab_app_source *source = &ret->items[ret->count++];
        source->id = json_text(item, "id");
        if (!json_object_get(item, "files"))
            continue;
        if (repair_upload_files(call, json_object_get(item, "files"), &source->files, err) < 0)
            return error_wrap(err, "the app %.64s", source->id);
        if (source->files.count == 0)
            return error_set(err, EINVAL, "the app %.64s has no " TASK_FILE, source->id);
    }
    return 0;
}

static int find_event(struct call *call, struct lab_row *ret, struct error *err)
{
    call_note(call, "no event"); /* the path may hold a code, which is no matter for the log */
    if (lab_event_find(call->api->lab, call_param(call, "lab"), ret, err) < 0)
        return error_code(err);
    call_note(call, "%s", ret->id);
    return 0;
}

static int respond_event(struct call *call, const struct lab_row *event, struct error *err)
{
    json_t *description = NULL;
    if (lab_event_describe(call->api->lab, event, &description, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, description);
    return 0;
}

int handle_lab_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(sources_done) struct sources apps = { 0 };
    struct fields fields;
    struct lab_row event;
    if (call_read_object(call, &body, err) < 0 || read_changes(body, &fields, err) < 0 ||
        read_sources(call, body, &apps, err) < 0 ||
        lab_event_create(call->api->lab, &fields.changes, apps.items, apps.count, &event, err) < 0)
        return error_code(err);
    call_note(call, "%s", event.id);
    return respond_event(call, &event, err);
}

int handle_lab_list(struct call *call, struct error *err)
{
    json_t *list = NULL;
    if (lab_event_list(call->api->lab, &list, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{so}", "labs", list));
    return 0;
}

int handle_lab_get(struct call *call, struct error *err)
{
    struct lab_row event;
    return find_event(call, &event, err) < 0 ? error_code(err) : respond_event(call, &event, err);
}

int handle_lab_change(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    struct fields fields;
    struct lab_row event;
    if (find_event(call, &event, err) < 0 || call_read_object(call, &body, err) < 0 ||
        read_changes(body, &fields, err) < 0)
        return error_code(err);
    if (json_object_get(body, "apps"))
        return error_set(err, EINVAL, "an event's apps cannot be changed");
    if (lab_event_change(call->api->lab, &event, &fields.changes, err) < 0)
        return error_code(err);
    return respond_event(call, &event, err);
}

int handle_lab_delete(struct call *call, struct error *err)
{
    struct lab_row event;
    if (find_event(call, &event, err) < 0 || lab_event_delete(call->api->lab, &event, err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

int handle_lab_participants(struct call *call, struct error *err)
{
    struct lab_row event;
    json_t *list = NULL;
    if (find_event(call, &event, err) < 0 || lab_roster(call->api->lab, &event, &list, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{so}", "participants", list));
    return 0;
}

int handle_lab_top_up(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    struct lab_row event;
    int64_t runs = 0, number = 0;
    const int64_t *given;
    if (find_event(call, &event, err) < 0 || call_read_object(call, &body, err) < 0 ||
        read_number(body, "runs", 1, LAB_RUNS_MAX, &runs, &given, err) < 0 ||
        read_number(body, "participant", 1, LAB_SEATS_MAX, &number, &given, err) < 0)
        return error_code(err);
    if (runs == 0)
        return error_set(err, EINVAL, "say how many runs to add");
    if (lab_top_up(call->api->lab, &event, number, runs, err) < 0)
        return error_code(err);
    call_respond_ok(call);
    return 0;
}

int handle_lab_results(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *query = NULL, *results = NULL;
    struct lab_row event;
    if (find_event(call, &event, err) < 0 ||
        call_read_query(call, (const char *[]){ "format", NULL }, &query, err) < 0 ||
        lab_results(call->api->lab, &event, &results, err) < 0)
        return error_code(err);
    const char *format = json_text(query, "format");
    if (!*format || streq(format, "json")) {
        http_respond_json(call->request, 200, json_pack("{sO}", "results", results));
        return 0;
    }
    if (!streq(format, "csv"))
        return error_set(err, EINVAL, "format must be json or csv");
    cleanup(buf_done) struct buf csv = { .limit = CSV_MAX };
    lab_results_csv(&csv, results);
    if (buf_check(&csv, err) < 0)
        return error_code(err);
    lab_name_download(call->request, "results.csv");
    http_respond(call->request, 200, "text/csv; charset=utf-8", csv.data, csv.len);
    return 0;
}
