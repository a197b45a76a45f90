/* Volumes: a tenant's named directories, which outlive the sandboxes that mount them.
 *
 * Each is kept by an offline sandbox of its own, which runs no command. That gives it an id, a
 * name, an allowance and a way of being deleted, and a guest through which its files are reached:
 * no path in a volume is ever resolved on the host. Calls share the errors of sandbox.h. */
#pragma once
#include "sandbox/transfer.h"

#define VOLUME_KEEPER "volume"
#define VOLUMES_MAX 1000 /* for each tenant */
#define VOLUME_TOKEN_SIZE 49
#define VOLUME_LIST_MAX 100000

/* Start it zeroed. */
struct volume {
    struct sandbox *keeper;
    char token[VOLUME_TOKEN_SIZE];
};

/* -EEXIST if the name is taken. Synced on return. */
must_check int volume_create(struct engine *engine, const char *tenant, const char *name,
                             struct volume *ret, struct error *err);

/* With `tenant` NULL, by id among all. -ENOENT for none. */
must_check int volume_find(struct engine *engine, const char *tenant, const char *id_or_name,
                           struct volume *ret, struct error *err);

/* -EBUSY while a sandbox, even a sleeping one, mounts it. */
must_check int volume_delete(const struct volume *volume, struct error *err);
void volume_done(struct volume *volume);

/* {"id", "name", "created_at", "bytes", "files"}, as last measured; and an array, newest first. */
must_check int volume_describe(const struct volume *volume, json_t **ret, struct error *err);
must_check int volumes_describe(struct engine *engine, const char *tenant, json_t **ret,
                                struct error *err);

/* An array of {"id", "name", "path"}. */
must_check int volumes_mounted(struct engine *engine, const char *sandbox_id, json_t **ret,
                               struct error *err);

/* ---- Its files. Errors are the file system's. docs/volumes.md describes an entry. */

#define VOLUME_UNSET UINT64_MAX

struct volume_request {
    const char *path;        /* from the volume's root */
    uint64_t uid, gid, mode; /* each may be VOLUME_UNSET */
    bool force;              /* make missing parents, and accept or replace what is there */
    uint64_t depth;          /* of a list */
};

must_check int volume_stat(const struct volume *volume, const struct volume_request *request,
                           json_t **ret, struct error *err);
must_check int volume_list(const struct volume *volume, const struct volume_request *request,
                           json_t **ret, struct error *err);
must_check int volume_read(const struct volume *volume, const struct volume_request *request,
                           struct transfer **ret, struct error *err);

/* The file appears whole at transfer_finish(), or not at all. */
must_check int volume_write(const struct volume *volume, const struct volume_request *request,
                            struct transfer **ret, struct error *err);

typedef int volume_action(const struct volume *volume, const struct volume_request *request,
                          struct error *err);

/* The last removes a directory with all that it holds. */
volume_action volume_mkdir, volume_change, volume_remove;
