/* The jail's requests, from a daemon that lies. */
#include "fuzz.h"

#include "wire/jail.h"

#define REQUIRE_ID(id) REQUIRE(strnlen(id, ID_SIZE) == ID_SIZE - 1 && !strpbrk(id, "/."))

/* A request is mostly zeros, so each part is two bytes of offset, and what lies there. */
FUZZ(jail_request, "wire/jail.c")
{
    struct jail_request *request = scrap(sizeof(*request));
    while (in.len > 0) {
        struct input part = next_part(&in);
        uint16_t at;
        if (part.len < sizeof(at))
            continue;
        memcpy(&at, part.data, sizeof(at));
        at %= sizeof(*request);
        memcpy((char *)request + at, part.data + sizeof(at),
               MIN(part.len - sizeof(at), sizeof(*request) - at));
    }
    if (!jail_request_is_sound(request))
        return false;

    /* Handlers put these in paths. */
    REQUIRE(request->op < JAIL_OPS);
    const char *optional[] = { request->base, request->parent, request->target };
    for (size_t i = 0; i < ARRAY_LEN(optional); i++)
        if (*optional[i])
            REQUIRE_ID(optional[i]);
    for (uint32_t i = 0; i < request->layer_count; i++)
        REQUIRE_ID(request->layers[i]);
    for (uint32_t i = 0; i < request->volume_count; i++) {
        REQUIRE_ID(request->volumes[i].id);
        REQUIRE(memchr(request->volumes[i].path, 0, sizeof(request->volumes[i].path)));
    }
    REQUIRE(memchr(request->path, 0, JAIL_PATH_SIZE) &&
            memchr(request->options, 0, JAIL_PATH_SIZE));
    request->op = JAIL_START; /* which needs an id, as all do that read it */
    if (jail_request_is_sound(request))
        REQUIRE_ID(request->id);
    return true;
}
