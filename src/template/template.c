#include "template/template.h"

#include "base/lock.h"
#include "base/text.h"
#include "cluster/cluster.h"

#include <sodium.h>

pthread_mutex_t template_naming = PTHREAD_MUTEX_INITIALIZER;

static const char *const ready_made[] = { "base", "code-interpreter-v1", IMAGE_HOST };

void build_id_format(const uint8_t bytes[static 16], char ret[static BUILD_ID_SIZE])
{
    char hex[33];
    sodium_bin2hex(hex, sizeof(hex), bytes, 16);
    text_format(ret, BUILD_ID_SIZE, "%.8s-%.4s-4%.3s-8%.3s-%.12s", hex, hex + 8, hex + 13, hex + 17,
                hex + 20);
}

static int check_tag(const char *tag, struct error *err)
{
    if (!*tag || strpbrk(tag, ":/@"))
        return error_set(err, EINVAL, "\"%.200s\" is not a tag: that has letters, digits and -_.",
                         tag);
    return 0;
}

int template_name_parse(const char *text, struct template_name *ret, struct error *err)
{
    if (image_name_parse(text, false, ret->name, err) < 0)
        return error_code(err);
    text_copy(ret->name, sizeof(ret->name), text);
    char *colon = strrchr(ret->name, ':');
    ret->tag[0] = '\0';
    if (!colon || strchr(colon, '/'))
        return 0;
    *colon = '\0';
    text_copy(ret->tag, sizeof(ret->tag), colon + 1);
    return check_tag(ret->tag, err);
}

static int image_of(const char *name, const char *tag, bool own, char ret[static IMAGE_NAME_SIZE],
                    struct error *err)
{
    char joined[2 * IMAGE_NAME_SIZE + 1];
    text_format(joined, sizeof(joined), "%s:%s", name, tag);
    return image_name_parse(!*tag || streq(tag, TEMPLATE_DEFAULT_TAG) ? name : joined, own, ret,
                            err);
}

static const char *tag_at(const json_t *tags, size_t index)
{
    const char *tag = json_string_value(json_array_get(tags, index));
    return tag ? tag : "";
}

int template_check_tags(const char *name, const json_t *tags, struct error *err)
{
    if (json_array_size(tags) == 0 || json_array_size(tags) > TEMPLATE_TAGS_MAX)
        return error_set(err, EINVAL, "tags must be an array of 1 to %d", TEMPLATE_TAGS_MAX);
    char image[IMAGE_NAME_SIZE];
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (check_tag(tag_at(tags, i), err) < 0 ||
            image_of(name, tag_at(tags, i), true, image, err) < 0)
            return error_code(err);
    return 0;
}

json_t *template_pick(const json_t *list, const char *key, const char *value)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (streq(json_text(json_array_get(list, i), key), value))
            return json_array_get(list, i);
    return NULL;
}

/* An image that was made in another way has a build's id all the same: one that its layer decides.
 */
static int complete(json_t *image, const char *name, struct error *err)
{
    const char *rest = json_text(image, "image") + strlen(name), *layer = json_text(image, "layer");
    uint8_t hash[16];
    char id[BUILD_ID_SIZE];
    crypto_generichash(hash, sizeof(hash), (const uint8_t *)layer, strlen(layer), NULL, 0);
    build_id_format(hash, id);
    if (json_object_set_new(image, "tag", json_string(*rest ? rest + 1 : TEMPLATE_DEFAULT_TAG)) <
            0 ||
        (!*json_text(image, "build") && json_object_set_new(image, "build", json_string(id)) < 0))
        return error_memory(err);
    return 0;
}

static int list_tags(struct db *db, const char *tenant, const char *name, json_t *tags,
                     struct error *err)
{
    int r = template_images(db, tenant, name, tags, err);
    for (size_t i = 0; r >= 0 && i < json_array_size(tags); i++)
        r = complete(json_array_get(tags, i), name, err);
    return r;
}

static int no_such_template(const char *name, struct error *err)
{
    return error_set(err, ENOENT, "template '%s' not found", name);
}

int template_choose(struct engine *engine, const char *tenant, const char *text,
                    struct template_choice *ret, struct error *err)
{
    struct template_name parsed;
    cleanup(json_done) json_t *tags = json_array();
    *ret = (struct template_choice){ 0 };
    if (template_name_parse(text, &parsed, err) < 0 ||
        image_of(parsed.name, parsed.tag, false, ret->image, err) < 0 ||
        list_tags(engine_catalog(engine), tenant, parsed.name, tags, err) < 0)
        return error_code(err);
    const json_t *found = template_pick(tags, "image", ret->image);
    if (found || (found = template_pick(tags, "build", parsed.tag))) {
        text_copy(ret->image, sizeof(ret->image), json_text(found, "image"));
        text_copy(ret->instance_type, sizeof(ret->instance_type),
                  json_text(found, "instance_type"));
        text_copy(ret->build, sizeof(ret->build), json_text(found, "build"));
        return 0;
    }
    for (size_t i = 0; i < ARRAY_LEN(ready_made); i++)
        if (streq(ret->image, ready_made[i])) {
            text_copy(ret->image, sizeof(ret->image), IMAGE_HOST);
            return 0;
        }
    return no_such_template(text, err);
}

int templates_claim(const char *tenant, struct error *err)
{
    char claim[TENANT_SIZE + 16];
    text_format(claim, sizeof(claim), "builds/%s", tenant);
    if (cluster_claim(claim, err) < 0)
        return error_code(err);
    int r = cluster_may_take(err);
    return r == -EREMOTE && cluster_unclaim(claim, err) < 0 ? error_code(err) : MIN(r, 0);
}

int template_builds(struct engine *engine, const char *tenant, const char *name, const char *id,
                    json_t *list, struct error *err)
{
    struct db *db = engine_catalog(engine);
    if (cluster_is_shared() && builds_fail_lost(db, tenant, err) < 0)
        return error_code(err);
    return builds_list(db, tenant, name, id, list, err);
}

int template_view(struct engine *engine, const char *tenant, const char *name,
                  struct template_view *ret, struct error *err)
{
    struct db *db = engine_catalog(engine);
    cleanup(json_done) json_t *tags = json_array(), *builds = json_array();
    if (list_tags(db, tenant, name, tags, err) < 0 ||
        template_builds(engine, tenant, name, NULL, builds, err) < 0)
        return error_code(err);
    if (json_array_size(tags) + json_array_size(builds) == 0)
        return no_such_template(name, err);
    *ret = (struct template_view){ take_ptr(&tags), take_ptr(&builds) };
    return 0;
}

void template_view_done(struct template_view *view)
{
    json_done(&view->tags);
    json_done(&view->builds);
}

int templates_list(struct engine *engine, const char *tenant, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *images = json_array(), *names = json_object();
    if (template_names(engine_catalog(engine), tenant, images, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(images); i++) {
        struct template_name parsed;
        if (template_name_parse(json_string_value(json_array_get(images, i)), &parsed, err) == 0 &&
            json_object_set_new(names, parsed.name, json_null()) < 0)
            return error_memory(err);
    }
    *ret = take_ptr(&names);
    return 0;
}

struct tagging {
    const char *tenant, *name;
    const json_t *tags;
    const char *layer; /* NULL to take them away */
};

static int apply_tags(struct db *db, void *context, struct error *err)
{
    const struct tagging *job = context;
    for (size_t i = 0; i < json_array_size(job->tags); i++) {
        char image[IMAGE_NAME_SIZE];
        if (image_of(job->name, tag_at(job->tags, i), true, image, err) < 0 ||
            (job->layer ? images_put(db, job->tenant, image, job->layer, IMAGES_MAX, err)
                        : images_delete(db, job->tenant, image, err)) < 0)
            return error_code(err);
    }
    return 0;
}

static int commit_tags(struct engine *engine, struct tagging job, struct error *err)
{
    struct db *db = engine_catalog(engine);
    return db_transact(db, apply_tags, &job, err) < 0 ? error_code(err) : db_sync(db, err);
}

int template_tag(const struct layer *layer, const char *name, const json_t *tags, struct error *err)
{
    return commit_tags(layer->engine,
                       (struct tagging){ layer->row.tenant, name, tags, layer->row.id }, err);
}

int template_untag(struct engine *engine, const char *tenant, const char *name, const json_t *tags,
                   struct error *err)
{
    return commit_tags(engine, (struct tagging){ tenant, name, tags }, err);
}

int template_delete(struct engine *engine, const char *tenant, const char *name, struct error *err)
{
    if (templates_claim(tenant, err) < 0)
        return error_code(err);
    HOLD(&template_naming);
    struct db *db = engine_catalog(engine);
    cleanup(template_view_done) struct template_view view = { 0 };
    if (template_view(engine, tenant, name, &view, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(view.tags); i++)
        if (images_delete(db, tenant, json_text(json_array_get(view.tags, i), "image"), err) < 0)
            return error_code(err);
    return builds_delete(db, tenant, name, err) < 0 ? error_code(err) : db_sync(db, err);
}
