/* Images' names, and what an image decides about its sandboxes. */
#include "sandbox/image.h"

#include "base/text.h"
#include "sandbox/cache/internal.h"
#include "sandbox/internal.h"

#include <ctype.h>

#define LATEST ":latest"
#define ONLY_USER "1000"

static bool is_base(const char *name)
{
    return streq(name, IMAGE_HOST) || streq(name, IMAGE_SCRATCH);
}

int image_name_parse(const char *text, bool own, char ret[static IMAGE_NAME_SIZE],
                     struct error *err)
{
    size_t len = strlen(text) - (text_ends_with(text, LATEST) ? strlen(LATEST) : 0);
    bool valid = len > 0 && len < IMAGE_NAME_SIZE;
    for (size_t i = 0; valid && i < len; i++)
        valid = isalnum((unsigned char)text[i]) || (i > 0 && strchr("-_.:/@", text[i]));
    if (!valid)
        return error_set(err, EINVAL,
                         "\"%.200s\" is not an image's name: that has 1 to %d letters, digits and "
                         "-_.:/@, and starts with a letter or a digit",
                         text, IMAGE_NAME_SIZE - 1);
    text_copy(ret, len + 1, text);
    return own && is_base(ret) ? error_set(err, EINVAL, "the image %s is built in", ret) : 0;
}

static int no_such_image(const char *name, struct error *err)
{
    return error_set(err, ENOENT, "there is no image named %s: import, pull or build it", name);
}

int image_hold(struct engine *engine, const char *tenant, const char *name, struct layer *ret,
               json_t **ret_config, struct error *err)
{
    char parsed[IMAGE_NAME_SIZE];
    if (image_name_parse(name, false, parsed, err) < 0)
        return error_code(err);
    cleanup(layer_done) struct layer layer = { engine, { .on_host = streq(parsed, IMAGE_HOST) } };
    text_copy(layer.row.tenant, sizeof(layer.row.tenant), tenant);
    if (is_base(parsed)) {
        if (!(*ret_config = json_object()))
            return error_memory(err);
    } else if (layer_hold_named(engine, tenant, parsed, &layer, err) < 0 ||
               layers_get_config(engine->db, layer.row.id, ret_config, err) < 0) {
        return err->code == ENOENT ? no_such_image(parsed, err) : error_code(err);
    }
    *ret = layer;
    layer.row.id[0] = '\0'; /* the hold is the caller's */
    return 0;
}

int image_put(const struct layer *layer, const char *name, struct error *err)
{
    struct db *db = layer->engine->db;
    if (images_put(db, layer->row.tenant, name, layer->row.id, IMAGES_MAX, err) < 0)
        return error_code(err);
    return db_sync(db, err);
}

int image_remove(struct engine *engine, const char *tenant, const char *name, struct error *err)
{
    int removed = images_delete(engine->db, tenant, name, err);
    return removed == 0 ? no_such_image(name, err) : MIN(removed, 0);
}

static int append_image(const struct image_row *row, void *list, struct error *err)
{
    char created[TIMESTAMP_SIZE];
    timestamp_format(row->created_ms, created);
    json_t *config = NULL;
    if (json_parse(row->config, strlen(row->config), &config, err) < 0)
        return error_code(err);
    json_t *image = json_pack("{ss ss ss sI sI sb so}", "name", row->name, "id", row->layer,
                              "created_at", created, "size", (json_int_t)row->bytes, "layers",
                              (json_int_t)row->depth, "on_host", row->on_host, "config", config);
    return json_array_append_new(list, image) < 0 ? error_memory(err) : 0;
}

int images_describe(struct engine *engine, const char *tenant, const char *after, uint32_t limit,
                    json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *list = json_array();
    if (images_list(engine->db, tenant, after, limit, append_image, list, err) < 0)
        return error_code(err);
    *ret = take_ptr(&list);
    return 0;
}

int image_describe(struct engine *engine, const char *tenant, const char *name, json_t **ret,
                   struct error *err)
{
    cleanup(json_done) json_t *list = json_array();
    int count = images_visit(engine->db, tenant, name, append_image, list, err);
    if (count <= 0)
        return count == 0 ? no_such_image(name, err) : count;
    *ret = json_incref(json_array_get(list, 0));
    return 0;
}

static int take_layer(const struct image_row *image, void *context, maybe_unused struct error *err)
{
    struct sandbox_row *row = context;
    text_copy(row->layer, sizeof(row->layer), image->layer);
    return 0;
}

/* No hold is needed: once the sandbox's row is in, the layer is either safe or visibly gone. */
int image_resolve(struct engine *engine, struct sandbox_row *row, struct error *err)
{
    if (is_base(row->image) || *row->base)
        return 0;
    int count = images_visit(engine->db, row->tenant, row->image, take_layer, row, err);
    if (count == 0 && no_such_image(row->image, err) < 0)
        err->code = EINVAL; /* to callers, -ENOENT is about the sandbox */
    return count > 0 ? 0 : error_code(err);
}

int image_load_config(struct engine *engine, const char *image, const char *layer, json_t **ret,
                      struct error *err)
{
    return is_base(image) ? 0 : layers_get_config(engine->db, layer, ret, err);
}

int image_add_layers(struct engine *engine, const char *image, const char *layer,
                     struct jail_request *request, struct error *err)
{
    bool on_host = streq(image, IMAGE_HOST);
    cleanup(buf_done) struct buf ids = { .limit = sizeof(request->layers) };
    if (*layer && layers_chain(engine->db, layer, &ids, &on_host, err) < 0)
        return error_code(err);
    memcpy(request->layers, buf_str(&ids), ids.len);
    request->layer_count = (uint32_t)(ids.len / ID_SIZE);
    request->flags |= on_host ? 0 : JAIL_NO_HOST;
    return cache_fill_layers(engine, ids.data, request->layer_count, err);
}

const char *sandbox_account(const struct sandbox *sandbox, const char *wanted)
{
    if (sandbox->engine->single_id || sandbox->row.unprivileged)
        return ONLY_USER;
    return wanted && *wanted ? wanted : "root";
}

const char *sandbox_user(const struct sandbox *sandbox)
{
    if (streq(sandbox->row.image, IMAGE_HOST))
        return "user";
    return sandbox_account(sandbox, json_text(sandbox->config, "user"));
}

const char *sandbox_image_workdir(const struct sandbox *sandbox)
{
    const char *workdir = json_text(sandbox->config, "workdir");
    return *workdir ? workdir : NULL;
}

const char *sandbox_workdir(const struct sandbox *sandbox)
{
    const char *workdir = sandbox_image_workdir(sandbox);
    return workdir ? workdir : SANDBOX_WORKSPACE;
}
