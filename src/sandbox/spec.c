/* From what a caller asks for to what is stored, and from that to what applies. */
#include "base/text.h"
#include "cluster/cluster.h"
#include "sandbox/access.h"
#include "sandbox/checkpoint/checkpoint.h"
#include "sandbox/image.h"
#include "sandbox/internal.h"
#include "sandbox/process.h"
#include "sandbox/shape.h"
#include "wire/fields.h"
#include "wire/guest.h"

#define EPHEMERAL_IDLE_S 30

bool sandbox_name_valid(const char *name)
{
    size_t len = strspn(name, ALPHANUMERIC "._-");
    return len > 0 && len <= SANDBOX_NAME_MAX && name[len] == '\0' && !streq(name, ".") &&
           !streq(name, "..");
}

static int unknown_type(const struct engine *engine, const char *name, struct error *err)
{
    cleanup(buf_done) struct buf known = { .limit = ERROR_MESSAGE_MAX };
    for (size_t i = 0; i < engine->config.type_count; i++)
        buf_addf(&known, "%s%s", i ? ", " : "", engine->config.types[i].name);
    return error_set(err, EINVAL, "there is no instance_type \"%.64s\"; this server has: %s", name,
                     buf_str(&known));
}

int spec_write_object(struct buf *out, const char *name, const json_t *object, struct error *err)
{
    if (object)
        json_write(out, object, 0);
    else
        buf_adds(out, "{}");
    return buf_check(out, err) < 0
               ? error_set(err, E2BIG, "%s may take %zu bytes as JSON", name, out->limit)
               : 0;
}

static int choose_image(const struct sandbox_spec *spec, struct sandbox_row *row, struct error *err)
{
    if (spec->from) {
        const struct checkpoint_row *from = &spec->from->row;
        if (spec->image)
            return error_set(err, EINVAL, "a checkpoint brings its own image: leave image out");
        text_copy(row->image, sizeof(row->image), from->image);
        text_copy(row->layer, sizeof(row->layer), from->layer);
        text_copy(row->base, sizeof(row->base), from->id);
        row->unprivileged |= from->unprivileged;
        return 0;
    }
    if (!spec->layer) {
        if (image_name_parse(spec->image ? spec->image : IMAGE_HOST, false, row->image, err) < 0)
            return error_code(err);
        if (streq(row->image, IMAGE_SCRATCH))
            return error_set(err, EINVAL, "the image scratch is only for FROM");
        return 0;
    }
    text_copy(row->image, sizeof(row->image),
              spec->layer->row.on_host ? IMAGE_HOST : IMAGE_SCRATCH);
    text_copy(row->layer, sizeof(row->layer), spec->layer->row.id);
    return 0;
}

static const struct instance_type *choose_type(const struct engine *engine,
                                               const struct sandbox_spec *spec)
{
    if (spec->instance_type)
        return shape_find(engine, spec->instance_type);
    const struct instance_type *inherited =
        spec->from ? shape_find(engine, spec->from->row.instance_type) : NULL;
    return inherited ? inherited : engine->config.default_type;
}

int blueprint_draw(const struct engine *engine, const struct sandbox_spec *spec,
                   struct blueprint *ret, struct error *err)
{
    const struct instance_type *type = choose_type(engine, spec);
    if (!type)
        return unknown_type(engine, spec->instance_type, err);
    if (spec->name && !sandbox_name_valid(spec->name))
        return error_set(err, EINVAL, "a name is 1 to %d letters, digits, '-', '_' and '.'",
                         SANDBOX_NAME_MAX);
    if (json_object_size(spec->metadata) > SANDBOX_METADATA_KEYS_MAX)
        return error_set(err, E2BIG, "metadata may have %d keys", SANDBOX_METADATA_KEYS_MAX);

    if (spec->ephemeral && spec->lifetime.on_timeout != ON_TIMEOUT_DELETE)
        return error_set(err, EINVAL, "an ephemeral sandbox cannot be paused at its timeout");

    int64_t now = clock_wall_ms();
    struct sandbox_row *row = &ret->row;
    *row = (struct sandbox_row){
        .ephemeral = spec->ephemeral,
        .unprivileged = spec->unprivileged,
        .idle_s = spec->idle_s ? (int64_t)*spec->idle_s : IDLE_OF_SERVER,
        .created_ms = now,
        .expires_ms = spec->timeout_s ? now + spec->timeout_s * INT64_C(1000) : 0,
        .lifetime = spec->lifetime,
    };
    row->lifetime.renews |= spec->lifetime.on_timeout != ON_TIMEOUT_DELETE;
    text_copy(row->tenant, sizeof(row->tenant), spec->tenant);
    text_copy(row->keeper, sizeof(row->keeper), spec->keeper ? spec->keeper : "");
    text_copy(row->name, sizeof(row->name), spec->name ? spec->name : "");
    text_copy(row->instance_type, sizeof(row->instance_type), type->name);
    text_copy(row->node, sizeof(row->node), cluster_node());
    ret->volumes = spec->volumes;
    ret->env.limit = SANDBOX_ENV_MAX;
    ret->metadata.limit = SANDBOX_METADATA_MAX;
    ret->access_text.limit = SANDBOX_ACCESS_MAX;
    const json_t *env = spec->from && !spec->env ? spec->from->env : spec->env;
    if (owner_choose_tie(spec, row->tie, err) < 0 || choose_image(spec, row, err) < 0 ||
        spec_write_object(&ret->env, "env", env, err) < 0 ||
        access_draw(engine, spec, &ret->access, err) < 0 ||
        spec_write_object(&ret->access_text, "what a sandbox may reach", ret->access, err) < 0)
        return error_code(err);
    return spec_write_object(&ret->metadata, "metadata", spec->metadata, err);
}

int blueprint_store(const struct blueprint *blueprint, const struct sandbox *sandbox,
                    struct error *err)
{
    struct sandbox_texts texts = { blueprint->env.data, blueprint->metadata.data,
                                   blueprint->access_text.data };
    return sandboxes_put(sandbox->engine->db, &sandbox->row, texts, err);
}

void blueprint_done(struct blueprint *blueprint)
{
    buf_done(&blueprint->env);
    buf_done(&blueprint->metadata);
    buf_done(&blueprint->access_text);
    json_done(&blueprint->access);
}

const struct instance_type *row_type(const struct engine *engine, const struct sandbox_row *row)
{
    const struct instance_type *type = shape_find(engine, row->instance_type);
    return type ? type : engine->config.default_type;
}

struct jail_limits row_limits(const struct engine *engine, const struct sandbox_row *row)
{
    const struct sandbox_limits *own = &row_type(engine, row)->limits;
    return (struct jail_limits){ own->memory_mb, own->cpu_millis, own->processes, own->disk_mb,
                                 own->files };
}

uint32_t row_idle_s(const struct engine *engine, const struct sandbox_row *row)
{
    if (row->idle_s != IDLE_OF_SERVER)
        return (uint32_t)row->idle_s;
    return row->ephemeral ? EPHEMERAL_IDLE_S : engine->config.idle_s;
}

static void add_variables(json_t *variables, struct buf *fields)
{
    cleanup(buf_done) struct buf item = { .limit = SANDBOX_ENV_MAX };
    const char *name;
    const json_t *value;
    json_object_foreach(variables, name, value) {
        buf_clear(&item);
        buf_addf(&item, "%s=%s", name, json_string_value(value));
        field_add(fields, FIELD_ENV, item.data, item.len);
        if (item.error)
            fields->error = item.error;
    }
}

static void add_authorities(struct sandbox *sandbox, struct buf *fields)
{
    cleanup(buf_done) struct buf pem = { .limit = fields->limit };
    if (!sandbox_is_offline(sandbox))
        NOTIFY(sandbox->engine, add_authorities, sandbox, &pem);
    field_add_text(fields, FIELD_AUTHORITIES, pem.len ? pem.data : NULL);
    if (pem.error)
        fields->error = pem.error;
}

void sandbox_add_env(struct sandbox *sandbox, struct buf *fields)
{
    add_variables(json_object_get(sandbox->config, "env"), fields);
    add_authorities(sandbox, fields);
    cleanup(json_done) json_t *theirs = json_object();
    if (!theirs)
        fields->error = ENOMEM;
    else if (!sandbox_is_offline(sandbox))
        NOTIFY(sandbox->engine, add_env, sandbox, theirs);
    add_variables(theirs, fields);
    add_variables(sandbox->env, fields);
}

bool sandbox_merge_variables(const struct sandbox *sandbox, json_t *into)
{
    const json_t *layers[] = { json_object_get(sandbox->config, "env"), sandbox->env };
    for (size_t i = 0; i < ARRAY_LEN(layers); i++)
        if (json_is_object(layers[i]) && json_object_update(into, (json_t *)layers[i]) < 0)
            return false;
    return true;
}
