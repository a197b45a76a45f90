/* What is asked of an app. It is stored as it is made here, so fields may only be added. */
#include "app/internal.h"
#include "base/text.h"
#include "wire/wires.h"

#include <limits.h>

#define COMMAND_MAX (64 * KIB)
#define HEALTH_PATH_MAX 1024
#define ENV_MAX (64 * KIB) /* as JSON */

static const struct {
    const char *name;
    json_int_t min, max, usual; /* the last is 0 if it must be given */
} numbers[] = {
    { "port", 1, UINT16_MAX },
    { "start_timeout_s", 1, 3600, 60 },
    { "health_interval_ms", 100, 3600000, 5000 },
    { "stable_s", 1, 86400, 60 },
};

static const struct {
    const char *name;
    size_t max;
} texts[] = {
    { "command", COMMAND_MAX },
    { "cwd", PATH_MAX },
    { "health", HEALTH_PATH_MAX },
};

int64_t spec_number(const json_t *spec, const char *field)
{
    return json_int(spec, field);
}

static json_t *pick(const json_t *base, const json_t *given, const char *name)
{
    return json_given(given, name) ?: json_given(base, name);
}

static bool is_text(const json_t *value, size_t max)
{
    return json_is_text(value) && json_string_length(value) <= max;
}

static int check_env(json_t *env, struct error *err)
{
    const char *name;
    const json_t *value;
    bool fit = json_is_object(env);
    json_object_foreach(env, name, value)
        fit &= *name && !strchr(name, '=') && is_text(value, ENV_MAX);
    if (!fit || json_dumpb(env, NULL, 0, JSON_COMPACT) > ENV_MAX)
        return error_set(err, EINVAL,
                         "env must be an object of strings, with no '=' in a name, and may take "
                         "%zu bytes as JSON",
                         ENV_MAX);
    return 0;
}

static int check_meaning(const json_t *spec, struct error *err)
{
    int64_t port = spec_number(spec, "port");
    if (port == WIRE_LOCAL_PORT || port == WIRE_OUTBOUND_PORT)
        return error_set(err, EINVAL, "port %d is the server's own", (int)port);
    if (!*json_text(spec, "command"))
        return error_set(err, EINVAL, "an app needs a command");
    const char *path = json_text(spec, "health");
    for (const char *c = path; *c; c++)
        if (*path != '/' || *c <= ' ' || *c > '~')
            return error_set(err, EINVAL, "health must be a URL's path, such as /health");
    return 0;
}

int app_spec_make(const json_t *base, const json_t *given, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *spec = json_object();
    int failed = 0;
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        json_t *value = pick(base, given, texts[i].name);
        if (value && !is_text(value, texts[i].max))
            return error_set(err, EINVAL, "%s must be a string of up to %zu bytes, without NUL",
                             texts[i].name, texts[i].max);
        failed |= json_object_set(spec, texts[i].name, value ? value : json_null());
    }
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        const json_t *value = pick(base, given, numbers[i].name);
        json_int_t number = value ? json_integer_value(value) : numbers[i].usual;
        if (number < numbers[i].min || number > numbers[i].max)
            return error_set(err, EINVAL, "%s must be a whole number from %lld to %lld",
                             numbers[i].name, numbers[i].min, numbers[i].max);
        failed |= json_object_set_new(spec, numbers[i].name, json_integer(number));
    }
    json_t *inherited = json_object_get(base, "env"), *added = pick(NULL, given, "env");
    cleanup(json_done) json_t *env = inherited ? json_copy(inherited) : json_object();
    if (added && check_env(added, err) < 0)
        return error_code(err);
    if (failed || (added && json_object_update(env, added) < 0) ||
        json_object_set(spec, "env", env) < 0)
        return error_memory(err);
    if (check_env(env, err) < 0 || check_meaning(spec, err) < 0)
        return error_code(err);
    *ret = take_ptr(&spec);
    return 0;
}

json_t *app_spec_describe(const json_t *spec)
{
    cleanup(json_done) json_t *shown = json_deep_copy(spec), *names = json_array();
    const char *name;
    const json_t *value;
    json_object_foreach(json_object_get(spec, "env"), name, value)
        if (json_array_append_new(names, json_string(name)) < 0)
            return NULL;
    return json_object_set(shown, "env", names) < 0 ? NULL : take_ptr(&shown);
}
