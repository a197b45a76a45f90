#include "sandbox/shape.h"

#include "base/text.h"
#include "sandbox/internal.h"

#define SHAPES_MAX 1024 /* past them, a sandbox gets all of the type */
#define MEMORY_MB_MIN 128

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct instance_type shapes[SHAPES_MAX];
static size_t shape_count;

static const struct instance_type *find(const struct instance_type *types, size_t count,
                                        const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (streq(types[i].name, name))
            return &types[i];
    return NULL;
}

static const struct instance_type *cut(const struct instance_type *whole, const char *name,
                                       uint32_t cores, uint32_t memory_mb)
{
    HOLD(&lock);
    const struct instance_type *known = find(shapes, shape_count, name);
    if (known || shape_count == SHAPES_MAX)
        return known ? known : whole;
    struct instance_type *shape = &shapes[shape_count++];
    text_copy(shape->name, sizeof(shape->name), name);
    shape->limits = whole->limits;
    shape->limits.cpu_millis = MIN(shape->limits.cpu_millis, cores * 1000);
    shape->limits.memory_mb = MIN(shape->limits.memory_mb, memory_mb);
    return shape;
}

const struct instance_type *shape_find(const struct engine *engine, const char *name)
{
    const struct engine_config *config = &engine->config;
    const struct instance_type *type = find(config->types, config->type_count, name);
    char copy[INSTANCE_TYPE_NAME_SIZE], *rest = copy;
    if (type || !text_copy(copy, sizeof(copy), name))
        return type;
    type = find(config->types, config->type_count, strsep(&rest, "/"));
    const char *first = strsep(&rest, "x");
    uint64_t cores, memory_mb;
    if (!type || !rest || !text_to_u64(first, UINT16_MAX, &cores) || cores == 0 ||
        !text_to_u64(rest, UINT32_MAX, &memory_mb) || memory_mb < MEMORY_MB_MIN)
        return NULL;
    return cut(type, name, (uint32_t)cores, (uint32_t)memory_mb);
}

static uint32_t cores_of(const struct instance_type *type)
{
    return (type->limits.cpu_millis + 999) / 1000;
}

static bool suffices(const struct instance_type *type, uint32_t cores, uint32_t memory_mb)
{
    return cores_of(type) >= cores && type->limits.memory_mb >= memory_mb;
}

int shape_choose(const struct engine *engine, uint32_t cores, uint32_t memory_mb,
                 char ret[static INSTANCE_TYPE_NAME_SIZE], struct error *err)
{
    const struct engine_config *config = &engine->config;
    const struct instance_type *best = NULL;
    for (const struct instance_type *each = config->types;
         each < config->types + config->type_count; each++)
        if (suffices(each, cores, memory_mb) &&
            (!best || each->limits.memory_mb < best->limits.memory_mb))
            best = each;
    if (suffices(config->default_type, cores, memory_mb))
        best = config->default_type;
    if (!best)
        return error_set(
            err, EINVAL,
            "no instance type of this server has so many cores and so much memory: ask "
            "for less, or add one to its settings");
    if (cores == 0 && memory_mb == 0)
        text_copy(ret, INSTANCE_TYPE_NAME_SIZE, best->name);
    else if (!text_format(ret, INSTANCE_TYPE_NAME_SIZE, "%s/%ux%u", best->name,
                          cores ? cores : cores_of(best),
                          memory_mb ? memory_mb : best->limits.memory_mb) ||
             !shape_find(engine, ret))
        return error_set(err, EINVAL, "%s cannot be cut to that size: the least memory is %d MB",
                         best->name, MEMORY_MB_MIN);
    return 0;
}
