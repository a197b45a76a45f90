#include "image/config.h"

#include "base/text.h"
#include "image/words.h"

int config_set(json_t *config, const char *key, json_t *value, struct error *err)
{
    return json_object_set_new(config, key, value) < 0 ? error_memory(err) : 0;
}

int config_set_in(json_t *config, const char *group, const char *key, json_t *value,
                  struct error *err)
{
    if (!json_object_get(config, group))
        json_object_set_new(config, group, json_object());
    return config_set(json_object_get(config, group), key, value, err);
}

static const struct {
    const char *theirs, *ours;
    json_type type;
} members[] = {
    { "Env", NULL, JSON_ARRAY },         { "WorkingDir", NULL, JSON_STRING },
    { "User", "user", JSON_STRING },     { "Cmd", "cmd", JSON_ARRAY },
    { "Shell", "shell", JSON_ARRAY },    { "Entrypoint", "entrypoint", JSON_ARRAY },
    { "Labels", "labels", JSON_OBJECT },
};

static int copy_members(const json_t *oci, json_t *config, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(members); i++) {
        json_t *value = json_object_get(oci, members[i].theirs);
        if (!value || json_is_null(value))
            continue;
        if (json_typeof(value) != members[i].type || !json_all_strings(value))
            return error_set(err, EINVAL, "its %s has the wrong type", members[i].theirs);
        size_t size = json_string_length(value) + json_array_size(value) + json_object_size(value);
        if (members[i].ours && size > 0 &&
            config_set(config, members[i].ours, json_incref(value), err) < 0)
            return error_code(err);
    }
    return 0;
}

static int copy_variables(const json_t *items, json_t *config, struct error *err)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *item = json_string_value(json_array_get(items, i)), *equals = strchr(item, '=');
        if (!equals || equals == item)
            continue;
        cleanup(mem_done) char *name = strndup(item, (size_t)(equals - item));
        if (config_set_in(config, "env", name, json_string(equals + 1), err) < 0)
            return error_code(err);
    }
    return 0;
}

int config_from_oci(const json_t *oci, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *config = json_object();
    if (copy_members(oci, config, err) < 0 ||
        copy_variables(json_object_get(oci, "Env"), config, err) < 0)
        return error_wrap(err, "the image's configuration");
    char workdir[PATH_MAX];
    if (*json_text(oci, "WorkingDir") &&
        (path_resolve("/", json_text(oci, "WorkingDir"), workdir, err) < 0 ||
         config_set(config, "workdir", json_string(workdir), err) < 0))
        return error_code(err);
    const char *port;
    const json_t *unused;
    json_object_foreach(json_object_get(oci, "ExposedPorts"), port, unused)
        if (config_set_in(config, "ports", port, json_object(), err) < 0)
            return error_code(err);
    *ret = take_ptr(&config);
    return 0;
}

json_t *config_command(const json_t *config, const char *text)
{
    cleanup(json_done) json_t *words = words_from_json(text);
    if (words)
        return take_ptr(&words);
    json_t *shell = json_object_get(config, "shell");
    words = shell ? json_copy(shell) : json_pack("[ss]", "/bin/sh", "-c");
    return json_array_append_new(words, json_lossy(text, strlen(text))) < 0 ? NULL
                                                                            : take_ptr(&words);
}

/* An empty one takes away what the base image had. */
static int set_command(json_t *config, const char *key, const char *text, struct error *err)
{
    if (!text)
        return 0;
    json_object_del(config, key);
    cleanup(json_done) json_t *words = *text ? config_command(config, text) : json_array();
    return words && json_array_size(words) == 0 ? 0
                                                : config_set(config, key, take_ptr(&words), err);
}

int config_apply_order(json_t *config, const struct image_order *order, struct error *err)
{
    if (set_command(config, "start", order->start, err) < 0 ||
        set_command(config, "ready", order->ready, err) < 0)
        return error_code(err);
    if (order->ready_timeout_s == 0)
        return 0;
    return config_set(config, "ready_timeout_s", json_integer(order->ready_timeout_s), err);
}
