#include "wire/jail.h"

enum {
    NEEDS_NO_ID = 1 << 0,
    NEEDS_TARGET = 1 << 1,
};

static const unsigned needs_of[JAIL_OPS] = {
    [JAIL_COLLECT] = NEEDS_NO_ID,       [JAIL_VERIFY] = NEEDS_NO_ID,
    [JAIL_SURVEY] = NEEDS_NO_ID,        [JAIL_THAW] = NEEDS_NO_ID,
    [JAIL_DUMP] = NEEDS_NO_ID,          [JAIL_LOAD] = NEEDS_NO_ID,
    [JAIL_CHECKPOINT] = NEEDS_TARGET,   [JAIL_EXTRACT] = NEEDS_TARGET,
    [JAIL_FLATTEN] = NEEDS_TARGET,      [JAIL_MOUNT] = NEEDS_TARGET,
    [JAIL_UNMOUNT] = NEEDS_TARGET,      [JAIL_STORE_LAYER] = NEEDS_TARGET,
    [JAIL_STORE_VOLUME] = NEEDS_TARGET, [JAIL_PLACE_SANDBOX] = NEEDS_TARGET,
    [JAIL_PLACE_VOLUME] = NEEDS_TARGET,
};

static bool is_id(const char id[static ID_SIZE])
{
    return id[ID_SIZE - 1] == '\0' && id_valid(id);
}

bool jail_request_is_sound(const struct jail_request *request)
{
    if (request->op >= JAIL_OPS || request->flags & ~(uint32_t)JAIL_FLAGS_ALL ||
        request->layer_count > JAIL_LAYERS_MAX || request->path[JAIL_PATH_SIZE - 1] ||
        request->options[JAIL_PATH_SIZE - 1])
        return false;
    for (uint32_t i = 0; i < request->layer_count; i++)
        if (!is_id(request->layers[i]))
            return false;
    if (request->volume_count > (request->op == JAIL_START ? JAIL_VOLUMES_MAX : 0))
        return false;
    for (uint32_t i = 0; i < request->volume_count; i++) {
        const struct jail_volume *volume = &request->volumes[i];
        if (!is_id(volume->id) || volume->path[sizeof(volume->path) - 1])
            return false;
    }
    const char *optional[] = { request->base, request->parent, request->target };
    for (size_t i = 0; i < ARRAY_LEN(optional); i++)
        if (*optional[i] && !is_id(optional[i]))
            return false;
    unsigned needs = needs_of[request->op];
    if (needs & NEEDS_TARGET && !*request->target)
        return false;
    return is_id(request->id) || (needs & NEEDS_NO_ID && !*request->id);
}
