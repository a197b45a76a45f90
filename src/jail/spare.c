#include "jail/spare.h"

#include "base/fs.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "filter/filter.h"
#include "jail/driver.h"
#include "jail/guest_copy.h"
#include "jail/instance.h"
#include "jail/mounts.h"
#include "jail/network.h"
#include "jail/quota.h"
#include "wire/guest.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define OPEN_FILES_MAX 65536

/* What apt and sudo need. Without CAP_SYS_PTRACE, root inside cannot look into the guest. */
static const uint64_t kept_capabilities = 1 << CAP_CHOWN | 1 << CAP_DAC_OVERRIDE | 1 << CAP_FOWNER |
                                          1 << CAP_FSETID | 1 << CAP_KILL | 1 << CAP_SETGID |
                                          1 << CAP_SETUID | 1U << CAP_SETFCAP;

struct order {
    struct jail_request request;
    struct chain chain;
    char image[HOST_IMAGE_PATH_SIZE];
};

/* The spare's own state. */
struct self {
    const struct jail *jail;
    const char *token, *program;
    bool early; /* no start is waiting for it */
    char cgroup[CGROUP_NAME_SIZE];
    struct ids ids;
    uid_t host_uid;
    gid_t host_gid;
    int guest;
    struct packet_fds wires;
};

static bool sysctl_is(const char *path, char value)
{
    cleanup(buf_done) struct buf text = { .limit = 64 };
    struct error ignored;
    return file_read(AT_FDCWD, path, &text, &ignored) == 0 && text.len == 2 && *text.data == value;
}

const char *userns_advice(void)
{
    if (sysctl_is("/proc/sys/user/max_user_namespaces", '0'))
        return "user namespaces are turned off: run `sudo sysctl user.max_user_namespaces=30000`";
    if (sysctl_is("/proc/sys/kernel/unprivileged_userns_clone", '0'))
        return "user namespaces are for root only: run `sudo sysctl "
               "kernel.unprivileged_userns_clone=1`, or start bothy as root";
    if (sysctl_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", '1'))
        return "AppArmor restricts user namespaces: run allow-userns once with sudo (it is in "
               "scripts/, or installed in libexec/bothy/), or start bothy as root";
    return "user namespaces are forbidden or used up: raise the sysctl user.max_user_namespaces, "
           "lift the container's or the security module's ban, or start bothy as root";
}

static int prepare(struct self *self, struct error *err)
{
    /* First, so that the sandbox is charged for its namespaces. */
    if (cgroup_join(&self->jail->cgroups, self->cgroup, err) < 0)
        return error_code(err);
    if (!self->jail->privileged && ids_map_single(self->host_uid, self->host_gid, err) < 0)
        return error_wrap(err, "%s", userns_advice());
    /* Under root these belong to the host's user namespace: no capability inside counts in them. */
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
        return error_namespace(err, "%s",
                               self->jail->privileged
                                   ? "make namespaces (see the sysctls user.max_*)"
                                   : userns_advice());
    if (setsid() < 0 || sethostname(GUEST_HOSTNAME, strlen(GUEST_HOSTNAME)) < 0)
        return error_sys(err, "name the sandbox");
    if (network_set_up(&self->ids, &self->wires, err) < 0)
        return error_code(err);
    self->guest = mounts_stage(&self->ids, self->token, self->program, err);
    return MIN(self->guest, 0);
}

static int lower_limit(int resource, rlim_t value, struct error *err)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, value);
        if (setrlimit(resource, &limit) == 0)
            return 0;
    }
    return error_sys(err, "set resource limit %d", resource);
}

static int set_limits(const struct self *self, const struct jail_limits *limits, struct error *err)
{
    const struct cgroups *cgroups = &self->jail->cgroups;
    if (cgroup_limit(cgroups, self->cgroup, limits, err) < 0 ||
        lower_limit(RLIMIT_NPROC, limits->processes + GUEST_PROCESS_RESERVE, err) < 0 ||
        lower_limit(RLIMIT_NOFILE, OPEN_FILES_MAX, err) < 0 ||
        lower_limit(RLIMIT_CORE, 0, err) < 0 || lower_limit(RLIMIT_RTPRIO, 0, err) < 0)
        return error_code(err);
    if (cgroups_with(cgroups, CGROUP_MEMORY))
        return 0;
    return lower_limit(RLIMIT_DATA, limits->memory_mb * MIB, err);
}

/* What is left of the capabilities goes at exec: root's are cut to the bounding set, and any other
 * user's to none. */
static int confine(const struct self *self, bool unprivileged, struct error *err)
{
    bool privileged = self->jail->privileged;
    if (unshare(CLONE_NEWCGROUP) < 0)
        return error_namespace(err, "make a cgroup namespace");
    if (privileged && setns(self->ids.inside, CLONE_NEWUSER) < 0)
        return error_sys(err, "enter the user namespace");
    if (filter_load_sandbox(err) < 0)
        return error_code(err);

    unprivileged |= !privileged;
    uint64_t kept = unprivileged ? 0 : kept_capabilities;
    int cap = 0;
    while (cap < 64 && (kept >> cap & 1 || prctl(PR_CAPBSET_DROP, cap) == 0))
        cap++;
    if (cap < 64 && errno != EINVAL) /* which says that the kernel has no more */
        return error_sys(err, "drop capability %d", cap);
    if (unprivileged && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_sys(err, "forbid new privileges");

    uid_t id = unprivileged ? GUEST_USER_ID : 0;
    if (privileged &&
        (setgroups(0, NULL) < 0 || setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0))
        return error_sys(err, "take the sandbox's ids");
    return 0;
}

static int enter_files(const struct self *self, const struct order *order, struct error *err)
{
    const struct jail_request *request = &order->request;
    cleanup(quota_done) struct quota quota = QUOTA_NONE;
    if ((self->jail->quotas && quota_prepare(request->id, self->token, &quota, err) < 0) ||
        mounts_enter(&self->ids, self->token, order->image,
                     &(struct stack){ request, &order->chain }, err) < 0)
        return error_code(err);
    return quota_cap(&quota, &request->limits, false, err);
}

/* Returns only on failure. */
static int become_guest(struct self *self, const struct order *order,
                        const struct packet_fds *passed, struct error *err)
{
    const struct cgroups *cgroups = &self->jail->cgroups;
    if (set_limits(self, &order->request.limits, err) < 0 || enter_files(self, order, err) < 0)
        return error_code(err);
    int null = open("/dev/null", O_RDWR);
    if (null < 0)
        return error_sys(err, "open /dev/null");
    int oom =
        cgroups_with(cgroups, CGROUP_MEMORY) ? cgroup_open_oom(cgroups, self->cgroup, err) : null;
    if (oom < 0 || confine(self, order->request.flags & JAIL_UNPRIVILEGED, err) < 0)
        return error_code(err);

    if (order->request.flags & JAIL_OFFLINE)
        packet_fds_done(&self->wires);
    /* The listener already queues connections, so the client's next call overlaps the exec. */
    if (packet_send(passed->fd[0], &(struct jail_reply){ 0 }, sizeof(struct jail_reply),
                    &self->wires, err) < 0)
        return error_code(err);
    int fds[] = {
        null,
        null,
        null,
        [GUEST_FD_LISTENER] = passed->fd[1],
        [GUEST_FD_OOM] = oom,
        [GUEST_FD_LEASE] = self->ids.lease >= 0 ? self->ids.lease : null,
        [GUEST_FD_BASE] = passed->count > 2 ? passed->fd[2] : null,
        [GUEST_FD_END] = self->guest,
        [GUEST_FD_CURFEW] = self->jail->curfew,
    };
    for (int i = 0; i < WIRES; i++)
        fds[GUEST_FD_WIRES + i] = i < self->wires.count ? self->wires.fd[i] : null;
    bool leased = self->jail->leased;
    char *argv[] = { "bothy-guest", leased ? GUEST_ARG_CURFEW : NULL, NULL };
    if (fds_arrange(fds, leased ? ARRAY_LEN(fds) : GUEST_FD_CURFEW, 0) == 0 &&
        fcntl(GUEST_FD_END, F_SETFD, FD_CLOEXEC) == 0)
        fexecve(GUEST_FD_END, argv, (char *[]){ NULL });
    _exit(EXIT_FAILURE);
}

/* Likewise. */
static int become_driver(const struct self *self, const struct order *order,
                         const struct packet_fds *passed, struct error *err)
{
    const struct jail_request *request = &order->request;
    int guest = open_tree(self->guest, "", OPEN_TREE_CLONE | AT_EMPTY_PATH);
    if (guest < 0)
        return error_sys(err, "copy the guest's mount");
    if (set_limits(self, &request->limits, err) < 0 ||
        mounts_enter(&self->ids, self->token, order->image,
                     &(struct stack){ request, &order->chain }, err) < 0 ||
        driver_furnish(guest, err) < 0 || confine(self, true, err) < 0)
        return error_code(err);
    return driver_exec(request, passed, self->wires.fd[WIRE_LOCAL], self->ids.lease, err);
}

static _Noreturn void live(struct self *self, int socket)
{
    /* The jail may be holding another sandbox's listener, which must die with that sandbox. */
    int kept[5 + HIERARCHIES_MAX] = { socket, self->ids.lease, self->ids.inside, self->ids.on_disk,
                                      self->jail->curfew };
    for (int i = 0; i < self->jail->cgroups.count; i++)
        kept[5 + i] = self->jail->cgroups.at[i].fd;
    fds_close_except(kept, ARRAY_LEN(kept));
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);

    struct jail_reply reply = { 0 };
    int r = prepare(self, &reply.error);
    /* What it lacked may be there by the next start. An order that has come is still answered. */
    if (r < 0 && self->early)
        shutdown(socket, SHUT_RDWR);

    struct order order;
    struct packet_fds fds;
    struct error ignored;
    if (packet_receive(socket, &order, sizeof(order), &fds, &ignored) < 0)
        _exit(EXIT_SUCCESS);
    if (r == 0 && order.request.op == JAIL_DRIVE)
        become_driver(self, &order, &fds, &reply.error);
    else if (r == 0)
        become_guest(self, &order, &fds, &reply.error);
    if (packet_send(fds.fd[0], &reply, sizeof(reply), NULL, &ignored) < 0)
        log_error("start %s: %s", order.request.id, reply.error.message);
    _exit(EXIT_FAILURE);
}

/* Like fork(), into a new PID namespace and, on v2, into the cgroup. */
static pid_t split(const struct self *self, struct error *err)
{
    const struct jail *jail = self->jail;
    struct clone_args args = {
        .flags = CLONE_NEWPID | (jail->privileged ? 0 : CLONE_NEWUSER),
        .exit_signal = SIGCHLD,
    };
    cleanup(fd_done) int cgroup = -1;
    if (jail->cgroups.v2 && jail->cgroups.count > 0) {
        cgroup = openat(jail->cgroups.at[0].fd, self->cgroup, O_DIRECTORY | O_CLOEXEC);
        if (cgroup < 0)
            return error_sys(err, "open the cgroup %s", self->cgroup);
        args.flags |= CLONE_INTO_CGROUP;
        args.cgroup = (uint64_t)cgroup;
    }
    pid_t pid = (pid_t)syscall(SYS_clone3, &args, sizeof(args));
    if (pid >= 0)
        return pid;
    return error_namespace(err, "%s",
                           jail->privileged || errno == EAGAIN
                               ? "make a process in a new PID namespace"
                               : userns_advice());
}

static int launch(struct self *self, struct spare *spare, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_sys(err, "make a socket pair");
    spare->socket = pair[0];
    cleanup(fd_done) int theirs = pair[1];

    if (cgroup_make(&self->jail->cgroups, self->cgroup, err) < 0 ||
        (self->jail->privileged && ids_lease(&self->ids, err) < 0))
        return error_code(err);
    pid_t pid = split(self, err);
    if (pid == 0)
        live(self, theirs);
    if (pid < 0)
        return pid;
    if (instance_record(spare->token, spare->group, pid, err) == 0)
        return 0;
    kill(pid, SIGKILL);
    return error_code(err);
}

static int make_named(const struct jail *jail, const char *group, const char *token, bool early,
                      struct spare *ret, struct error *err)
{
    struct spare spare = { .socket = -1 };
    text_copy(spare.token, sizeof(spare.token), token);
    text_copy(spare.group, sizeof(spare.group), group);
    struct self self = {
        .jail = jail,
        .token = spare.token,
        .program = guest_copy_pick(),
        .early = early,
        .ids = IDS_NONE,
        .host_uid = geteuid(),
        .host_gid = getegid(),
    };
    text_format(self.cgroup, sizeof(self.cgroup), "%s/%s", group, spare.token);

    int r = launch(&self, &spare, err);
    ids_done(&self.ids);
    if (r == 0) {
        *ret = spare;
        return 0;
    }
    struct error second;
    if (cgroup_remove(&jail->cgroups, self.cgroup, &second) < 0)
        log_warn("%s", second.message);
    spare_discard(jail, &spare);
    return r;
}

int spare_make(const struct jail *jail, const char *group, bool early, struct spare *ret,
               struct error *err)
{
    char token[ID_SIZE];
    random_id(token);
    return make_named(jail, group, token, early, ret, err);
}

static int give_order(const struct jail *jail, struct spare *spare, struct order *order,
                      const struct packet_fds *fds, struct error *err)
{
    text_copy(order->image, sizeof(order->image), jail->host.path);
    cleanup(fd_done) int socket = take_fd(&spare->socket);
    if (packet_send(socket, order, sizeof(*order), fds, err) < 0)
        return error_set(err, ESRCH,
                         "the sandbox's first process died while it was being prepared");
    return 0;
}

int spare_start(const struct jail *jail, struct spare *spare, const struct jail_request *request,
                const struct chain *chain, const struct packet_fds *fds, struct error *err)
{
    int r = instance_assign(spare->token, request->id, err);
    if (r < 0 && r != -EEXIST)
        spare_discard(jail, spare);
    return r < 0 ? r : give_order(jail, spare, &(struct order){ *request, *chain }, fds, err);
}

int spare_drive(const struct jail *jail, const char *group, const struct jail_request *request,
                const struct packet_fds *fds, struct error *err)
{
    char record[64];
    text_format(record, sizeof(record), "awake/%s", request->id);
    if (access(record, F_OK) == 0)
        return error_set(err, EEXIST, "the driver's name is taken");
    if (request->layer_count > 0 || request->flags & JAIL_NO_HOST)
        return error_set(err, EINVAL, "a driver runs on the host image");
    struct spare spare;
    if (make_named(jail, group, request->id, false, &spare, err) < 0)
        return error_code(err);
    return give_order(jail, &spare, &(struct order){ *request }, fds, err);
}

void spare_discard(const struct jail *jail, struct spare *spare)
{
    if (spare->socket < 0)
        return;
    fd_done(&spare->socket);
    struct error err;
    if (instance_end(&jail->cgroups, spare->token, (struct ending){ 0 }, &err) < 0)
        log_warn("discard a spare: %s", err.message);
}
