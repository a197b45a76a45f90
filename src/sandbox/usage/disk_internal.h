/* What disk.c and warden.c keep, and offer to the rest of the engine. */
#pragma once
#include "catalog/usage.h"

#include <pthread.h>
#include <stdatomic.h>

struct engine;
struct sandbox;
struct tenant;

/* The least growth that is worth a look. */
#define DISK_STEP_BYTES ((int64_t)MIB)
#define DISK_STEP_FILES 100

enum scarcity {
    DISK_AMPLE,
    DISK_LOW,  /* under the reserve: those that grow most are barred */
    DISK_DIRE, /* under half of it: all are */
};

/* The engine's, under its lock. */
struct disk_watch {
    struct disk_use free;
    struct disk_use fallen; /* the sum of every fall in `free` */
    enum scarcity scarcity;
    unsigned writers; /* sandboxes that may be writing */
    unsigned others;  /* nodes, whose disks a tenant may be filling too */

    pthread_mutex_t sampling; /* taken before the engine's lock */
    atomic_uint looks;
};

enum bar {
    BAR_OFF,
    BAR_ON,
    BAR_UNKNOWN,
};

/* A sandbox's. */
struct disk_state {
    pthread_mutex_t lock; /* held to measure and to bar; after the sandbox's other locks */
    _Atomic enum bar bar;
    atomic_uint strikes;
    struct disk_use least; /* since it was barred */

    /* Under the engine's lock. */
    struct disk_use used, fallen; /* as at the last measurement */
    int64_t measured_ms, cost_ms;
    bool stale;      /* it has been used since; it stays in memory until it is measured */
    bool unrecorded; /* an outage has kept that from the catalog */
    bool busy;       /* it had processes then */
    bool hog;        /* it has grown much while the disk was low */
    bool spilt;      /* a volume that it mounts is past its allowance */
    bool watched;    /* one of its handles is the warden's */
    bool due;        /* who is to measure it, and not only to bar it */
};

/* disk.c */

struct disk_use disk_free(void);
enum scarcity disk_scarcity(const struct engine *engine, struct disk_use free);

/* Why it may not write, by the last figures. Needs the engine's lock. */
must_check int disk_verdict(const struct sandbox *sandbox, struct error *err);

/* Likewise, whether it is past its own allowance. */
must_check int disk_check_own(const struct sandbox *sandbox, struct error *err);

/* The same for what comes often: in a cluster, a figure that is half a second old will do. */
must_check int disk_recount_tenant(struct engine *engine, struct tenant *tenant, struct error *err);

/* Bars the sandbox or lets it write again, as the figures say: new ones, if `measuring`. */
must_check int disk_review(struct sandbox *sandbox, bool measuring, struct error *err);

enum disk_need {
    NEED_NOTHING,
    NEED_PROCESS, /* which may clean up as well as write */
    NEED_ROOM,
};

/* Before a request to its guest. -EDQUOT or -ENOSPC if that must be refused. */
must_check int disk_admit(struct sandbox *sandbox, enum disk_need need, struct error *err);

/* For one whose guest has been out of our sight. */
void disk_doubt(struct sandbox *sandbox);

/* warden.c */

/* Looks at the free space. Returns whether it has just fallen. */
bool disk_sample(struct engine *engine);

/* A thread, whose context is the engine. */
void *warden_loop(void *context);
