#include "jail/members.h"

#include "base/text.h"
#include "jail/ids.h"

#include <linux/capability.h>
#include <linux/nsfs.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* Of /proc/`pid`. 0 if that has gone, or is not ours to look at. */
static ino_t namespace_of(int proc, const char *pid)
{
    char path[NAME_MAX + 8];
    text_format(path, sizeof(path), "%s/ns/pid", pid);
    struct stat st;
    return fstatat(proc, path, &st, 0) < 0 ? 0 : st.st_ino;
}

/* Never the host's, whatever has become of `first`. */
static ino_t sandbox_namespace(pid_t first)
{
    char path[32];
    text_format(path, sizeof(path), "/proc/%d", first);
    ino_t found = namespace_of(AT_FDCWD, path);
    return found == namespace_of(AT_FDCWD, "/proc/self") ? 0 : found;
}

DIR *members_open(pid_t first)
{
    char path[32];
    text_format(path, sizeof(path), "/proc/%d/root/proc", first);
    ino_t own = sandbox_namespace(first);
    DIR *proc = dir_open(AT_FDCWD, path);
    if (proc && (!own || namespace_of(dirfd(proc), "1") != own)) {
        dir_done(&proc);
        errno = ENOENT;
    }
    return proc;
}

/* The next host pid in `namespace`, other than `first`; 0 at the end. */
static pid_t next_member(DIR *host, ino_t namespace, pid_t first)
{
    uint64_t pid;
    dir_foreach(entry, host)
        if (namespace && text_to_u64(entry->d_name, INT32_MAX, &pid) && (pid_t)pid != first &&
            namespace_of(dirfd(host), entry->d_name) == namespace)
            return (pid_t)pid;
    return 0;
}

static bool can_raise_limits(void)
{
    return getuid() == 0 && prctl(PR_CAPBSET_READ, CAP_SYS_RESOURCE) == 1;
}

/* A namespace's owner has every capability in it, even one that root lacks outside. */
int members_take_charge(pid_t first, struct error *err)
{
    if (getuid() != 0 || can_raise_limits())
        return 0;
    char path[32];
    text_format(path, sizeof(path), "/proc/%d/ns/user", first);
    cleanup(fd_done) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ESRCH))
        return 0;
    uid_t owner;
    if (fd < 0 || ioctl(fd, NS_GET_OWNER_UID, &owner) < 0 || seteuid(owner) < 0)
        return error_sys(err, "become the owner of %s", path);
    ids_own_files_as(ID_DISK_FIRST);
    return 0;
}

bool members_are_barred(pid_t first)
{
    struct rlimit limit;
    return prlimit(first, RLIMIT_FSIZE, NULL, &limit) == 0 && limit.rlim_cur == 0;
}

static int bar(pid_t pid, bool barred, bool firmly, struct error *err)
{
    struct rlimit limit, usual;
    int r = getrlimit(RLIMIT_FSIZE, &usual) < 0 ? -1 : prlimit(pid, RLIMIT_FSIZE, NULL, &limit);
    if (r == 0 && (barred || limit.rlim_cur == 0)) {
        if (firmly)
            limit.rlim_max = barred ? 0 : usual.rlim_max;
        limit.rlim_cur = barred ? 0 : MIN(usual.rlim_cur, limit.rlim_max);
        r = prlimit(pid, RLIMIT_FSIZE, &limit, NULL);
    }
    return r < 0 && errno != ESRCH ? error_sys(err, "limit the writes of process %d", pid) : 0;
}

int members_bar(pid_t first, bool barred, struct error *err)
{
    bool firmly = can_raise_limits();
    cleanup(dir_done) DIR *host = dir_open(AT_FDCWD, "/proc");
    if (!host)
        return error_sys(err, "list /proc");
    ino_t namespace = sandbox_namespace(first);
    for (pid_t pid; (pid = next_member(host, namespace, first));)
        if (bar(pid, barred, firmly, err) < 0)
            return error_code(err);
    return namespace ? bar(first, barred, firmly, err) : 0; /* last: it stands for them all */
}

int members_kill(pid_t first, struct error *err)
{
    cleanup(dir_done) DIR *host = dir_open(AT_FDCWD, "/proc");
    if (!host)
        return error_sys(err, "list /proc");
    ino_t namespace = sandbox_namespace(first);
    for (pid_t pid; (pid = next_member(host, namespace, first));)
        if (kill(pid, SIGKILL) < 0 && errno != ESRCH)
            return error_sys(err, "kill process %d", pid);
    return 0;
}
