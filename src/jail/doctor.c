/* Each feature is tried for real, in a child, so that one trial cannot affect the next. */
#include "base/fs.h"
#include "filter/filter.h"
#include "jail/driver.h"
#include "jail/graft.h"
#include "jail/ids.h"
#include "jail/network.h"
#include "jail/redirect.h"
#include "jail/spare.h"

#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static int try_system_calls(struct error *err)
{
    static const long calls[] = {
        SYS_clone3, SYS_close_range, SYS_mount_setattr, SYS_openat2, SYS_pidfd_open,
    };
    /* With arguments that each of them refuses. */
    for (size_t i = 0; i < ARRAY_LEN(calls); i++)
        if (syscall(calls[i], -1L, 0L, 0L, 0L, 0L) < 0 && errno == ENOSYS)
            return error_set(err, ENOSYS,
                             "system call %ld is missing: use Linux 5.19 or later, and no seccomp "
                             "profile that hides it",
                             calls[i]);
    return 0;
}

static int try_user_namespace(struct error *err)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (unshare(CLONE_NEWUSER) < 0)
        return error_sys(err, "%s", userns_advice());
    if (knob_write(AT_FDCWD, "/proc/self/setgroups", err, "deny") < 0 ||
        knob_write(AT_FDCWD, "/proc/self/uid_map", err, "0 %u 1", uid) < 0 ||
        knob_write(AT_FDCWD, "/proc/self/gid_map", err, "0 %u 1", gid) < 0)
        return error_wrap(err, "%s", userns_advice());
    return 0;
}

static int try_namespaces(struct error *err)
{
    if (geteuid() != 0 && try_user_namespace(err) < 0)
        return error_set(err, EPERM, "they need a user namespace first");
    if (unshare(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |
                CLONE_NEWCGROUP) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_sys(err, "raise the sysctls user.max_*; in a container, run it privileged");
    return 0;
}

static int try_overlay(struct error *err)
{
    if (try_namespaces(err) < 0)
        return error_set(err, EPERM, "it needs namespaces first");
    if (mount("overlay", "/proc", "overlay", MS_RDONLY, "lowerdir=/usr/bin:/usr/sbin") < 0)
        return error_sys(err, "run `sudo modprobe overlay`");
    return 0;
}

static int try_nftables(struct error *err)
{
    if (try_namespaces(err) < 0)
        return error_set(err, EPERM, "it needs namespaces first");
    if (network_raise_loopback(err) < 0 || redirect_set_up(err) < 0)
        return error_wrap(err, "only programs that honour http_proxy will get out of a sandbox. "
                               "Run `sudo modprobe -a nf_tables nft_chain_nat nft_redir`");
    return 0;
}

static int try_seccomp(struct error *err)
{
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (filter_load_sandbox(err) < 0)
        return error_code(err);
    if (unshare(CLONE_NEWUSER) == 0 || errno != ENOSYS)
        return error_set(err, ENOSYS, "the filter was loaded, and had no effect");
    return 0;
}

static int try_id_mapping(struct error *err)
{
    if (geteuid() != 0)
        return error_set(err, EPERM,
                         "an ordinary user's sandboxes have one id, the user's own: no sudo or "
                         "chown, a read-only /usr, and EXDEV on renaming an image's directory. "
                         "Start bothy as root to have them");
    cleanup(ids_done) struct ids ids = IDS_NONE;
    if (ids_keep_capabilities(err) < 0 || ids_lease(&ids, err) < 0)
        return error_code(err);
    struct mount_attr attr = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)ids.inside };
    cleanup(fd_done) int tree = open_tree(AT_FDCWD, "/usr", OPEN_TREE_CLONE);
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attr, sizeof(attr)) < 0)
        return error_sys(err, "/usr must be on a file system that has them: ext4, XFS or Btrfs");
    return 0;
}

static const struct {
    const char *name;
    int (*try)(struct error *);
    bool root_only; /* an ordinary user can do without */
    bool optional;  /* so can root */
} features[] = {
    { "system calls", try_system_calls },           { "user namespaces", try_user_namespace },
    { "other namespaces", try_namespaces },         { "overlay mounts", try_overlay },
    { "nftables", try_nftables, .optional = true }, { "seccomp", try_seccomp },
    { "id-mapped mounts", try_id_mapping, true },
};

/* Returns whether sandboxes can run. */
static bool report(const char *name, int result, bool required, const char *detail)
{
    const char *verdict = result == 0 ? "ok" : required ? "MISSING" : "weaker";
    printf("%-8s %s%s%s\n", verdict, name, *detail ? ": " : "", detail);
    fflush(stdout);
    return result == 0 || !required;
}

static bool report_cgroups(char *const *argv, bool root)
{
    cleanup(cgroups_done) struct cgroups cgroups = { 0 };
    struct error err;
    int r = cgroups_make_home(argv, &cgroups, &err);
    const char *weakness = cgroups_weakness(&cgroups);
    if (r == 0 && weakness)
        r = error_set(&err, ENOENT, "add `cpu` to Delegate= in user@.service");
    if (weakness && !root)
        error_prefix(&err, "%s", weakness);
    cgroups_sweep(&cgroups, true);
    return report("cgroups", r, root, r < 0 ? err.message : cgroups.v2 ? "v2" : "v1");
}

static void report_buckets(void)
{
    struct error err;
    const char *program = "";
    cleanup(fd_done) int device = graft_open_device(&err);
    int r = device < 0 ? device : driver_find(&program, &err);
    report("bucket mounts", r, false, r < 0 ? err.message : program);
}

int doctor(char *const *argv)
{
    bool root = geteuid() == 0;
    bool good = report_cgroups(argv, root); /* first: it may start this program over */
    for (size_t i = 0; i < ARRAY_LEN(features); i++) {
        bool required = !features[i].optional && (root || !features[i].root_only);
        pid_t pid = fork();
        if (pid == 0) {
            struct error err = { 0 };
            int r = features[i].try(&err);
            _exit(!report(features[i].name, r, required, r < 0 ? err.message : ""));
        }
        int status = 0;
        if (pid < 0 || waitpid(pid, &status, 0) < 0 || !WIFEXITED(status))
            good &= report(features[i].name, -1, true, "the trial could not run, or crashed");
        good &= status == 0;
    }
    report_buckets();
    return good ? EXIT_SUCCESS : EXIT_FAILURE;
}
