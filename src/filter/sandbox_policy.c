#include "filter/policy.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sys/personality.h>
#include <sys/socket.h>

static const char allowed[] =
    /* files */
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat "
    "faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl "
    "fdatasync flock fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 ioctl "
    "lchown link linkat lseek lstat mkdir mkdirat mknod mknodat newfstatat open openat openat2 "
    "pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink "
    "readlinkat readv rename renameat renameat2 rmdir sendfile splice stat statfs statx symlink "
    "symlinkat sync sync_file_range syncfs tee truncate umask unlink unlinkat utime utimensat "
    "utimes write writev fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr "
    "llistxattr lremovexattr lsetxattr removexattr setxattr "
    /* waiting */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "futex futex_waitv inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel "
    "io_destroy io_getevents io_setup io_submit pause poll ppoll pselect6 select "
    /* memory */
    "brk get_mempolicy madvise membarrier memfd_create mincore mlock mlock2 mlockall mmap mprotect "
    "mremap msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
    /* processes */
    "arch_prctl capget capset execve execveat exit exit_group fork get_robust_list getcpu getpgid "
    "getpgrp getpid getppid getpriority getrandom getrlimit getrusage getsid gettid ioprio_get "
    "ioprio_set landlock_add_rule landlock_create_ruleset landlock_restrict_self pidfd_open prctl "
    "prlimit64 process_vm_readv process_vm_writev ptrace restart_syscall rseq "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam "
    "sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam "
    "sched_setscheduler sched_yield seccomp set_robust_list set_tid_address setpgid setpriority "
    "setrlimit setsid sysinfo times uname vfork wait4 waitid "
    /* ids */
    "getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid setgid "
    "setgroups setregid setresgid setresuid setreuid setuid "
    /* signals and time */
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep "
    "pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn "
    "rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo setitimer sigaltstack signalfd signalfd4 "
    "tgkill time timer_create timer_delete timer_getoverrun timer_gettime timer_settime "
    "timerfd_create timerfd_gettime timerfd_settime tkill "
    /* sockets and IPC, all inside the sandbox's namespaces */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown mq_getsetattr mq_notify mq_open "
    "mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd semctl semget semop "
    "semtimedop shmat shmctl shmdt shmget";

const struct rule sandbox_policy[] = {
    { ALLOW, allowed },
    /* Programs explain "not permitted" better than "not implemented". */
    { REFUSE(EPERM), "chroot mount pivot_root setns umount2" },
    { ALLOW, "clone", 1, { BITS(0, NAMESPACE_FLAGS, 0) } },
    { ALLOW, "unshare", 1, { BITS(0, ~(uint64_t)(CLONE_FILES | CLONE_FS | CLONE_SYSVSEM), 0) } },
    { ALLOW, "personality", 1, { IS(0, PER_LINUX) } },
    { ALLOW, "personality", 1, { IS(0, ADDR_NO_RANDOMIZE) } },
    { ALLOW, "personality", 1, { IS(0, 0xffffffff) } },
    /* Other families are more kernel to attack, and AF_VSOCK would lead out of the namespace. */
    { ALLOW, "socketpair", 1, { IS(0, AF_UNIX) } },
    { ALLOW, "socket", 1, { IS(0, AF_UNIX) } },
    { ALLOW, "socket", 1, { IS(0, AF_INET) } },
    { ALLOW, "socket", 1, { IS(0, AF_INET6) } },
    { ALLOW, "socket", 2, { IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE) } },
    /* sudo and PAM accept this answer as "no auditing here", and give up on any other. */
    { REFUSE(EPROTONOSUPPORT), "socket", 2, { IS(0, AF_NETLINK), IS(2, NETLINK_AUDIT) } },
    { 0 },
};
