#include "api/e2b/volumes.h"

#include "api/e2b/door.h"
#include "api/fields.h"
#include "base/log.h"
#include "base/text.h"

int e2b_admit_to_volume(struct call *call, struct bearer *bearer, struct error *err)
{
    cleanup(volume_done) struct volume volume = { 0 };
    char expected[sizeof("Bearer ") + VOLUME_TOKEN_SIZE];
    int r = volume_find(call->engine, NULL, call_param(call, "volume"), &volume, err);
    if (r < 0 && r != -ENOENT)
        return r;
    text_format(expected, sizeof(expected), "Bearer %s", volume.token);
    if (r < 0 || !e2b_token_given(call->request, "Authorization", expected))
        return error_set(err, EKEYREJECTED, "the token is wrong, or there is no such volume");
    text_copy(call->sandbox_id, sizeof(call->sandbox_id), sandbox_id(volume.keeper));
    bearer_enter_sandbox(bearer, sandbox_tenant(volume.keeper), call->sandbox_id);
    call->tenant = bearer->key.tenant;
    return 0;
}

int e2b_read_volume_mounts(const json_t *body, json_t **ret, struct error *err)
{
    const json_t *given = json_object_get(body, "volumeMounts");
    if (given && !json_is_null(given) && !json_is_array(given))
        return error_set(err, EINVAL, "volumeMounts must be an array");
    cleanup(json_done) json_t *volumes = json_object();
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *name = "", *path = "";
        if (field_text(json_array_get(given, i), "name", &name, err) < 0 ||
            field_text(json_array_get(given, i), "path", &path, err) < 0)
            return error_wrap(err, "volumeMounts");
        if (json_object_get(volumes, path))
            return error_set(err, EINVAL, "volumeMounts has \"%.300s\" twice", path);
        if (json_object_set_new(volumes, path, json_string(name)) < 0)
            return error_memory(err);
    }
    *ret = take_ptr(&volumes);
    return 0;
}

json_t *e2b_volume_mounts(struct engine *engine, const char *sandbox_id)
{
    json_t *mounts = NULL;
    struct error err;
    if (volumes_mounted(engine, sandbox_id, &mounts, &err) < 0)
        log_error("sandbox %s: %s", sandbox_id, err.message);
    for (size_t i = 0; i < json_array_size(mounts); i++)
        json_object_del(json_array_get(mounts, i), "id");
    return mounts;
}

static json_t *show(const json_t *description, const char *token)
{
    return json_pack("{ss ss ss*}", "volumeID", json_text(description, "id"), "name",
                     json_text(description, "name"), "token", token);
}

static int respond(struct call *call, int status, const struct volume *volume, struct error *err)
{
    cleanup(json_done) json_t *description = NULL;
    if (volume_describe(volume, &description, err) < 0)
        return error_code(err);
    http_respond_json(call->request, status, show(description, volume->token));
    return 0;
}

int handle_e2b_volume_create(struct call *call, struct error *err)
{
    cleanup(volume_done) struct volume volume = { 0 };
    return call_create_volume(call, &volume, err) < 0 ? error_code(err)
                                                      : respond(call, 201, &volume, err);
}

int handle_e2b_volume_get(struct call *call, struct error *err)
{
    cleanup(volume_done) struct volume volume = { 0 };
    return call_find_volume(call, &volume, err) < 0 ? error_code(err)
                                                    : respond(call, 200, &volume, err);
}

int handle_e2b_volume_list(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *list = NULL;
    if (volumes_describe(call->engine, call->tenant, &list, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_array_set_new(list, i, show(json_array_get(list, i), NULL)) < 0)
            return error_memory(err);
    http_respond_json(call->request, 200, take_ptr(&list));
    return 0;
}
