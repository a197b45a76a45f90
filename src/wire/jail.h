/* What the daemon may ask of the jail. Both come from one build, so this is not versioned.
 *
 * The jail sends one reply on its control socket when it is ready; a node's carries the file of
 * curfew.h, during which starts and resumptions are -ECOMM. After that each request is one
 * packet, whose first descriptor is a socket for the one reply. Requests name sandboxes by id and
 * never by a host's path, and say nothing of how isolation is done. Sockets for replies and
 * streams come from socketpair(). */
#pragma once
#include "base/random.h"

/* The jail's descriptors at start. */
enum {
    JAIL_FD_CONTROL = 3,
    JAIL_FD_DATA,    /* the data directory */
    JAIL_FD_PRIVATE, /* with --private: held until everything has been removed */
};

/* Host ids that neither distributions nor subordinate ranges hand out. */
#define ID_RANGE_SIZE 65536U
#define ID_LEASED_FIRST 0x50000000U /* a range for each awake sandbox */
#define ID_LEASED_RANGES 12000U
#define ID_DAEMON 0x7ffc0000U
#define ID_DISK_FIRST 0x7ffd0000U /* the range in which every layer is stored */

enum jail_op {
    JAIL_START,  /* second descriptor: the guest's listening socket. -EEXIST until it is stopped.
                  * The reply carries its wires (wires.h) */
    JAIL_STOP,   /* ends every process; replies once the files are unmounted */
    JAIL_REMOVE, /* ends every process and removes the files */
    /* A layer is a draft until it is committed, and never changes after. `id` is the layer's. */
    JAIL_UNPACK, /* second descriptor: a tar stream, applied to the draft, which is made if new */
    JAIL_SEAL,   /* `id` is a sandbox: it is stopped, and its changes become the draft layers[0] */
    JAIL_COMMIT, /* syncs the draft and makes it a layer */
    JAIL_DROP,   /* removes the layer or the draft, if there is one */
    /* Checkpoints. One is a tree of changes to its image, whole in itself, and kept until it is
     * forgotten. Those marked * need the image: `layers` and JAIL_NO_HOST. Those marked ~ take a
     * stream socket as their second descriptor (see checkpoint.h), close it, and then reply.
     * -EUCLEAN names what is damaged; -ENOENT is a checkpoint that the store lacks. */
    JAIL_CHECKPOINT, /* * stores the files of sandbox `id`, awake or not, which lies on `base`, as
                      * `target`. `parent` is the last checkpoint that those files were, if any.
                      * Synced on reply, unless JAIL_VOLATILE */
    JAIL_PREPARE,    /* builds the layers that a start on checkpoint `id` needs, verifying them */
    JAIL_EXTRACT,    /* writes checkpoint `id` out as the draft `target`, a layer for its image */
    JAIL_FLATTEN,    /* * stores `id` together with its image's layers as `target`, whose image is
                      * then only the host's, or nothing */
    JAIL_CHANGES,    /* *~ what differs from `base` to `id`; an empty `base` is the bare image */
    JAIL_READ,       /* *~ a file as of `id` */
    JAIL_EXPORT,     /* ~ checkpoint `id` as bytes */
    JAIL_IMPORT,     /* ~ such bytes, untrusted, as `id`, within `allowed`. Synced on reply */
    JAIL_FORGET,     /* gives up checkpoint `id`, if there is one. Running sandboxes are unharmed */
    JAIL_COLLECT, /* frees what no checkpoint needs, and layers unused for an hour. Ignores `id` */
    JAIL_VERIFY,  /* ~ checks every object. Ignores `id` */
    JAIL_SURVEY,  /* ~ lists the checkpoints, layers and drafts that there are. Ignores `id` */
    JAIL_PAUSE,   /* freezes it until JAIL_RESUME. Both are -ESRCH if it has no processes */
    JAIL_RESUME,
    JAIL_THAW,    /* thaws what a worker that died has left frozen. Ignores `id` */
    JAIL_MEASURE, /* -ETIMEDOUT or -EFBIG if it has too much to measure */
    /* These three need `limits`, and do nothing to a sandbox that has no processes. */
    JAIL_BAR,  /* no process can put a byte in a file, until JAIL_UNBAR or the next start */
    JAIL_CULL, /* the same, and every process but the guest is killed */
    JAIL_UNBAR,
    /* Mounts FUSE at `path` in sandbox `id`, by the name `target`. The reply carries the device */
    JAIL_MOUNT,
    JAIL_UNMOUNT, /* the mount `target`, if it is there */
    /* Starts a driver called `id` on the device that is the second descriptor, with `path` and
     * `options` as its arguments. The reply carries its WIRE_LOCAL and its output. JAIL_STOP ends
     * it, and so does the jail's end */
    JAIL_DRIVE,
    JAIL_GAUGE, /* -ESRCH if it has no processes; -ENOSYS without cgroups */
    /* Backups. A list of ids comes first on its stream, ID_SIZE bytes each, up to a shutdown. */
    JAIL_STORE_LAYER,   /* * stores the layer `id`, which lies on that image, as `target` */
    JAIL_STORE_VOLUME,  /* ~ the same for the volume of sandbox `id`. The sandboxes in the list,
                         * which is in order, are kept still meanwhile */
    JAIL_DUMP,          /* ~ the checkpoints in the list, as bytes. Ignores `id` */
    JAIL_LOAD,          /* ~ such bytes, untrusted, under their own ids. Not synced. Ignores `id` */
    JAIL_PLACE_SANDBOX, /* checkpoint `id` becomes the files of sandbox `target`, which lies on
                         * `base` and has none yet. Needs JAIL_NO_HOST. Not synced */
    JAIL_PLACE_VOLUME,  /* likewise its volume, after that. Synced if JAIL_THOROUGH */
    /* To and from a cluster's bucket; see ferry.h. */
    JAIL_OFFER,  /* ~ the objects of checkpoint `id` that are asked for */
    JAIL_ACCEPT, /* ~ adds checkpoint `id`, untrusted, unless it is there. Synced on reply */
    JAIL_OPS,
};

enum {
    JAIL_VOLATILE = 1 << 0,     /* fsync does nothing, and it cannot be started a second time */
    JAIL_UNPRIVILEGED = 1 << 1, /* nothing inside is root, or can become it */
    JAIL_NO_HOST = 1 << 2,      /* nothing lies under the layers; otherwise the host image does */
    JAIL_WHITEOUTS = 1 << 3,    /* the stream is a layer of an OCI image */
    JAIL_THOROUGH = 1 << 4,     /* JAIL_COLLECT frees every layer that is not in use */
    JAIL_OFFLINE = 1 << 5,      /* it gets no wires */
    JAIL_READ_ONLY = 1 << 6,
    JAIL_FORCE = 1 << 7, /* unmounts what is in use */
    JAIL_FLAGS_ALL = (1 << 8) - 1,
};

/* What the jail can have under one id. */
enum jail_holding {
    HOLDING_ROOT = 1 << 0, /* in the store */
    HOLDING_LAYER = 1 << 1,
    HOLDING_SCRAPS = 1 << 2, /* a draft, or whatever a failure may have left */
};

#define JAIL_GROUP_SIZE 64
#define JAIL_LAYERS_MAX 100
#define JAIL_PATH_SIZE 1024
#define JAIL_VOLUMES_MAX 16
#define JAIL_IDS_MAX 10000000

/* A directory among the files of the sandbox `id`, and where a start mounts it. */
struct jail_volume {
    char id[ID_SIZE];
    char path[256];
};

struct jail_limits {
    uint32_t memory_mb, cpu_millis, processes, disk_mb, files;
};

struct jail_amount {
    uint64_t bytes, entries;
};

struct jail_gauges {
    uint64_t cpu_us;                    /* since it started */
    uint64_t memory_bytes, cache_bytes; /* the second is not part of the first */
};

struct jail_request {
    uint32_t op, flags;
    struct jail_limits limits;
    char id[ID_SIZE];
    char group[JAIL_GROUP_SIZE]; /* groups share the CPU equally; of a-z, 0-9, '-' and '_' */
    struct jail_amount allowed;  /* for JAIL_UNPACK and JAIL_IMPORT */
    /* Checkpoints' ids, or empty. A start on a `base` that is not prepared is -ENODATA, and has
     * done nothing. */
    char base[ID_SIZE], parent[ID_SIZE], target[ID_SIZE];
    uint32_t layer_count;
    char layers[JAIL_LAYERS_MAX][ID_SIZE]; /* the topmost first */
    char path[JAIL_PATH_SIZE], options[JAIL_PATH_SIZE];
    uint32_t volume_count;
    struct jail_volume volumes[JAIL_VOLUMES_MAX];
};

/* Whether its counts are in range, its paths end, and its ids are ids. The jail asks this first. */
bool jail_request_is_sound(const struct jail_request *request);

struct jail_reply {
    struct error error; /* code 0 for success */
    /* JAIL_UNPACK: what is still allowed. JAIL_COMMIT: the size. A new checkpoint: the size of its
     * changes to the image. JAIL_COLLECT: the objects freed. JAIL_VERIFY: those checked. */
    struct jail_amount amount;
    struct jail_gauges gauges;
    uint32_t owner;  /* JAIL_MOUNT: the id of the sandbox's user, for the driver */
    uint64_t stored; /* the bytes that a new checkpoint added to the store */
    bool busy; /* JAIL_MEASURE, whose `amount` is what it takes: it has processes besides the guest
                */
};
