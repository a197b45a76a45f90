/* The row of each sandbox. Whether one is awake is not stored: that is found out from its socket.
 */
#pragma once
#include "base/json.h"
#include "base/random.h"
#include "catalog/usage.h"

#define TENANT_SIZE 49
#define SANDBOX_NAME_SIZE 129
#define INSTANCE_TYPE_NAME_SIZE 64
#define IMAGE_NAME_SIZE 201
#define KEEPER_SIZE 16
#define TIE_SIZE 64
#define IDLE_OF_SERVER (-1)

/* Stored: never renumber. */
enum pause {
    PAUSE_NONE = 0,
    PAUSE_FROZEN = 1,
    PAUSE_ASLEEP = 2, /* it has no processes to freeze */
};

/* Stored: never renumber. */
enum on_timeout {
    ON_TIMEOUT_DELETE = 0,
    ON_TIMEOUT_PAUSE = 1,
    ON_TIMEOUT_PAUSE_FILES = 2, /* its processes are ended first */
};

/* How timeouts and pauses bear on each other. Zeroed, a timeout runs on through a pause and
 * deletes, and any call resumes. */
struct lifetime {
    enum on_timeout on_timeout;
    bool stays_paused; /* until it is asked to resume */
    /* A pause replaces the timeout with `retention_s`, which deletes, and a resume with `renew_s`.
     * Either is 0 for none. A timeout that pauses implies this. */
    bool renews;
    uint32_t renew_s, retention_s;
};

struct recovery {
    int64_t at_ms, from_ms;
};

struct sandbox_row {
    char id[ID_SIZE];
    char tenant[TENANT_SIZE];
    char keeper[KEEPER_SIZE];     /* empty unless the server keeps it for the tenant */
    char name[SANDBOX_NAME_SIZE]; /* empty for none */
    char instance_type[INSTANCE_TYPE_NAME_SIZE];
    char image[IMAGE_NAME_SIZE]; /* as it was named then */
    char layer[ID_SIZE];         /* what lies under its own files; empty for only the base */
    char base[ID_SIZE];          /* the checkpoint between the two, or empty */
    bool resetting;              /* it was restored, and its own files have yet to go */
    bool ephemeral, unprivileged;
    bool pooled;    /* it waits in the warm pool, where no tenant can see it */
    int64_t idle_s; /* 0 for never, or IDLE_OF_SERVER */
    int64_t created_ms;
    int64_t expires_ms; /* 0 for never */
    struct lifetime lifetime;
    enum pause pause;
    int64_t paused_ms;   /* when its latest pause began */
    bool processes_lost; /* during its latest pause */
    struct disk_use used;

    /* In a cluster; see sandbox/owner.h. */
    char node[ID_SIZE], tie[TIE_SIZE];
    bool awake_there; /* on its node */
    bool unsaved;     /* it has been awake since its last save began */
    struct recovery recovery;
};

/* JSON objects. The first two hold only strings. */
struct sandbox_texts {
    const char *env, *metadata, *access;
};

/* Adds the row, or gives a pooled one to its owner. -EEXIST if the tenant has a sandbox of that
 * name. */
must_check int sandboxes_put(struct db *db, const struct sandbox_row *row,
                             struct sandbox_texts texts, struct error *err);

/* An id comes before a name. With `tenant` and `keeper` NULL, by id among all. -ENOENT for none. */
must_check int sandboxes_get(struct db *db, const char *tenant, const char *keeper,
                             const char *id_or_name, struct sandbox_row *ret, struct error *err);

must_check int sandboxes_get_env(struct db *db, const char *id, json_t **ret, struct error *err);
must_check int sandboxes_get_access(struct db *db, const char *id, json_t **ret, struct error *err);
must_check int sandboxes_set_access(struct db *db, const char *id, const char *access,
                                    struct error *err);

/* Which of a tenant's sandboxes to list. Every member but the first two may be left zero. */
struct sandbox_selection {
    const char *tenant;
    uint32_t limit;
    const char *name;
    const json_t *metadata;       /* has all of these */
    const json_t *among, *except; /* arrays of ids */
    int64_t before_ms;            /* with `before_id`, the last row of the previous page */
    const char *before_id;
    bool paused, unpaused; /* only those */
    const char *keeper;    /* those that it keeps, instead of the tenant's own */
};

/* Called with the database locked. `metadata` is JSON. */
typedef int sandbox_visitor(const struct sandbox_row *row, const char *metadata, void *context,
                            struct error *err);

/* Newest first. Returns how many it visited. */
must_check int sandboxes_list(struct db *db, const struct sandbox_selection *selection,
                              sandbox_visitor *visit, void *context, struct error *err);

/* -ENOENT if its time was up at `now_ms`: an extension never races with the deletion. For one
 * that is paused and renews, this sets `renew_s`. */
must_check int sandboxes_set_expiry(struct db *db, const char *id, int64_t expires_ms,
                                    int64_t now_ms, struct error *err);

must_check int sandboxes_set_retention(struct db *db, const char *id, uint32_t retention_s,
                                       struct error *err);

must_check int sandboxes_set_pause(struct db *db, const char *id, enum pause pause,
                                   bool processes_lost, struct error *err);

/* Those that the tenant can list. */
must_check int sandboxes_count(struct db *db, const char *tenant, struct error *err);

/* With `tenant` NULL, of all tenants on this node. */
must_check int sandboxes_count_frozen(struct db *db, const char *tenant, struct error *err);

must_check int sandboxes_count_kept(struct db *db, const char *tenant, const char *keeper,
                                    struct error *err);

/* Deleting takes two steps, so that files are never left without a row. A marked sandbox cannot be
 * found, and its name is free. The transient ones are this node's ephemeral and pooled. */
must_check int sandboxes_mark_deleted(struct db *db, const char *id, struct error *err);
must_check int sandboxes_mark_transient_deleted(struct db *db, struct error *err);
must_check int sandboxes_forget(struct db *db, const char *id, struct error *err);

/* Both append ids, ID_SIZE bytes each, for as many as `ids` has room: of this node's sandboxes, and
 * those adrift. */
must_check int sandboxes_deleted(struct db *db, struct buf *ids, struct error *err);
must_check int sandboxes_expired(struct db *db, int64_t now_ms, struct buf *ids, struct error *err);
