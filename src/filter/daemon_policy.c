/* The daemon reads and writes files and sockets, on threads. It starts no program or process,
 * reaches into no other, and cannot type on the terminal that it was started from. The list leaves
 * room for what libc, its resolver's modules and our libraries use, in any of their versions. */
#include "filter/policy.h"
#include "filter/program.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

static const char allowed[] =
    /* files */
    "access chdir chmod close close_range copy_file_range dup dup2 dup3 faccessat faccessat2 "
    "fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fdatasync flock fstat fstatfs fsync "
    "ftruncate getcwd getdents64 link linkat lseek lstat memfd_create mkdir mkdirat newfstatat "
    "open "
    "openat openat2 pipe pipe2 pread64 preadv pwrite64 pwritev read readlink readlinkat readv "
    "rename renameat renameat2 rmdir sendfile splice stat statfs statx umask unlink unlinkat "
    "utimensat write writev "
    /* waiting */
    "epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd2 futex poll ppoll "
    "pselect6 select timerfd_create timerfd_settime "
    /* memory */
    "brk madvise mlock mmap mprotect mremap munlock munmap "
    /* itself */
    "exit exit_group getcpu getegid geteuid getgid getpid getppid getrandom getresgid getresuid "
    "getrlimit getrusage gettid getuid restart_syscall riscv_hwprobe rseq sched_getaffinity "
    "sched_yield set_robust_list sysinfo uname "
    /* signals and time */
    "clock_getres clock_gettime clock_nanosleep gettimeofday nanosleep rt_sigaction rt_sigpending "
    "rt_sigprocmask rt_sigreturn rt_sigtimedwait sigaltstack time timer_create timer_settime "
    /* sockets */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown";

const struct rule daemon_policy[] = {
    { ALLOW, allowed },
    { ALLOW, "clone", 1, { BITS(0, CLONE_THREAD | NAMESPACE_FLAGS, CLONE_THREAD) } },
    { ALLOW, "tgkill", 1, { IS(0, OWN_PID) } }, /* abort() */
    { ALLOW, "prlimit64", 1, { IS(0, 0) } },
    { ALLOW, "sched_setscheduler", 2, { IS(0, 0), IS(1, SCHED_OTHER) } },
    { ALLOW, "sched_setscheduler", 2, { IS(0, 0), IS(1, SCHED_BATCH) } },
    { ALLOW, "prctl", 1, { IS(0, PR_SET_NAME) } },
    { ALLOW, "prctl", 1, { IS(0, PR_GET_NAME) } },

    /* Not F_SETOWN and its kind, which signal other processes. */
    { ALLOW, "fcntl", 1, { { 1, SCMP_CMP_LE, F_SETLKW } } },
    { ALLOW, "fcntl", 1, { IS(1, F_OFD_GETLK) } },
    { ALLOW, "fcntl", 1, { IS(1, F_OFD_SETLK) } },
    { ALLOW, "fcntl", 1, { IS(1, F_OFD_SETLKW) } },
    { ALLOW, "fcntl", 1, { IS(1, F_DUPFD_CLOEXEC) } },
    { ALLOW, "fcntl", 1, { IS(1, F_SETPIPE_SZ) } },
    { ALLOW, "ioctl", 1, { IS(1, FIONBIO) } },
    { ALLOW, "ioctl", 1, { IS(1, FIONREAD) } },
    { ALLOW, "ioctl", 1, { IS(1, SIOCGIFINDEX) } }, /* an IPv6 address with a zone */
    { ALLOW, "ioctl", 1, { IS(1, SIOCGIFNAME) } },
    { ALLOW, "ioctl", 1, { IS(1, TCGETS) } },

    { ALLOW, "socket socketpair", 1, { IS(0, AF_UNIX) } },
    { ALLOW, "socket", 1, { IS(0, AF_INET) } },
    { ALLOW, "socket", 1, { IS(0, AF_INET6) } },
    { ALLOW, "socket", 2, { IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE) } }, /* the host's addresses */

#ifdef SANITIZED
    /* The leak checker stops the threads from a process that shares their memory. */
    { ALLOW, "clone", 1, { IS(0, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED) } },
    { ALLOW, "getdents prctl ptrace wait4" },
#endif
    { 0 },
};
