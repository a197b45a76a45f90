/* Templates, their tags, and the lists of both. */
#include "api/e2b/templates.h"

#include "api/e2b/control.h"
#include "api/fields.h"
#include "base/text.h"
#include "http/url.h"
#include "sandbox/shape.h"

#define PLACE "place" /* the member that an item is sorted by, and a page's token */

int e2b_view_template(struct call *call, struct template_name *ret_name, struct template_view *ret,
                      struct error *err)
{
    const char *text = call_param(call, "template");
    call_note(call, "%s", text);
    if (template_name_parse(text, ret_name, err) < 0)
        return error_set(err, ENOENT, "template '%.200s' not found", text);
    return template_view(call->engine, call->tenant, ret_name->name, ret, err);
}

/* Adds a build's sizes to `shown`, which it takes over. */
static json_t *with_sizes(const struct call *call, const json_t *build, json_t *shown)
{
    const struct settings *settings = call->settings;
    const struct instance_type *type = shape_find(call->engine, json_text(build, "instance_type"));
    type = type ? type : &settings->instance_types[settings->default_instance_type];
    json_t *sizes = json_pack("{sI sI sI ss}", "cpuCount", (json_int_t)e2b_cpu_count(&type->limits),
                              "memoryMB", (json_int_t)type->limits.memory_mb, "diskSizeMB",
                              (json_int_t)type->limits.disk_mb, "envdVersion", E2B_ENVD_VERSION);
    if (json_object_update_new(shown, sizes) < 0)
        json_done(&shown);
    return shown;
}

static json_t *show_build(const struct call *call, const struct template_view *view,
                          const json_t *build)
{
    const char *id = json_text(build, "id"), *status = json_text(build, "status");
    json_t *tags = json_array(), *updated = json_timestamp(json_int(build, "updated_ms"));
    for (size_t i = 0; i < json_array_size(view->tags); i++)
        if (streq(json_text(json_array_get(view->tags, i), "build"), id))
            json_array_append(tags, json_object_get(json_array_get(view->tags, i), "tag"));
    bool ended = streq(status, "ready") || streq(status, "error");
    return with_sizes(call, build,
                      json_pack("{ss ss so sO* so so}", "buildID", id, "status", status,
                                "createdAt", json_timestamp(json_int(build, "created_ms")),
                                "finishedAt", ended ? updated : NULL, "updatedAt", updated, "tags",
                                tags));
}

/* An image that was made in another way counts as a build that is ready. */
static int add_other_images(struct template_view *view, struct error *err)
{
    for (size_t i = 0; i < json_array_size(view->tags); i++) {
        const json_t *tag = json_array_get(view->tags, i);
        json_t *made = json_object_get(tag, "created_ms");
        if (!template_pick(view->builds, "id", json_text(tag, "build")) &&
            json_array_append_new(
                view->builds, json_pack("{ss ss sO sO}", "id", json_text(tag, "build"), "status",
                                        "ready", "created_ms", made, "updated_ms", made)) < 0)
            return error_memory(err);
    }
    return 0;
}

/* Both of E2B's shapes at once: the list's, and that of one template. */
static int show_template(const struct call *call, const char *name, struct template_view *view,
                         json_t **ret, struct error *err)
{
    if (add_other_images(view, err) < 0)
        return error_code(err);
    int64_t created_ms = INT64_MAX, updated_ms = 0, spawned_ms = 0, spawns = 0;
    const json_t *latest = NULL;
    for (size_t i = 0; i < json_array_size(view->builds); i++) {
        const json_t *build = json_array_get(view->builds, i);
        created_ms = MIN(created_ms, json_int(build, "created_ms"));
        updated_ms = MAX(updated_ms, json_int(build, "updated_ms"));
        spawned_ms = MAX(spawned_ms, json_int(build, "spawned_ms"));
        spawns += json_int(build, "spawns");
        if (!latest && json_has_text(json_object_get(build, "tags"), TEMPLATE_DEFAULT_TAG))
            latest = build;
    }
    const json_t *tag = template_pick(view->tags, "tag", TEMPLATE_DEFAULT_TAG);
    const json_t *usual = template_pick(view->builds, "id", json_text(tag, "build"));
    latest = latest ? latest : usual ? usual : json_array_get(view->builds, 0);
    /* clang-format off */
    *ret = with_sizes(call, usual ? usual : latest, json_pack(
        "{ss ss ss s[s] s[s] sb sb sn so so so sI sI so*}",
        "templateID", name, "buildID", json_text(usual ? usual : latest, "id"),
        "buildStatus", json_text(latest, "status"), "names", name, "aliases", name,
        "public", false, "isDefault", false, "createdBy",
        "createdAt", json_timestamp(created_ms), "updatedAt", json_timestamp(updated_ms),
        "lastSpawnedAt", json_timestamp(spawned_ms), "spawnCount", (json_int_t)spawns,
        "buildCount", (json_int_t)json_array_size(view->builds),
        "defaultBuild", usual ? show_build(call, view, usual) : NULL));
    /* clang-format on */
    return *ret ? 0 : error_memory(err);
}

/* Responds with the part of `items` that `limit` and `nextToken` ask for. */
static int respond_with_page(struct call *call, const json_t *items, struct error *err)
{
    uint32_t limit;
    cleanup(buf_done) struct buf token = { .limit = HTTP_HEAD_MAX };
    if (e2b_read_limit(call, &limit, err) < 0 ||
        url_query_get(call->request->query, "nextToken", &token, err) < 0)
        return error_code(err);
    size_t at = 0, count = json_array_size(items);
    while (token.len > 0 && at < count &&
           strcmp(json_text(json_array_get(items, at), PLACE), token.data) > 0)
        at++;
    cleanup(json_done) json_t *page = json_array();
    for (; at < count && json_array_size(page) < limit; at++)
        if (json_array_append(page, json_array_get(items, at)) < 0)
            return error_memory(err);
    if (at < count)
        http_add_header(call->request, "X-Next-Token", json_text(json_array_get(items, at), PLACE));
    for (size_t i = 0; i < json_array_size(page); i++)
        json_object_del(json_array_get(page, i), PLACE);
    http_respond_json(call->request, 200, take_ptr(&page));
    return 0;
}

/* Takes over `item`, and puts it among the others, the newest first. */
static int insert(json_t *items, json_t *item, const char *id_key, struct error *err)
{
    json_t *place = json_sprintf("%s_%s", json_text(item, "createdAt"), json_text(item, id_key));
    int r = json_object_set_new(item, PLACE, place);
    size_t at = json_array_size(items);
    while (at > 0 &&
           strcmp(json_text(json_array_get(items, at - 1), PLACE), json_text(item, PLACE)) < 0)
        at--;
    return (json_array_insert_new(items, at, item) | r) < 0 ? error_memory(err) : 0;
}

int handle_e2b_template_list(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *names = NULL, *items = json_array();
    if (templates_list(call->engine, call->tenant, &names, err) < 0)
        return error_code(err);
    const char *name;
    const json_t *unused;
    json_object_foreach(names, name, unused) {
        cleanup(template_view_done) struct template_view view = { 0 };
        json_t *shown = NULL;
        int r = template_view(call->engine, call->tenant, name, &view, err);
        if (r != -ENOENT && (r < 0 || show_template(call, name, &view, &shown, err) < 0 ||
                             insert(items, shown, "templateID", err) < 0))
            return error_code(err);
    }
    return respond_with_page(call, items, err);
}

int handle_e2b_template_get(struct call *call, struct error *err)
{
    struct template_name name;
    cleanup(template_view_done) struct template_view view = { 0 };
    json_t *shown = NULL;
    if (e2b_view_template(call, &name, &view, err) < 0 ||
        show_template(call, name.name, &view, &shown, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, shown);
    return 0;
}

/* Whether `filter`, with commas between its words, is empty or has `word`. */
static bool admits(const struct buf *filter, const char *word)
{
    for (const char *at = buf_str(filter); *at; at += strcspn(at, ","), at += *at == ',') {
        const char *rest = text_after(at, word);
        if (rest && (*rest == ',' || !*rest))
            return true;
    }
    return filter->len == 0;
}

int handle_e2b_template_builds(struct call *call, struct error *err)
{
    struct template_name name;
    cleanup(template_view_done) struct template_view view = { 0 };
    cleanup(buf_done) struct buf statuses = { .limit = HTTP_HEAD_MAX }, tags = statuses;
    cleanup(json_done) json_t *items = json_array();
    if (e2b_view_template(call, &name, &view, err) < 0 || add_other_images(&view, err) < 0 ||
        url_query_get(call->request->query, "statuses", &statuses, err) < 0 ||
        url_query_get(call->request->query, "tags", &tags, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(view.builds); i++) {
        const json_t *build = json_array_get(view.builds, i);
        bool tagged = tags.len == 0;
        for (size_t j = 0; j < json_array_size(view.tags); j++) {
            const json_t *tag = json_array_get(view.tags, j);
            tagged |= streq(json_text(tag, "build"), json_text(build, "id")) &&
                      admits(&tags, json_text(tag, "tag"));
        }
        if (tagged && admits(&statuses, json_text(build, "status")) &&
            insert(items, show_build(call, &view, build), "buildID", err) < 0)
            return error_code(err);
    }
    return respond_with_page(call, items, err);
}

int handle_e2b_template_delete(struct call *call, struct error *err)
{
    const char *name = call_param(call, "template");
    call_note(call, "%s", name);
    int r = template_delete(call->engine, call->tenant, name, err);
    if (r == -ENOENT && (r = e2b_snapshot_delete(call, name, err)) == 0)
        return error_set(err, ENOENT, "there is no such template");
    if (r < 0)
        return r;
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

int handle_e2b_template_alias(struct call *call, struct error *err)
{
    struct template_name name;
    struct template_choice choice;
    cleanup(template_view_done) struct template_view view = { 0 };
    const char *text = call_param(call, "template");
    if (template_name_parse(text, &name, err) < 0)
        return error_code(err);
    /* A name alone exists under any tag. */
    int r = template_choose(call->engine, call->tenant, text, &choice, err);
    if (r == -ENOENT && !*name.tag && e2b_view_template(call, &name, &view, err) == 0 &&
        json_array_size(view.tags) > 0)
        r = 0;
    if (r < 0)
        return error_code(err);
    http_respond_json(call->request, 200,
                      json_pack("{ss sb}", "templateID", name.name, "public", false));
    return 0;
}

int handle_e2b_tags_list(struct call *call, struct error *err)
{
    struct template_name name;
    cleanup(template_view_done) struct template_view view = { 0 };
    if (e2b_view_template(call, &name, &view, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(view.tags); i++) {
        const json_t *tag = json_array_get(view.tags, i);
        json_t *shown = json_pack("{ss ss so}", "tag", json_text(tag, "tag"), "buildID",
                                  json_text(tag, "build"), "createdAt",
                                  json_timestamp(json_int(tag, "created_ms")));
        if (json_array_set_new(view.tags, i, shown) < 0)
            return error_memory(err);
    }
    http_respond_json(call->request, 200, take_ptr(&view.tags));
    return 0;
}

/* A body of "tags", and of a template's name in `field`. */
static int read_tagging(struct call *call, const char *field, json_t **ret_body,
                        struct template_name *ret, struct error *err)
{
    const char *text = "";
    if (call_read_object(call, ret_body, err) < 0 || field_text(*ret_body, field, &text, err) < 0 ||
        template_name_parse(text, ret, err) < 0)
        return error_code(err);
    call_note(call, "%s", text);
    return template_check_tags(ret->name, json_object_get(*ret_body, "tags"), err);
}

int handle_e2b_tags_assign(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL, *config = NULL;
    cleanup(layer_done) struct layer layer = { 0 };
    struct template_name name;
    struct template_choice target;
    if (read_tagging(call, "target", &body, &name, err) < 0 ||
        template_choose(call->engine, call->tenant, json_text(body, "target"), &target, err) < 0)
        return error_code(err);
    if (!*target.build)
        return error_set(err, EINVAL, "%s is built in, and takes no tags", name.name);
    json_t *tags = json_object_get(body, "tags");
    if (image_hold(call->engine, call->tenant, target.image, &layer, &config, err) < 0 ||
        template_tag(&layer, name.name, tags, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 201,
                      json_pack("{ss sO}", "buildID", target.build, "tags", tags));
    return 0;
}

int handle_e2b_tags_remove(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(template_view_done) struct template_view view = { 0 };
    struct template_name name;
    if (read_tagging(call, "name", &body, &name, err) < 0 ||
        template_view(call->engine, call->tenant, name.name, &view, err) < 0 ||
        template_untag(call->engine, call->tenant, name.name, json_object_get(body, "tags"), err) <
            0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}
