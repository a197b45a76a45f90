#include "api/offshoot.h"

#include "api/peers.h"
#include "api/placement.h"
#include "base/text.h"
#include "sandbox/checkpoint/checkpoint.h"
#include "sandbox/inventory.h"

#define CREATE_MS (10 * 60 * 1000) /* the files may have to be fetched */

static json_t *write_spec(const char *tenant, const struct sandbox_spec *spec)
{
    const struct lifetime *life = &spec->lifetime;
    /* clang-format off */
    return json_pack("{s:s, s:s, s:s*, s:s*, s:b, s:O*, s:O*, s:O*, s:O*, s:I, s:o*, s:[ibbII]}",
                     "tenant", tenant,
                     "from", spec->from->row.id,
                     "name", spec->name,
                     "instance_type", spec->instance_type,
                     "ephemeral", spec->ephemeral,
                     "access", spec->access,
                     "env", spec->env,
                     "metadata", spec->metadata,
                     "volumes", spec->volumes,
                     "timeout_s", (json_int_t)spec->timeout_s,
                     "idle_s", spec->idle_s ? json_integer(*spec->idle_s) : NULL,
                     "lifetime", life->on_timeout, life->stays_paused, life->renews,
                                 (json_int_t)life->renew_s, (json_int_t)life->retention_s);
    /* clang-format on */
}

static uint32_t count_of(const json_t *value)
{
    return (uint32_t)json_integer_value(value);
}

static int answer(void *context, const json_t *question, json_t **ret, struct error *err)
{
    const struct api *api = context;
    cleanup(checkpoint_done) struct checkpoint *point = NULL;
    if (checkpoint_find_kept(api->engine, json_text(question, "from"), &point, err) < 0)
        return error_code(err);
    const json_t *life = json_object_get(question, "lifetime");
    const uint32_t idle_s = count_of(json_object_get(question, "idle_s"));
    const struct sandbox_spec spec = {
        .tenant = json_text(question, "tenant"),
        .from = point,
        .name = json_string_value(json_object_get(question, "name")),
        .instance_type = json_string_value(json_object_get(question, "instance_type")),
        .ephemeral = json_flag(question, "ephemeral"),
        .access = json_object_get(question, "access"),
        .env = json_object_get(question, "env"),
        .metadata = json_object_get(question, "metadata"),
        .volumes = json_object_get(question, "volumes"),
        .timeout_s = count_of(json_object_get(question, "timeout_s")),
        .idle_s = json_object_get(question, "idle_s") ? &idle_s : NULL,
        .lifetime = { count_of(json_array_get(life, 0)), json_is_true(json_array_get(life, 1)),
                      json_is_true(json_array_get(life, 2)), count_of(json_array_get(life, 3)),
                      count_of(json_array_get(life, 4)) },
    };
    cleanup(sandbox_leave) struct sandbox *child = NULL;
    cleanup(inventory_done) struct inventory own = { 0 };
    if (sandbox_create(api->engine, &spec, &child, err) < 0 || inventory_of(child, &own, err) < 0)
        return error_code(err);
    if (!streq(own.items->row.base, point->row.id))
        return error_set(err, EEXIST, "there is a sandbox named %s already", spec.name);
    *ret = json_string(sandbox_id(child));
    return *ret ? 0 : error_memory(err);
}

struct link_service offshoot_service = { "offshoot", .answer = answer };

int offshoot_find_place(struct call *call, const struct sandbox_spec *spec,
                        char ret_node[static ID_SIZE], struct error *err)
{
    struct node node;
    struct error ignored;
    if (err->code != EREMOTE &&
        ((err->code != EAGAIN && err->code != ENOSPC) || json_object_size(spec->volumes) > 0 ||
         placement_find_room(call, &node, &ignored) <= 0))
        return error_code(err);
    text_copy(ret_node, ID_SIZE, err->code == EREMOTE ? cluster_referral() : node.id);
    return 0;
}

int offshoot_create(struct call *call, const char *node, const struct sandbox_spec *spec,
                    char ret_id[static ID_SIZE], struct error *err)
{
    cleanup(json_done) json_t *question = write_spec(call->tenant, spec), *id = NULL;
    if (!question)
        return error_memory(err);
    if (link_ask(node, offshoot_service.name, question, clock_ms() + CREATE_MS, &id, err) < 0)
        return error_code(err);
    text_copy(ret_id, ID_SIZE, json_string_value(id) ?: "");
    return 0;
}
