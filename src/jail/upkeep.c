#include "jail/upkeep.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "jail/ids.h"
#include "jail/instance.h"
#include "jail/members.h"
#include "jail/quota.h"
#include "jail/usage.h"
#include "wire/packet.h"

#include <sched.h>

#define MEASURE_MAX_MS 120000
#define RECLAIM_MAX_S 5

static bool has_company(pid_t first)
{
    cleanup(dir_done) DIR *proc = members_open(first);
    uint64_t pid;
    for (struct dirent *entry; proc && (entry = dir_next(proc));)
        if (text_to_u64(entry->d_name, INT32_MAX, &pid) && pid != 1)
            return true;
    return false;
}

/* An ordinary user needs a namespace to see into its own directories of mode 0. */
static int gain_sight(struct error *err)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (unshare(CLONE_NEWUSER) < 0)
        return error_sys(err, "make a user namespace");
    return ids_map_single(uid, gid, err);
}

static int measure(const struct jail *jail, const char *id, struct jail_reply *reply,
                   struct error *err)
{
    pid_t first = instance_first(id);
    reply->busy = first && has_company(first);
    cleanup(quota_done) struct quota quota = QUOTA_NONE;
    if (jail->quotas && quota_open(id, &quota, err) < 0)
        return error_code(err);
    if (quota.project)
        return quota_usage(&quota, &reply->amount, err);

    char path[64];
    text_format(path, sizeof(path), "sandboxes/%s", id);
    cleanup(fd_done) int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return errno == ENOENT ? 0 : error_sys(err, "open %s", path);
    int64_t deadline = clock_ms() + MEASURE_MAX_MS;
    if ((reply->busy && usage_of_unlinked(first, deadline, &reply->amount, err) < 0) ||
        (!jail->privileged && gain_sight(err) < 0))
        return error_code(err);
    return usage_of_tree(root, deadline, &reply->amount, err);
}

static int bar(const struct jail *jail, const struct jail_request *request, struct error *err)
{
    bool barred = request->op != JAIL_UNBAR, culling = request->op == JAIL_CULL;
    pid_t first = instance_first(request->id);
    if (first && members_take_charge(first, err) < 0)
        return error_code(err);
    if (!first || (!culling && members_are_barred(first) == barred))
        return 0;
    cleanup(instance_release) struct hold hold = HOLD_NONE;
    if (instance_hold(&jail->cgroups, request->id, &hold, err) < 0)
        return error_code(err);
    if (!hold.running)
        return 0;
    cleanup(quota_done) struct quota quota = QUOTA_NONE;
    if (jail->quotas && (quota_open(request->id, &quota, err) < 0 ||
                         quota_cap(&quota, &request->limits, barred, err) < 0))
        return error_code(err);
    if (members_bar(hold.freezer.first, barred, err) < 0)
        return error_code(err);
    return culling ? members_kill(hold.freezer.first, err) : 0;
}

static int work(const struct jail *jail, const struct jail_request *request,
                struct jail_reply *reply, struct error *err)
{
    switch (request->op) {
    case JAIL_PAUSE:
    case JAIL_RESUME:
        return instance_set_paused(&jail->cgroups, request->id, request->op == JAIL_PAUSE, err);
    case JAIL_THAW:
        return instances_thaw(&jail->cgroups, err);
    case JAIL_GAUGE:
        return instance_gauge(&jail->cgroups, request->id, &reply->gauges, err);
    case JAIL_MEASURE:
        return measure(jail, request->id, reply, err);
    default:
        return bar(jail, request, err);
    }
}

void upkeep_run(const struct jail *jail, const struct jail_request *request, int socket)
{
    struct jail_reply reply = { 0 };
    struct error err;
    int r = work(jail, request, &reply, &err);
    if (r < 0) {
        reply.error.code = err.code;
        text_copy(reply.error.message, sizeof(reply.error.message), err.message);
    }
    if (packet_send(socket, &reply, sizeof(reply), NULL, &err) < 0 && r < 0)
        log_error("%s", reply.error.message);
    if (r == 0 && request->op == JAIL_PAUSE) {
        alarm(RECLAIM_MAX_S);
        instance_reclaim(&jail->cgroups, request->id);
    }
}
