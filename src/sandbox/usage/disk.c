/* Measures one sandbox, judges it, and bars it or lets it write again. */
#include "sandbox/usage/disk.h"

#include "base/log.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "sandbox/internal.h"
#include "sandbox/jail_link_internal.h"
#include "sandbox/tenant_internal.h"
#include "sandbox/volume.h"

#include <sys/statvfs.h>

#define RESERVE_FILES 1024
#define QUICK_MS 50
#define SHARED_COUNT_US 500000
#define UNMEASURABLE_FILES INT32_MAX /* past any allowance */

/* A bar does not stop the making of empty files, nor writes through a mapping. A barred sandbox
 * that grows by this much loses its processes, and after so many times may start no more. */
#define SLACK_BYTES (4 * (int64_t)MIB)
#define SLACK_FILES 100
#define STRIKES_MAX 8

struct disk_use disk_free(void)
{
    struct statvfs fs;
    if (statvfs(".", &fs) < 0)
        return (struct disk_use){ 0 };
    /* Btrfs does not count inodes. */
    return (struct disk_use){ (int64_t)(fs.f_bavail * fs.f_frsize),
                              fs.f_files ? (int64_t)fs.f_favail : INT32_MAX };
}

enum scarcity disk_scarcity(const struct engine *engine, struct disk_use free)
{
    int64_t bytes = engine->config.disk_reserve_mb * (int64_t)MIB;
    int64_t files = bytes ? RESERVE_FILES : 0;
    if (free.bytes < bytes / 2 || free.files < files / 2)
        return DISK_DIRE;
    return free.bytes < bytes || free.files < files ? DISK_LOW : DISK_AMPLE;
}

static int refuse_for_reserve(const struct engine *engine, struct error *err)
{
    return error_set(err, ENOSPC, "the server's disk is down to its reserve of %u MB and %d files",
                     engine->config.disk_reserve_mb, RESERVE_FILES);
}

int disk_check_reserve(struct engine *engine, struct error *err)
{
    return disk_scarcity(engine, disk_free()) ? refuse_for_reserve(engine, err) : 0;
}

/* A limit of 0 is none. */
static int check_use(const char *who, struct disk_use used, uint32_t disk_mb, uint32_t files,
                     struct error *err)
{
    if (disk_mb && used.bytes > disk_mb * (int64_t)MIB)
        return error_set(err, EDQUOT, "the %s is past its allowance of %u MB: delete something",
                         who, disk_mb);
    if (files && used.files > files)
        return error_set(err, EDQUOT, "the %s is past its allowance of %u files: delete some", who,
                         files);
    return 0;
}

static int check_tenant(const struct tenant *tenant, struct error *err)
{
    return check_use("tenant", tenant->used, tenant->config.disk_mb, tenant->config.files, err);
}

int disk_check_own(const struct sandbox *sandbox, struct error *err)
{
    const struct sandbox_limits *limits = &row_type(sandbox->engine, &sandbox->row)->limits;
    if (sandbox->disk.spilt)
        return error_set(err, EDQUOT, "a mounted volume is past its allowance: delete something");
    return check_use(streq(sandbox->row.keeper, VOLUME_KEEPER) ? "volume" : "sandbox",
                     sandbox->disk.used, limits->disk_mb, limits->files, err);
}

int disk_verdict(const struct sandbox *sandbox, struct error *err)
{
    const struct engine *engine = sandbox->engine;
    if (disk_check_own(sandbox, err) < 0 || check_tenant(sandbox->tenant, err) < 0)
        return error_code(err);
    enum scarcity scarcity = engine->disk.scarcity;
    if (scarcity == DISK_DIRE || (scarcity == DISK_LOW && sandbox->disk.hog))
        return refuse_for_reserve(engine, err);
    return 0;
}

static int count_tenant(struct engine *engine, struct tenant *tenant, struct error *err)
{
    if (!tenant->config.disk_mb && !tenant->config.files)
        return 0;
    /* Without the lock, since the catalog may be far away. Of two readings the one begun later
     * counts: it has every change that the other was made for. */
    struct disk_use used;
    int64_t began_us = clock_us();
    if (usage_of_tenant(engine->db, tenant->config.name, &used, err) < 0)
        return error_code(err);
    HOLD(&engine->lock);
    if (began_us >= tenant->counted_us) {
        tenant->used = used;
        tenant->counted_us = began_us;
    }
    return 0;
}

int disk_recount_tenant(struct engine *engine, struct tenant *tenant, struct error *err)
{
    if (cluster_is_shared() && clock_us() - tenant->counted_us < SHARED_COUNT_US)
        return 0;
    return count_tenant(engine, tenant, err);
}

int disk_check_room(struct engine *engine, const char *name, struct error *err)
{
    pthread_mutex_lock(&engine->lock);
    struct tenant *tenant = tenant_get(engine, name);
    pthread_mutex_unlock(&engine->lock);
    if (!tenant)
        return error_memory(err);
    if (disk_check_reserve(engine, err) < 0 || count_tenant(engine, tenant, err) < 0)
        return error_code(err);
    HOLD(&engine->lock);
    return check_tenant(tenant, err);
}

static int judge(struct sandbox *sandbox, struct error *err)
{
    HOLD(&sandbox->engine->lock);
    return disk_verdict(sandbox, err);
}

static int call_jail(struct sandbox *sandbox, enum jail_op op, struct jail_reply *ret,
                     struct error *err)
{
    struct jail_request request = jail_request_for(op, sandbox->row.id);
    request.limits = row_limits(sandbox->engine, &sandbox->row);
    cleanup(fd_done) int socket = jail_send(sandbox->engine, &request, -1, err);
    return socket < 0 ? socket : jail_await_reply(socket, ret, err);
}

/* It took at least half of an even share of what the disk lost meanwhile. */
static bool is_hog(int64_t grown, int64_t fallen, int64_t least, unsigned writers)
{
    return grown >= least && grown >= fallen / 2 / MAX(writers, 1);
}

static void note(struct sandbox *sandbox, struct disk_use used, bool busy, struct disk_use since,
                 int64_t began_ms)
{
    struct disk_state *disk = &sandbox->disk;
    const struct disk_watch *watch = &sandbox->engine->disk;
    HOLD(&sandbox->engine->lock);
    disk->hog =
        watch->scarcity && (disk->hog ||
                            is_hog(used.bytes - disk->used.bytes, watch->fallen.bytes - since.bytes,
                                   DISK_STEP_BYTES, watch->writers) ||
                            is_hog(used.files - disk->used.files, watch->fallen.files - since.files,
                                   DISK_STEP_FILES, watch->writers));
    disk->used = used;
    disk->busy = busy;
    disk->measured_ms = clock_ms();
    disk->cost_ms = disk->measured_ms - began_ms;
}

/* This and the next two need the sandbox's disk lock. A catalog that has no room, or is out of
 * reach, must not keep a writer from being barred. */
static void record(struct sandbox *sandbox, struct disk_use used)
{
    struct error err;
    int r = usage_set(sandbox->engine->db, sandbox->row.id, used, &err);
    if (r < 0 && r != -ECOMM)
        log_warn("sandbox %s: %s", sandbox->row.id, err.message);
    HOLD(&sandbox->engine->lock);
    sandbox->disk.unrecorded = r == -ECOMM;
    sandbox->disk.stale |= r == -ECOMM;
}

static int measure(struct sandbox *sandbox, struct error *err)
{
    struct engine *engine = sandbox->engine;
    struct disk_state *disk = &sandbox->disk;
    pthread_mutex_lock(&engine->lock);
    struct disk_use since = disk->fallen, before = disk->used;
    disk->fallen = engine->disk.fallen;
    disk->stale = false;
    pthread_mutex_unlock(&engine->lock);

    int64_t began_ms = clock_ms();
    struct jail_reply reply = { 0 };
    int r = call_jail(sandbox, JAIL_MEASURE, &reply, err);
    struct disk_use used = { (int64_t)reply.amount.bytes, (int64_t)reply.amount.entries };
    if (r < 0)
        used = before;
    if (r == -ETIMEDOUT || r == -EFBIG)
        used.files = UNMEASURABLE_FILES;
    note(sandbox, used, r < 0 || reply.busy, since, began_ms);
    if (r < 0 && used.files != UNMEASURABLE_FILES)
        return error_wrap(err, "measure the sandbox's files");
    if (disk->unrecorded || used.bytes != before.bytes || used.files != before.files)
        record(sandbox, used);
    if (!disk->unrecorded && (r = volumes_review(sandbox, err)) >= 0) {
        pthread_mutex_lock(&engine->lock);
        disk->spilt = r;
        pthread_mutex_unlock(&engine->lock);
        r = count_tenant(engine, sandbox->tenant, err);
    }
    return r == -ECOMM || disk->unrecorded ? 0 : r; /* the last figures for those stand */
}

static int enforce(struct sandbox *sandbox, struct error *err)
{
    struct disk_state *disk = &sandbox->disk;
    struct error why;
    bool guilty = judge(sandbox, &why) < 0;
    if ((!guilty && disk->bar == BAR_OFF) || sandbox->unready) /* or it could never start */
        return 0;
    bool fresh = disk->bar != BAR_ON;
    bool defiant = !fresh && (disk->used.bytes > disk->least.bytes + SLACK_BYTES ||
                              disk->used.files > disk->least.files + SLACK_FILES);
    struct jail_reply reply;
    if (call_jail(sandbox, !guilty ? JAIL_UNBAR : defiant ? JAIL_CULL : JAIL_BAR, &reply, err) < 0)
        return error_set(err, EIO, "apply the disk allowance: %s", err->message);
    disk->bar = guilty ? BAR_ON : BAR_OFF;
    disk->strikes = guilty ? disk->strikes + defiant : 0;
    if (guilty && (fresh || defiant)) { /* what it wrote until now is not held against it */
        disk->least = (struct disk_use){ INT64_MAX / 2, INT64_MAX / 2 };
        if (measure(sandbox, err) < 0)
            return error_code(err);
    }
    disk->least = (struct disk_use){ MIN(disk->least.bytes, disk->used.bytes),
                                     MIN(disk->least.files, disk->used.files) };
    return 0;
}

int disk_review(struct sandbox *sandbox, bool measuring, struct error *err)
{
    HOLD(&sandbox->disk.lock);
    return measuring && measure(sandbox, err) < 0 ? error_code(err) : enforce(sandbox, err);
}

int disk_admit(struct sandbox *sandbox, enum disk_need need, struct error *err)
{
    struct engine *engine = sandbox->engine;
    if (need == NEED_NOTHING || sandbox->unready)
        return 0;
    if (need == NEED_ROOM && disk_check_reserve(engine, err) < 0)
        return error_code(err);
    if (cluster_is_shared() && disk_recount_tenant(engine, sandbox->tenant, err) < 0)
        return error_code(err);
    if (judge(sandbox, err) == 0 && sandbox->disk.bar == BAR_OFF)
        return 0;
    /* The last call may have been the one that cleaned up. */
    disk_sample(engine);
    if (disk_review(sandbox, judge(sandbox, err) < 0, err) < 0)
        return error_code(err);
    int r = judge(sandbox, err);
    if (r < 0 && need == NEED_PROCESS && sandbox->disk.strikes >= STRIKES_MAX)
        return error_set(err, -r, "%s. Its commands kept writing, so use the delete tool",
                         err->message);
    return need == NEED_ROOM ? r : 0;
}

void disk_doubt(struct sandbox *sandbox)
{
    HOLD(&sandbox->engine->lock);
    sandbox->disk.bar = BAR_UNKNOWN;
    sandbox->disk.stale = true;
}

static bool is_worth_measuring(struct sandbox *sandbox)
{
    HOLD(&sandbox->engine->lock);
    const struct disk_state *disk = &sandbox->disk;
    bool changing = sandbox->awake && (disk->busy || sandbox->handles > 1);
    return (disk->stale || changing) && disk->cost_ms <= QUICK_MS;
}

void disk_freshen(struct sandbox *sandbox)
{
    struct error err;
    if (is_worth_measuring(sandbox) && disk_review(sandbox, true, &err) < 0)
        log_warn("sandbox %s: %s", sandbox->row.id, err.message);
}

int disk_report(const struct sandbox *sandbox, struct disk_report *ret, struct error *err)
{
    struct engine *engine = sandbox->engine;
    const struct tenant_config *config = &sandbox->tenant->config;
    *ret = (struct disk_report){ .tenant_disk_mb = config->disk_mb, .tenant_files = config->files };
    if (usage_of_tenant(engine->db, config->name, &ret->tenant_used, err) < 0)
        return error_code(err);
    HOLD(&engine->lock);
    sandbox->tenant->used = ret->tenant_used;
    if (disk_verdict(sandbox, &ret->barred) == 0)
        ret->barred.code = 0;
    return 0;
}
