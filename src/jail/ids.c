#include "jail/ids.h"

#include "base/fs.h"
#include "base/text.h"
#include "wire/guest.h"

#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Shared by every server on the machine. It stays empty: byte N is locked while range N is out. */
#define LEASE_FILE "/run/bothy-ids"

int ids_keep_capabilities(struct error *err)
{
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return error_sys(err, "root lacks CAP_SETPCAP (in a container, run it privileged)");
    return 0;
}

void ids_own_files_as(uid_t id)
{
    setfsgid(id);
    setfsuid(id);
}

/* A shared lock, then a look for rivals: an exclusive one would need a writable descriptor, and
 * this one ends up inside the sandbox. */
static bool try_range(int fd, unsigned range)
{
    struct flock lock = { .l_type = F_RDLCK, .l_start = range, .l_len = 1 };
    struct flock rival = { .l_type = F_WRLCK, .l_start = range, .l_len = 1 };
    if (fcntl(fd, F_OFD_SETLK, &lock) == 0 && fcntl(fd, F_OFD_GETLK, &rival) == 0 &&
        rival.l_type == F_UNLCK)
        return true;
    lock.l_type = F_UNLCK;
    fcntl(fd, F_OFD_SETLK, &lock);
    return false;
}

static int lease_range(struct ids *ids, struct error *err)
{
    ids->lease = open(LEASE_FILE, O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (ids->lease < 0)
        return error_sys(err, "open " LEASE_FILE);
    unsigned start;
    random_bytes(&start, sizeof(start));
    for (unsigned i = 0; i < ID_LEASED_RANGES; i++) {
        unsigned range = (start % ID_LEASED_RANGES + i) % ID_LEASED_RANGES;
        if (try_range(ids->lease, range)) {
            ids->first = ID_LEASED_FIRST + range * ID_RANGE_SIZE;
            return 0;
        }
    }
    return error_set(err, EAGAIN, "all %u ranges of host ids are in use", ID_LEASED_RANGES);
}

__attribute__((no_sanitize("address", "thread"))) static int
exit_at_once(maybe_unused void *argument)
{
    return 0;
}

static int map_and_open(pid_t pid, uid_t inside, uid_t first, struct error *err)
{
    char path[32];
    text_format(path, sizeof(path), "/proc/%d", pid);
    cleanup(fd_done) int proc = open(path, O_PATH | O_CLOEXEC);
    if (proc < 0)
        return error_sys(err, "open %s", path);
    if (knob_write(proc, "uid_map", err, "%u %u %u", inside, first, ID_RANGE_SIZE) < 0 ||
        knob_write(proc, "gid_map", err, "%u %u %u", inside, first, ID_RANGE_SIZE) < 0)
        return error_wrap(err, "map host ids (in a container, it must have all of them)");
    int fd = openat(proc, "ns/user", O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_sys(err, "open %s/ns/user", path) : fd;
}

#ifdef __SANITIZE_THREAD__
#define SHARE_MEMORY 0 /* it takes any clone() for a fork(), and would see no lock from then on */
#else
#define SHARE_MEMORY CLONE_VM
#endif

/* A user namespace needs a process to be born in. A zombie is enough to map it and to open it. */
static int make_namespace(uid_t inside, uid_t first, struct error *err)
{
    static _Alignas(64) char stack[16 * KIB];
    /* The maker's id owns it, and is charged for its inotify instances, queued signals and so on.
     * Were that root, a sandbox could use up root's. */
    if (seteuid(first) < 0)
        return error_sys(err, "become id %u (in a container, it must have all host ids)", first);
    pid_t pid = clone(exit_at_once, stack + sizeof(stack),
                      CLONE_NEWUSER | SHARE_MEMORY | CLONE_FILES | CLONE_VFORK, NULL);
    int failure = errno;
    if (seteuid(0) < 0)
        abort();
    ids_own_files_as(ID_DISK_FIRST); /* seteuid() has reset that */
    errno = failure;
    if (pid < 0)
        return error_namespace(err,
                               "make a user namespace (see the sysctl user.max_user_namespaces)");
    int fd = map_and_open(pid, inside, first, err);
    waitpid(pid, NULL, __WALL);
    return fd;
}

int ids_lease(struct ids *ret, struct error *err)
{
    cleanup(ids_done) struct ids ids = IDS_NONE;
    if (lease_range(&ids, err) < 0 || (ids.inside = make_namespace(0, ids.first, err)) < 0 ||
        (ids.on_disk = make_namespace(ID_DISK_FIRST, ids.first, err)) < 0)
        return error_code(err);
    *ret = ids;
    ids = IDS_NONE;
    return 0;
}

int ids_disk_namespace(struct error *err)
{
    return make_namespace(0, ID_DISK_FIRST, err);
}

int ids_map_single(uid_t uid, gid_t gid, struct error *err)
{
    if (knob_write(AT_FDCWD, "/proc/self/setgroups", err, "deny") < 0 ||
        knob_write(AT_FDCWD, "/proc/self/uid_map", err, "%u %u 1", GUEST_USER_ID, uid) < 0)
        return error_code(err);
    return knob_write(AT_FDCWD, "/proc/self/gid_map", err, "%u %u 1", GUEST_USER_ID, gid);
}

void ids_done(struct ids *ids)
{
    fd_done(&ids->lease);
    fd_done(&ids->inside);
    fd_done(&ids->on_disk);
}
