#include "bucket/bindings.h"

#include "base/text.h"
#include "gateway/secret.h"
#include "sandbox/sandbox.h"

#define EVERY_TENANT "*"

static const char *const secret_names[] = { "access_key_id", "secret_access_key", "session_token" };

struct binding {
    char name[SANDBOX_NAME_MAX + 1];
    struct bucket bucket;
    json_t *tenants; /* an object, for its keys */
    char *secrets[ARRAY_LEN(secret_names)];
};

static int read_tenants(const struct yaml *list, struct binding *binding, struct error *err)
{
    binding->tenants = list ? json_object() : json_pack("{s:n}", DEFAULT_TENANT);
    if (list && list->kind != YAML_LIST)
        return yaml_error(list, err, "tenants must be a list of names, or [\"" EVERY_TENANT "\"]");
    for (size_t i = 0; list && i < list->count; i++) {
        const char *name = "";
        if (yaml_text(list->items[i], &name, err) < 0)
            return error_code(err);
        if (!streq(name, EVERY_TENANT) && !tenant_name_valid(name))
            return yaml_error(list->items[i], err, TENANT_NAME_RULE);
        if (json_object_set_new(binding->tenants, name, json_null()) < 0)
            return error_memory(err);
    }
    return binding->tenants ? 0 : error_memory(err);
}

static int read_keys(const struct yaml *map, struct binding *binding, struct error *err)
{
    char **secrets = binding->secrets;
    bool any = false;
    for (size_t i = 0; i < ARRAY_LEN(secret_names); i++) {
        const struct yaml *node = yaml_get(map, secret_names[i]);
        if (node && secret_read(node, &secrets[i], err) < 0)
            return error_code(err);
        any = any || node;
    }
    struct sigv4_keys keys = { secrets[0], secrets[1], secrets[2] };
    if (any && bucket_set_keys(&binding->bucket, keys, err) < 0)
        return yaml_error(map, err, "%s: %s", map->key, err->message);
    return 0;
}

static int read_binding(const struct yaml *map, struct binding *binding, struct error *err)
{
    static const char *const known[] = {
        "endpoint",      "bucket",  "region",        "prefix",
        "read_only",     "tenants", "access_key_id", "secret_access_key",
        "session_token", NULL,
    };
    if (!sandbox_name_valid(map->key))
        return yaml_error(map, err, "a binding's name is letters, digits, '-', '_' and '.'");
    text_copy(binding->name, sizeof(binding->name), map->key);
    struct bucket *bucket = &binding->bucket;
    bucket->binding = binding->name;

    const char *endpoint = "", *name = "", *region = NULL, *prefix = "/";
    if (yaml_check_keys(map, known, err) < 0 ||
        yaml_text(yaml_get(map, "endpoint"), &endpoint, err) < 0 ||
        yaml_text(yaml_get(map, "bucket"), &name, err) < 0 ||
        yaml_text(yaml_get(map, "region"), &region, err) < 0 ||
        yaml_text(yaml_get(map, "prefix"), &prefix, err) < 0 ||
        yaml_bool(yaml_get(map, "read_only"), &bucket->read_only, err) < 0 ||
        read_tenants(yaml_get(map, "tenants"), binding, err) < 0)
        return error_code(err);
    if (bucket_locate(bucket, endpoint, name, region, err) < 0 ||
        bucket_narrow(bucket, prefix, err) < 0)
        return yaml_error(map, err, "%s: %s", map->key, err->message);
    return read_keys(map, binding, err);
}

int bindings_read(const struct yaml *node, struct bindings *ret, struct error *err)
{
    if (node->kind != YAML_MAP || node->count > BINDINGS_MAX)
        return yaml_error(node, err, "buckets must map up to %d names to an endpoint and a bucket",
                          BINDINGS_MAX);
    cleanup(bindings_done) struct bindings read = { calloc(node->count + 1, sizeof(*read.all)) };
    if (!read.all)
        return error_memory(err);
    for (size_t i = 0; i < node->count; i++)
        if (read_binding(node->items[i], &read.all[read.count++], err) < 0)
            return error_code(err);
    *ret = (struct bindings){ take_ptr(&read.all), read.count };
    read.count = 0;
    return 0;
}

void bindings_done(struct bindings *bindings)
{
    while (bindings->count > 0) {
        struct binding *binding = &bindings->all[--bindings->count];
        json_done(&binding->tenants);
        for (size_t i = 0; i < ARRAY_LEN(binding->secrets); i++)
            secret_done(&binding->secrets[i]);
    }
    mem_done(&bindings->all);
}

int bindings_find(const struct bindings *bindings, const char *tenant, const char *name,
                  struct bucket *ret, struct error *err)
{
    for (size_t i = 0; i < bindings->count; i++) {
        const struct binding *binding = &bindings->all[i];
        if (streq(binding->name, name) && (json_object_get(binding->tenants, tenant) ||
                                           json_object_get(binding->tenants, EVERY_TENANT))) {
            *ret = binding->bucket;
            return 0;
        }
    }
    return error_set(err, ENOENT, "the setting `buckets` has no \"%.128s\" for this tenant", name);
}
