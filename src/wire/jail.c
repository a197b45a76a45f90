#include "wire/jail.h"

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
    bool nameless = request->op == JAIL_COLLECT || request->op == JAIL_VERIFY ||
                    request->op == JAIL_THAW || request->op == JAIL_DUMP ||
                    request->op == JAIL_LOAD;
    return nameless || is_id(request->id);
}
