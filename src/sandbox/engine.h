/* The sandbox engine: one for each server. Everything here is safe from any thread once open. */
#pragma once
#include "catalog/sandboxes.h"

struct engine;

/* What one sandbox may use. */
struct sandbox_limits {
    uint32_t memory_mb;
    uint32_t cpu_millis; /* 1000 is one core */
    uint32_t processes;  /* threads count too */
    uint32_t disk_mb, files;
};

struct instance_type {
    char name[INSTANCE_TYPE_NAME_SIZE];
    struct sandbox_limits limits;
};

struct tenant_config {
    char name[TENANT_SIZE];
    uint32_t max_instances; /* awake at once; 0 for no limit but the server's */
    uint32_t max_sandboxes; /* awake or not; 0 for no limit */
    uint32_t images_mb;     /* in all its layers; likewise */
    json_t *network;        /* its ceiling, or NULL; not the engine's concern */
    uint32_t warm_pool;     /* how many to keep started for it */
    int64_t model_tokens;   /* in each period; see gateway/budget.h */
    uint32_t disk_mb,
        files; /* in all its sandboxes, and the first in checkpoints; 0 for no limit */
};

/* 1 to 48 of a-z, 0-9, '-' and '_'. */
bool tenant_name_valid(const char *name);
#define TENANT_NAME_RULE "a tenant's name is 1 to 48 of a-z, 0-9, '-' and '_'"

/* What the lists point to is borrowed for the process's life. */
struct engine_config {
    const struct instance_type *types, *default_type;
    size_t type_count;
    const struct tenant_config *tenants, *tenant_defaults;
    size_t tenant_count;
    uint32_t max_instances; /* awake at once; 0 derives it from the machine's memory */
    uint32_t idle_s;        /* until a sandbox with nothing running sleeps; 0 for never */
    uint32_t disk_reserve_mb;
    json_t *default_access; /* optional; see access.h */
    /* Not -1 for a private server: when the daemon ends, however it ends, every sandbox and the
     * data directory are removed, and only then is this descriptor's last copy closed. */
    int private_fd;
    /* Optional, for a private server, and ending in NULL: see jail/toolchains.h. */
    const char *const *toolchains;
};

/* What a `max_instances` of 0 stands for. */
uint32_t instances_for_memory(void);

/* Creates the data directory if need be, checks its format, and locks it for this process's life.
 * Returns its descriptor. -EBUSY if another server has it. */
must_check int data_dir_claim(const char *path, struct error *err);

/* Starts the jail, gives up root for good, and opens the catalog. Changes
 * the working directory. Call it once, before any thread and after all else that needs privilege,
 * with SIGPIPE ignored and the signals that stop the server blocked. */
must_check int engine_open(int data_fd, const struct engine_config *config, struct engine **ret,
                           struct error *err);

/* Recovers the sandboxes, and begins to look after them. None may be used before. */
must_check int engine_start(struct engine *engine, struct error *err);

/* Fails, saying why, if no sandbox could be started any more. */
must_check int engine_health(struct engine *engine, struct error *err);

/* For the tables that are not the engine's own. */
struct db *engine_catalog(struct engine *engine);

/* Readable once the jail has died, after which the server should exit with a failure. */
int engine_failure_fd(const struct engine *engine);

/* Whether that has happened. It is true by the time that any call fails because of it. */
bool engine_has_failed(void);

/* Puts idle sandboxes to sleep and deletes ephemeral ones; those with processes keep running for
 * the next server. Threads still inside the engine get errors. Nothing is freed: exit next. */
void engine_stop(struct engine *engine);

/* Its entry in the settings, or else the defaults. */
const struct tenant_config *engine_tenant(const struct engine *engine, const char *name);
