/* The settings file. Each level of it is a table: a new setting is a field and a row. */
#include "daemon/settings_file.h"
#include "base/fs.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/yaml.h"
#include "gateway/secret.h"
#include "gateway/service.h"
#include "sandbox/sandbox.h"

#define SECTION_ROWS_MAX 64
#define INSTANCES_MAX 1000000
#define WARM_POOL_MAX 1000
#define FILES_MAX 1000000000
#define ROWS_MAX 1000000000
#define DAY_S (24 * 60 * 60)
#define TEBIBYTE_MB (1024 * 1024)

struct setting;
typedef int setting_reader(const struct setting *row, const struct yaml *node, void *field,
                           struct error *err);

struct setting {
    const char *name;
    setting_reader *read;
    size_t offset; /* in the section's struct */
    double min, max;
    const struct setting *rows; /* of a section within */
    enum cluster_text which;
};

static const struct sandbox_limits default_limits = {
    .memory_mb = 2048,
    .cpu_millis = 2000,
    .processes = 1024,
    .disk_mb = 10240,
    .files = 1000000,
};

void settings_default(struct settings *ret)
{
    *ret = (struct settings){
        .listen = "127.0.0.1:8787",
        .idle_s = 600,
        .max_upload_mb = 16 * 1024,
        .disk_reserve_mb = 512,
        .instance_types = { { "default", default_limits } },
        .instance_type_count = 1,
        .budgets = BUDGET_SETTINGS_DEFAULT,
        .tenant_defaults.model_tokens = TOKENS_UNLIMITED,
        .tenant_defaults.max_sandboxes = 1000000,
        .tenant_defaults.images_mb = TEBIBYTE_MB,
        .audit = { .retention_days = 30, .max_entries = 1000000 },
        .runs = JOURNAL_SETTINGS_DEFAULT,
        .agents = AGENT_SETTINGS_DEFAULT,
        .prices = PRICES_DEFAULT,
        .drain.timeout_s = 60,
        .cluster = CLUSTER_SETTINGS_DEFAULT,
        .remotes = REMOTE_SETTINGS_DEFAULT,
        .repair = { .evaluation_timeout_ms = 10 * 1000,
                    .run_timeout_ms = 150 * 1000,
                    .max_time_ms = 2 * 60 * 60 * 1000,
                    .max_running = 64,
                    .max_memory_mb = 2048 },
    };
}

/* Rows are applied in their table's order, whatever the file's. */
static int read_rows(const struct setting *rows, const struct yaml *map, void *section,
                     struct error *err)
{
    const char *names[SECTION_ROWS_MAX + 1] = { 0 };
    for (size_t i = 0; i < SECTION_ROWS_MAX && rows[i].name; i++)
        names[i] = rows[i].name;
    if (yaml_check_keys(map, names, err) < 0)
        return error_code(err);
    for (const struct setting *row = rows; row->name; row++) {
        const struct yaml *node = yaml_get(map, row->name);
        if (node && row->read(row, node, (char *)section + row->offset, err) < 0)
            return error_code(err);
    }
    return 0;
}

static int read_section(const struct setting *row, const struct yaml *node, void *field,
                        struct error *err)
{
    return read_rows(row->rows, node, field, err);
}

static int read_whole(const struct setting *row, const struct yaml *node, void *field,
                      struct error *err)
{
    return yaml_u32(node, (uint32_t)row->min, (uint32_t)row->max, field, err);
}

/* A number that may have a fraction, kept in thousandths. */
static int read_millis(const struct setting *row, const struct yaml *node, void *field,
                       struct error *err)
{
    double number = 0;
    if (yaml_number(node, row->min, row->max, &number, err) < 0)
        return error_code(err);
    *(uint32_t *)field = (uint32_t)(number * 1000 + 0.5);
    return 0;
}

static int read_address(const struct setting *row, const struct yaml *node, void *field,
                        struct error *err)
{
    const char *text = "";
    if (yaml_text(node, &text, err) < 0)
        return error_code(err);
    if (listen_address_check(text, err) < 0)
        return yaml_error(node, err, "%s: %s", row->name, err->message);
    text_copy(field, LISTEN_ADDRESS_SIZE, text);
    return 0;
}

static int read_previews(maybe_unused const struct setting *row, const struct yaml *node,
                         void *field, struct error *err)
{
    return preview_settings_read(node, field, err);
}

/* The type's index, or the count if there is none of that name. */
static size_t find_type(const struct settings *settings, const char *name)
{
    size_t i = 0;
    while (i < settings->instance_type_count && !streq(settings->instance_types[i].name, name))
        i++;
    return i;
}

static bool type_name_valid(const char *name)
{
    size_t len = strspn(name, ALPHANUMERIC "._-");
    return len > 0 && len < INSTANCE_TYPE_NAME_SIZE && name[len] == '\0';
}

static int read_types(const struct setting *row, const struct yaml *node, void *field,
                      struct error *err)
{
    struct settings *settings = field;
    if (node->kind != YAML_MAP)
        return yaml_error(node, err, "%s must map names to limits, like small: {memory_mb: 512}",
                          row->name);
    for (size_t i = 0; i < node->count; i++) {
        const struct yaml *item = node->items[i];
        if (!type_name_valid(item->key))
            return yaml_error(item, err,
                              "an instance type's name is 1 to %d letters, digits, '.', '_' or '-'",
                              INSTANCE_TYPE_NAME_SIZE - 1);
        size_t index = find_type(settings, item->key);
        if (index == INSTANCE_TYPES_MAX)
            return yaml_error(item, err, "more than %d instance types", INSTANCE_TYPES_MAX);
        settings->instance_type_count = MAX(settings->instance_type_count, index + 1);

        struct instance_type *type = &settings->instance_types[index];
        text_copy(type->name, sizeof(type->name), item->key);
        type->limits = default_limits;
        if (read_rows(row->rows, item, &type->limits, err) < 0)
            return error_code(err);
    }
    return 0;
}

static int read_default_type(const struct setting *row, const struct yaml *node, void *field,
                             struct error *err)
{
    struct settings *settings = field;
    const char *name = "";
    if (yaml_text(node, &name, err) < 0)
        return error_code(err);
    size_t index = find_type(settings, name);
    if (index < settings->instance_type_count) {
        settings->default_instance_type = index;
        return 0;
    }

    const char *names[INSTANCE_TYPES_MAX + 1] = { 0 };
    for (size_t i = 0; i < settings->instance_type_count; i++)
        names[i] = settings->instance_types[i].name;
    const char *nearest = name_nearest(name, names);
    if (nearest)
        return yaml_error(node, err, "%s: instance_types has no \"%s\"; did you mean \"%s\"?",
                          row->name, name, nearest);
    return yaml_error(node, err, "%s: instance_types has no \"%s\"", row->name, name);
}

/* A new one starts from the defaults. NULL if there is no room for it. */
static struct tenant_config *tenant_named(struct settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->tenant_count; i++)
        if (streq(settings->tenants[i].name, name))
            return &settings->tenants[i];
    if (settings->tenant_count == TENANT_SETTINGS_MAX)
        return NULL;
    struct tenant_config *tenant = &settings->tenants[settings->tenant_count++];
    *tenant = settings->tenant_defaults;
    text_copy(tenant->name, sizeof(tenant->name), name);
    return tenant;
}

static int read_warm_pool(const struct setting *row, const struct yaml *node, void *field,
                          struct error *err)
{
    struct tenant_config *tenant = tenant_named(field, DEFAULT_TENANT);
    return tenant ? read_whole(row, node, &tenant->warm_pool, err)
                  : yaml_error(node, err, "more than %d tenants", TENANT_SETTINGS_MAX);
}

static int read_tenants(const struct setting *row, const struct yaml *node, void *field,
                        struct error *err)
{
    if (node->kind != YAML_MAP)
        return yaml_error(node, err, "%s must map names to limits, like acme: {max_instances: 20}",
                          row->name);
    for (size_t i = 0; i < node->count; i++) {
        const struct yaml *item = node->items[i];
        if (!tenant_name_valid(item->key))
            return yaml_error(item, err, TENANT_NAME_RULE);
        struct tenant_config *tenant = tenant_named(field, item->key);
        if (!tenant)
            return yaml_error(item, err, "more than %d tenants", TENANT_SETTINGS_MAX);
        if (read_rows(row->rows, item, tenant, err) < 0)
            return error_code(err);
    }
    return 0;
}

static int read_tokens(maybe_unused const struct setting *row, const struct yaml *node, void *field,
                       struct error *err)
{
    return budget_tokens_read(node, field, err);
}

static int read_budgets(maybe_unused const struct setting *row, const struct yaml *node,
                        void *field, struct error *err)
{
    return budget_settings_read(node, field, err);
}

static int read_services(maybe_unused const struct setting *row, const struct yaml *node,
                         void *field, struct error *err)
{
    return services_read(node, field, err);
}

static int read_network(maybe_unused const struct setting *row, const struct yaml *node,
                        void *field, struct error *err)
{
    return net_settings_read(node, field, err);
}

static int read_ceiling(maybe_unused const struct setting *row, const struct yaml *node,
                        void *field, struct error *err)
{
    return net_policy_read(node, field, err);
}

static int read_buckets(maybe_unused const struct setting *row, const struct yaml *node,
                        void *field, struct error *err)
{
    return bindings_read(node, field, err);
}

static int read_prices(maybe_unused const struct setting *row, const struct yaml *node, void *field,
                       struct error *err)
{
    return prices_read(node, field, err);
}

static int read_truth(maybe_unused const struct setting *row, const struct yaml *node, void *field,
                      struct error *err)
{
    return yaml_bool(node, field, err);
}

static int read_log_format(const struct setting *row, const struct yaml *node, void *field,
                           struct error *err)
{
    const char *name = "";
    if (yaml_text(node, &name, err) < 0)
        return error_code(err);
    if (!streq(name, "text") && !streq(name, "json"))
        return yaml_error(node, err, "%s must be text or json", row->name);
    *(bool *)field = streq(name, "json");
    return 0;
}

/* The catalog's URL may hold a password, so it may also be in a variable or a file. */
static int read_cluster_text(const struct setting *row, const struct yaml *node, void *field,
                             struct error *err)
{
    cleanup(secret_done) char *secret = NULL;
    const char *text = "";
    bool indirect = row->which == CLUSTER_CATALOG && node->kind == YAML_MAP;
    if ((indirect ? secret_read(node, &secret, err) : yaml_text(node, &text, err)) < 0)
        return error_code(err);
    if (cluster_settings_set(field, row->which, secret ? secret : text, err) < 0)
        return yaml_error(node, err, "%s: %s", row->name, err->message);
    return 0;
}

static const struct setting node_rows[] = {
    { "name", read_cluster_text, .which = CLUSTER_NAME },
    { "address", read_cluster_text, .which = CLUSTER_ADDRESS },
    { "lease_s", read_whole, offsetof(struct cluster_settings, lease_s), 1, 3600 },
    { "save_s", read_whole, offsetof(struct cluster_settings, save_s), 1, DAY_S },
    { "cache_mb", read_whole, offsetof(struct cluster_settings, cache_mb), 0, 1024 * TEBIBYTE_MB },
    { 0 },
};

static const struct setting log_rows[] = {
    { "format", read_log_format, offsetof(struct log_settings, json) },
    { "requests", read_truth, offsetof(struct log_settings, requests) },
    { 0 },
};

static const struct setting drain_rows[] = {
    { "timeout_s", read_whole, offsetof(struct drain_settings, timeout_s), 0, DRAIN_TIMEOUT_MAX_S },
    { "on_sigterm", read_truth, offsetof(struct drain_settings, on_sigterm) },
    { 0 },
};

static const struct setting tenant_default_rows[] = {
    { "model_tokens", read_tokens, offsetof(struct tenant_config, model_tokens) },
    { "disk_mb", read_whole, offsetof(struct tenant_config, disk_mb), 1, 1024 * TEBIBYTE_MB },
    { "files", read_whole, offsetof(struct tenant_config, files), 1, FILES_MAX },
    { "images_mb", read_whole, offsetof(struct tenant_config, images_mb), 1, 1024 * TEBIBYTE_MB },
    { "max_sandboxes", read_whole, offsetof(struct tenant_config, max_sandboxes), 1, ROWS_MAX },
    { "network", read_ceiling, offsetof(struct tenant_config, network) },
    { "max_instances", read_whole, offsetof(struct tenant_config, max_instances), 1,
      INSTANCES_MAX },
    { 0 },
};

static const struct setting tenant_rows[] = {
    { "model_tokens", read_tokens, offsetof(struct tenant_config, model_tokens) },
    { "disk_mb", read_whole, offsetof(struct tenant_config, disk_mb), 1, 1024 * TEBIBYTE_MB },
    { "files", read_whole, offsetof(struct tenant_config, files), 1, FILES_MAX },
    { "images_mb", read_whole, offsetof(struct tenant_config, images_mb), 1, 1024 * TEBIBYTE_MB },
    { "max_sandboxes", read_whole, offsetof(struct tenant_config, max_sandboxes), 1, ROWS_MAX },
    { "network", read_ceiling, offsetof(struct tenant_config, network) },
    { "max_instances", read_whole, offsetof(struct tenant_config, max_instances), 1,
      INSTANCES_MAX },
    { "warm_pool", read_whole, offsetof(struct tenant_config, warm_pool), 0, WARM_POOL_MAX },
    { 0 },
};

static const struct setting run_rows[] = {
    { "retention_days", read_whole, offsetof(struct journal_settings, retention_days), 1, 36500 },
    { "max_kept", read_whole, offsetof(struct journal_settings, max_kept), 1, 100000 },
    { "max_size_mb", read_whole, offsetof(struct journal_settings, max_size_mb), 1, 1048576 },
    { 0 },
};

static const struct setting checkpoint_rows[] = {
    { "retention_days", read_whole, offsetof(struct retention_settings, checkpoint_days), 0,
      36500 },
    { "max_kept", read_whole, offsetof(struct retention_settings, checkpoints_kept), 0, 100000000 },
    { 0 },
};

static const struct setting saved_log_rows[] = {
    { "retention_days", read_whole, offsetof(struct retention_settings, log_days), 0, 36500 },
    { 0 },
};

static const struct setting audit_rows[] = {
    { "retention_days", read_whole, offsetof(struct audit_settings, retention_days), 1, 36500 },
    { "max_entries", read_whole, offsetof(struct audit_settings, max_entries), 1, 1000000000 },
    { 0 },
};

static const struct setting limit_rows[] = {
    { "memory_mb", read_whole, offsetof(struct sandbox_limits, memory_mb), 16, 16 * TEBIBYTE_MB },
    { "cpus", read_millis, offsetof(struct sandbox_limits, cpu_millis), 0.01, 4096 },
    { "processes", read_whole, offsetof(struct sandbox_limits, processes), 8, 4000000 },
    { "disk_mb", read_whole, offsetof(struct sandbox_limits, disk_mb), 1, 1024 * TEBIBYTE_MB },
    { "files", read_whole, offsetof(struct sandbox_limits, files), 100, FILES_MAX },
    { 0 },
};

static const struct setting remote_rows[] = {
    { "max_per_tenant", read_whole, offsetof(struct remote_settings, max_per_tenant), 0, 100000 },
    { "max_size_mb", read_whole, offsetof(struct remote_settings, max_size_mb), 1, TEBIBYTE_MB },
    { 0 },
};

static const struct setting repair_rows[] = {
    { "evaluation_timeout_s", read_millis, offsetof(struct repair_settings, evaluation_timeout_ms),
      0.01, DAY_S },
    { "run_timeout_s", read_millis, offsetof(struct repair_settings, run_timeout_ms), 0.01, DAY_S },
    { "max_time_s", read_millis, offsetof(struct repair_settings, max_time_ms), 0.01, DAY_S },
    { "max_running", read_whole, offsetof(struct repair_settings, max_running), 1, INSTANCES_MAX },
    { "max_memory_mb", read_whole, offsetof(struct repair_settings, max_memory_mb), 1,
      TEBIBYTE_MB },
    { 0 },
};

static const struct setting agent_rows[] = {
    { "max_per_tenant", read_whole, offsetof(struct agent_settings, max_per_tenant), 0,
      INSTANCES_MAX },
    { "max_working", read_whole, offsetof(struct agent_settings, max_working), 1, 10000 },
    { "max_trace_mb", read_whole, offsetof(struct agent_settings, max_trace_mb), 1, 4096 },
    { "retention_days", read_whole, offsetof(struct agent_settings, retention_days), 1, 36500 },
    { "capacity_wait_s", read_whole, offsetof(struct agent_settings, capacity_wait_s), 0, DAY_S },
    { 0 },
};

static const struct setting top_rows[] = {
    { "listen", read_address, offsetof(struct settings, listen) },
    { "max_instances", read_whole, offsetof(struct settings, max_instances), 1, INSTANCES_MAX },
    { "idle_s", read_whole, offsetof(struct settings, idle_s), 0, 365 * DAY_S },
    { "max_upload_mb", read_whole, offsetof(struct settings, max_upload_mb), 1, 16 * TEBIBYTE_MB },
    { "disk_reserve_mb", read_whole, offsetof(struct settings, disk_reserve_mb), 0,
      16 * TEBIBYTE_MB },
    { "instance_types", read_types, .rows = limit_rows },
    { "default_instance_type", read_default_type },
    { "tenant_defaults", read_section, offsetof(struct settings, tenant_defaults),
      .rows = tenant_default_rows },
    { "warm_pool", read_warm_pool, .max = WARM_POOL_MAX },
    { "tenants", read_tenants, .rows = tenant_rows },
    { "budgets", read_budgets, offsetof(struct settings, budgets) },
    { "previews", read_previews, offsetof(struct settings, previews) },
    { "network", read_network, offsetof(struct settings, network) },
    { "buckets", read_buckets, offsetof(struct settings, buckets) },
    { "audit", read_section, offsetof(struct settings, audit), .rows = audit_rows },
    { "checkpoints", read_section, offsetof(struct settings, retention), .rows = checkpoint_rows },
    { "saved_logs", read_section, offsetof(struct settings, retention), .rows = saved_log_rows },
    { "runs", read_section, offsetof(struct settings, runs), .rows = run_rows },
    { "remotes", read_section, offsetof(struct settings, remotes), .rows = remote_rows },
    { "repair", read_section, offsetof(struct settings, repair), .rows = repair_rows },
    { "agents", read_section, offsetof(struct settings, agents), .rows = agent_rows },
    { "prices", read_prices, offsetof(struct settings, prices) },
    { "log", read_section, offsetof(struct settings, log), .rows = log_rows },
    { "drain", read_section, offsetof(struct settings, drain), .rows = drain_rows },
    { "catalog", read_cluster_text, offsetof(struct settings, cluster), .which = CLUSTER_CATALOG },
    { "objects", read_cluster_text, offsetof(struct settings, cluster), .which = CLUSTER_OBJECTS },
    { "node", read_section, offsetof(struct settings, cluster), .rows = node_rows },
    { "services", read_services, offsetof(struct settings, services) },
    { 0 },
};

int settings_parse(const char *file, const char *data, size_t len, struct settings *settings,
                   struct error *err)
{
    cleanup(yaml_done) struct yaml *document = NULL;
    struct settings changed = *settings;
    if (yaml_parse(file, data, len, &document, err) < 0 ||
        read_rows(top_rows, document, &changed, err) < 0)
        return error_code(err);
    *settings = changed;
    return 0;
}

int settings_load(const char *path, struct settings *settings, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = YAML_SIZE_MAX };
    if (file_read(AT_FDCWD, path, &text, err) < 0)
        return error_wrap(err, "read the settings");
    return settings_parse(path, buf_str(&text), text.len, settings, err);
}
