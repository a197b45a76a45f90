/* A sandbox is a directory and a row. Calls that need it running wake it.
 *
 * Errors that every call on a sandbox shares:
 *   -ECOMM, -EREMOTE  see cluster/cluster.h
 *   -EAGAIN      no capacity now; worth retrying
 *   -EIDRM       it was deleted
 *   -ECONNRESET  it died, or stopped making sense, under the call
 *   -ENOTCONN    it is paused, and was made to stay so until it is asked to resume
 *   -EHOSTDOWN   it could not be started; the message says what to change */
#pragma once
#include "sandbox/engine.h"

#define DEFAULT_TENANT "default"
#define SANDBOX_NAME_MAX 128
#define SANDBOX_ENV_MAX (256 * KIB) /* as JSON */
#define SANDBOX_METADATA_MAX (16 * KIB)
#define SANDBOX_METADATA_KEYS_MAX 64
#define SANDBOX_WORKSPACE "/workspace"

struct sandbox;
struct layer;
struct checkpoint;

struct sandbox_spec {
    const char *tenant;
    /* Optional: the part of the server that keeps it for the tenant. It counts against the tenant's
     * limits, but only that keeper finds or lists it, and each keeper has its own names. */
    const char *keeper;
    const char *tie;   /* optional; see owner.h. -EREMOTE if another node has it */
    const char *name;  /* optional; if the tenant has a sandbox of this name, that is returned */
    bool ephemeral;    /* fsync does nothing; deleted when idle for 30 s or the server restarts */
    bool unprivileged; /* no process can become root: no sudo, no `user: root` */
    bool offline;      /* it reaches nothing, whatever its access is or would be changed to */
    json_t *access;    /* optional; see access.h */
    const char *image; /* NULL for the host's */
    const struct layer *layer;     /* instead of an image: its files, and none of its config */
    const struct checkpoint *from; /* instead of either. It has the defaults of the next two */
    const char *instance_type;     /* NULL for the default */
    const json_t *env, *metadata;  /* optional objects of strings */
    const json_t *volumes;         /* optional: a volume's name or id for each path; see volume.h */
    uint32_t timeout_s;            /* until it is deleted; 0 for never */
    struct lifetime lifetime;      /* or paused instead */
    const uint32_t *idle_s;        /* until it sleeps: 0 for never, NULL for the server's */
};

/* 1 to SANDBOX_NAME_MAX letters, digits, '-', '_' and '.', and fit to be a segment of a URL. */
bool sandbox_name_valid(const char *name);

/* Both return a handle, to be released with sandbox_done(). A held handle counts as activity. */
must_check int sandbox_create(struct engine *engine, const struct sandbox_spec *spec,
                              struct sandbox **ret, struct error *err);
/* By id or name. -ENOENT if the tenant has none such. Does not wake it. */
must_check int sandbox_find(struct engine *engine, const char *tenant, const char *id_or_name,
                            struct sandbox **ret, struct error *err);
/* The same among those that `keeper` keeps. */
must_check int sandbox_find_kept(struct engine *engine, const char *tenant, const char *keeper,
                                 const char *id_or_name, struct sandbox **ret, struct error *err);
/* By id, whoever has or keeps it. */
must_check int sandbox_find_any(struct engine *engine, const char *id, struct sandbox **ret,
                                struct error *err);

const char *sandbox_id(const struct sandbox *sandbox);
const char *sandbox_tenant(const struct sandbox *sandbox);

/* Wakes the sandbox if need be, and checks that it answers. */
must_check int sandbox_ping(struct sandbox *sandbox, struct error *err);

/* Sets its lifetime to `timeout_s` from now; 0 takes the limit away. */
must_check int sandbox_extend(struct sandbox *sandbox, uint32_t timeout_s, struct error *err);

/* Ends all work in it at once. On return no process, cgroup or file of it is left. */
must_check int sandbox_delete(struct sandbox *sandbox, struct error *err);

void sandbox_done(struct sandbox **sandbox);

/* Releases a handle without that counting as activity. */
void sandbox_leave(struct sandbox **sandbox);

/* For cleanup(): deletes, logging a failure, and releases. */
void sandbox_discard(struct sandbox **sandbox);
