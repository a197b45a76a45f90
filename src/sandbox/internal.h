/* What the files of the engine share. The daemon's working directory is `daemon/` in the data
 * directory; it holds the catalog, and in `sockets/` a socket for each sandbox that is awake.
 *
 * Locks are taken in this order: `filling` or `upkeep_lock`; a sandbox's history lock or boot lock,
 * then its lock; a pooled sandbox's; the engine's or PINNING(); the catalog's. */
#pragma once
#include "archive/tar.h"
#include "base/lock.h"
#include "catalog/sandboxes.h"
#include "metrics/figures.h"
#include "sandbox/observer.h"
#include "sandbox/sandbox.h"
#include "sandbox/transfer.h"
#include "sandbox/usage/disk_internal.h"
#include "wire/channel.h"
#include "wire/jail.h"

#include <stdatomic.h>

#define REGISTRY_BUCKETS 4096
#define CATALOG_FILE "catalog.db"

/* Under the engine's lock, but for `config`. Never freed. */
struct tenant {
    struct tenant *next;
    struct tenant_config config;
    uint32_t awake;       /* its pool does not count */
    struct disk_use used; /* kept up only if it has an allowance */
    _Atomic int64_t counted_us;
    uint32_t credit;       /* sandboxes that it may make before they are counted again */
    int64_t full_until_us; /* it has its limit of them, and is not counted before this */
    uint32_t previews;
    int64_t uncollected[USE_FIGURES];

    struct sandbox *warm; /* its pool, oldest first, with a handle on each */
    uint32_t warm_count;
    bool pool_shut;
    int64_t taken_ms; /* when the pool last gave one out */
};

struct engine {
    struct engine_config config;
    struct db *db;
    int jail;
    bool single_id; /* the server was not started by root */
    atomic_bool stopping;
    atomic_bool slots_doubtful; /* the catalog may count a sandbox as awake that is not */
    struct sandbox_observer *observers;

    pthread_mutex_t lock;
    struct sandbox *registry[REGISTRY_BUCKETS]; /* those awake or in use; the rest are only rows */
    uint32_t departures[REGISTRY_BUCKETS];      /* how many have left each */
    uint32_t awake, pooled;                     /* the second are among the first */
    struct tenant *tenants;
    struct disk_watch disk;

    pthread_mutex_t filling; /* held while a sandbox is being made for a pool */

    int64_t last_checkpoint_ms; /* under `lock` */

    pthread_mutex_t upkeep_lock; /* held to forget checkpoints and layers, and to check them */
    int64_t collected_ms;
    atomic_bool has_garbage;
    atomic_bool backing_up; /* set under that lock; none is forgotten meanwhile */
};

#define NOTIFY(engine, event, ...)                                                                 \
    for (struct sandbox_observer *each_ = (engine)->observers; each_; each_ = each_->next)         \
        if (each_->event)                                                                          \
    each_->event(each_->context, __VA_ARGS__)

/* What the census last found. Under the sandbox's lock. */
struct reading {
    _Atomic int64_t at_ms; /* 0 if it is not known to have been awake since */
    uint64_t cpu_us;
    bool has_cpu;
    uint32_t previews;
};

struct sandbox {
    struct engine *engine;
    struct tenant *tenant;
    struct sandbox_row row;   /* but for `expires_ms`, `pause` and `used`, which grow stale */
    json_t *env;              /* an object of strings, or NULL */
    json_t *_Atomic config;   /* its image's, or NULL */
    bool base_in_doubt;       /* a restore may or may not have changed its row; under its lock */
    json_t *old_configs;      /* those that restores have replaced, or NULL */
    _Atomic enum pause pause; /* changed under its lock; a paused sandbox is not `awake` */
    struct disk_state disk;
    struct reading reading;
    struct meter *_Atomic meter;     /* set once, and freed with free(); or NULL */
    struct counter *_Atomic counter; /* likewise */
    atomic_bool deleted;
    atomic_bool doomed;     /* it could not be discarded, and still has that caller's handle */
    atomic_bool unwired;    /* its guest has yet to hand over its wires */
    atomic_bool foreign;    /* its guest speaks another version of the protocol */
    atomic_bool mounted;    /* it has had a FUSE mount */
    atomic_bool unready;    /* it has started, and its image's commands have yet to succeed */
    atomic_uint chores;     /* how many of its handles are batch_each()'s */
    _Atomic uint64_t calls; /* how many times it has been started or connected to */
    uint64_t
        saved_still_at; /* `calls` then, if it was idle for its last save. Under `history_lock` */
    pthread_mutex_t boot_lock;
    pthread_mutex_t history_lock; /* held for a checkpoint or a restore */

    pthread_mutex_t lock; /* held while it starts or stops, and to connect */

    /* Under the engine's lock. */
    struct sandbox *next, *next_warm;
    unsigned handles;
    int64_t active_ms; /* when the last handle was released */
    bool quiet;        /* no process was found in it, and it has not been used since */
    bool awake;        /* changed with both locks held, so either will do for reading */
    json_t *access;    /* likewise; replaced, and never altered */
};

/* access.c */

must_check int access_draw(const struct engine *engine, const struct sandbox_spec *spec,
                           json_t **ret, struct error *err);
bool access_is_offline(const json_t *access);

/* sockets.c: both need the sandbox's lock. The second may leave it `unwired`, for another try. */

void wires_announce(struct sandbox *sandbox, struct packet_fds *wires);
void wires_recover(struct sandbox *sandbox);

/* engine.c */

/* Once, when what other nodes have taken has been removed. Until then the sandboxes that the last
 * server left are frozen, and none can start. Does nothing unless the cluster is shared. */
must_check int engine_thaw(struct engine *engine, struct error *err);

/* data_dir.c */

/* Enters `daemon/`; if root, becomes an id that owns nothing else; and loads the seccomp filter. */
must_check int data_dir_enter(int data_fd, struct error *err);

/* owner.c */

/* Succeeds if the row's sandbox is this node's, or has just become so; `row` is then read anew. */
must_check int owner_check(struct engine *engine, struct sandbox_row *row, struct error *err);

/* Leaves `ret` empty if it needs none. */
must_check int owner_choose_tie(const struct sandbox_spec *spec, char ret[static TIE_SIZE],
                                struct error *err);

/* At start-up: ends and removes the sandboxes that were taken while this node was lost. */
must_check int owner_remove_leftovers(struct engine *engine, struct error *err);

/* Likewise, and returns 1, unless the sandbox is this node's. For a node that was away for so long
 * that the list of its leftovers has gone. */
must_check int owner_remove_stray(struct engine *engine, const char *id, struct error *err);

/* save.c */

void *save_loop(void *context); /* of the engine, in a shared cluster */

/* rest.c */

/* Whether it is awake with nothing running, and nobody but the caller has a handle. */
bool sandbox_is_idle(struct sandbox *sandbox);

enum rest {
    REST_IDLE, /* leaves one that is paused as it is */
    REST_NAP,  /* likewise, and spares dispensable processes */
    REST_ASKED,
    REST_FORCED,
};

/* One try of sandbox_sleep(). */
must_check int rest_sleep(struct sandbox *sandbox, enum rest why, struct error *err);

/* These need the sandbox's lock. The first returns 1 if its processes run again, and 0 if it has
 * none. The second is for one that is about to be halted, and takes a slot even past the limits. */
must_check int pause_end(struct sandbox *sandbox, struct error *err);
must_check int pause_break(struct sandbox *sandbox, struct error *err);

/* For one whose timeout has been seen to pass. Returns 1 if it is to be deleted. Else it has been
 * paused, or given more time meanwhile. */
must_check int pause_at_timeout(struct sandbox *sandbox, struct error *err);

/* At start-up, for one whose row says that it is frozen. */
must_check int pause_recover(struct sandbox *sandbox, struct error *err);

/* spec.c */

/* A spec, checked and in the form in which it is stored. The row has no id yet. */
struct blueprint {
    struct sandbox_row row;
    struct buf env, metadata, access_text;
    json_t *access;
    const json_t *volumes; /* the spec's */
};

must_check int blueprint_draw(const struct engine *engine, const struct sandbox_spec *spec,
                              struct blueprint *ret, struct error *err);
must_check int blueprint_store(const struct blueprint *blueprint, const struct sandbox *sandbox,
                               struct error *err);
void blueprint_done(struct blueprint *blueprint);

/* -E2BIG, with `name` in the message, if it does not fit. NULL is an empty object. */
must_check int spec_write_object(struct buf *out, const char *name, const json_t *object,
                                 struct error *err);

/* The default, if the row's type has left the settings. */
const struct instance_type *row_type(const struct engine *engine, const struct sandbox_row *row);
struct jail_limits row_limits(const struct engine *engine, const struct sandbox_row *row);
uint32_t row_idle_s(const struct engine *engine, const struct sandbox_row *row);

/* Adds a FIELD_ENV for each of the sandbox's variables. A call's own go after, and so win. */
void sandbox_add_env(struct sandbox *sandbox, struct buf *fields);

/* pool.c */

must_check int pool_start(struct engine *engine, struct error *err);
void pool_stop(struct engine *engine);

/* Returns 1 and a handle if the tenant's pool had a sandbox to fit, and otherwise 0. */
must_check int pool_take(struct engine *engine, const struct blueprint *blueprint,
                         struct sandbox **ret, struct error *err);

/* Deletes one pooled sandbox, of the fullest pool. One that is still being made leaves by itself.
 */
void pool_evict(struct engine *engine);

/* sandbox.c */

/* Makes a new sandbox and starts it. -EEXIST if its name is taken. */
must_check int sandbox_build(struct engine *engine, const struct blueprint *blueprint,
                             struct sandbox **ret, struct error *err);

/* These need the sandbox's lock. The first also wakes one that stays paused for the second. */
must_check int sandbox_rouse(struct sandbox *sandbox, struct error *err);
must_check int sandbox_wake(struct sandbox *sandbox, struct error *err);
must_check int sandbox_halt(struct sandbox *sandbox, struct error *err);

/* These need no lock. The second finishes deleting a sandbox whose row is marked. */
must_check int sandbox_remove_files(struct engine *engine, const char *id, struct error *err);
must_check int sandbox_remove(struct engine *engine, const char *id, struct error *err);

/* transfer.c */

must_check int transfer_begin(struct sandbox *sandbox, uint32_t type, const struct buf *fields,
                              struct transfer **ret, struct error *err);

/* image.c */

/* Sets the row's layer from its image's name. */
must_check int image_resolve(struct engine *engine, struct sandbox_row *row, struct error *err);

/* Leaves `ret` alone if the image has no config. */
must_check int image_load_config(struct engine *engine, const char *image, const char *layer,
                                 json_t **ret, struct error *err);

/* Names the image in a request. In a cluster, fetches its layers first: see cache_fill(). */
must_check int image_add_layers(struct engine *engine, const char *image, const char *layer,
                                struct jail_request *request, struct error *err);

/* The user that a call acts as, and the directory that a command starts in, if they name none. */
const char *sandbox_user(const struct sandbox *sandbox);
const char *sandbox_workdir(const struct sandbox *sandbox);

/* layer.c */

/* Sends all of `source` to a worker. One that has given up is no failure here: its reply says why.
 */
must_check int jail_pump(int stream, tar_source *source, void *context, struct error *err);

must_check int layers_collect(struct engine *engine, struct error *err);

/* checkpoint/ */

/* Builds the layers that a start on that checkpoint needs. */
must_check int checkpoint_prepare(struct engine *engine, const char *id, struct error *err);

/* Removes the files that a restore has left behind, if it has. Needs the sandbox's lock. */
must_check int restore_finish(struct sandbox *sandbox, struct error *err);

/* Gives up the checkpoints and layers that nothing needs, and now and then frees their space. */
must_check int store_tidy(struct engine *engine, struct error *err);

/* backup/backup.c */

/* Before a sandbox's files are removed, and after its row says so: a backup that is being taken,
 * and still needs them, stores them now. */
void backup_rescue(const char *id);

/* boot.c */

/* Before each start. */
must_check int boot_expect(struct sandbox *sandbox, struct error *err);
bool boot_is_due(const struct sandbox *sandbox);

/* Without the sandbox's lock. After a failure the sandbox is asleep. */
must_check int boot_run(struct sandbox *sandbox, struct error *err);

/* Returns whether a boot was unfinished. */
bool boot_forget(const char *id);

/* volume.c */

/* blueprint_store() with its mounts, in one transaction: whoever finds the row may wake it. */
must_check int volumes_store(const struct blueprint *blueprint, const struct sandbox *sandbox,
                             struct error *err);
must_check int volumes_add_to_start(struct sandbox *sandbox, struct jail_request *request,
                                    struct error *err);

/* Measures those that the sandbox mounts. Returns 1 if one is past its own allowance, or 0. */
must_check int volumes_review(struct sandbox *sandbox, struct error *err);

/* volume_save.c */

/* Needs the keeper's `history_lock`. `ret` is to be released whatever the result. */
must_check int volume_store(struct sandbox *keeper, struct checkpoint **ret, struct error *err);

/* For a sandbox that has just lost its files: if it keeps a volume, puts that back as it was saved.
 * Needs its lock. */
must_check int volume_place(struct sandbox *keeper, struct error *err);

/* Sees that a volume has arrived on this node. After the lock of a sandbox that mounts it. */
must_check int volume_await(struct engine *engine, const char *id, struct error *err);

/* memento.c: what a guest knows besides its files (see guest/record.h), kept while it sleeps. The
 * first three need the sandbox's lock and its guest running. A failure is logged, and loses only
 * that. */

void memento_save(struct sandbox *sandbox);
void memento_restore(struct sandbox *sandbox);
void memento_recover(struct sandbox *sandbox); /* from a server that died while waking it */
void memento_forget(const char *id);

/* usage/metrics.c */

void *metrics_loop(void *context); /* of the engine */

/* -ESRCH if it has no processes; -ENOSYS without cgroups. */
must_check int gauges_read(struct sandbox *sandbox, struct jail_gauges *ret, struct error *err);

/* usage/census.c: as it wakes or leaves a pool; once it has started afresh; before it stops or
 * pauses. The last two need the sandbox's lock. */

void census_wake(struct sandbox *sandbox);
void census_start(struct sandbox *sandbox);
void census_rest(struct sandbox *sandbox);

/* usage/tally.c */

void *tally_loop(void *context); /* of the engine */

/* Both need the sandbox's lock: as it wakes, and before its processes are ended. */
void tally_wake(struct sandbox *sandbox);
void tally_halt(struct sandbox *sandbox);

/* reconcile.c */

/* Matches the sockets to the rows, once, before any call. */
must_check int reconcile_recover(struct engine *engine, struct error *err);
must_check int reconcile_start(struct engine *engine, struct error *err);

/* The last turn, for a server that is stopping. */
void reconcile_finish(struct engine *engine);
