#include "jail/filter.h"

#include "base/text.h"

#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define NAMESPACE_FLAGS                                                                            \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |  \
     CLONE_NEWNET)

/* Names that this machine lacks are skipped. Whatever is not named anywhere here fails with ENOSYS,
 * which makes libraries fall back: clone3 (whose flags a filter cannot read) to clone, io_uring to
 * epoll, and calls newer than this list to older ones. */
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

/* Programs explain "not permitted" better than "not implemented". */
static const char forbidden[] = "chroot mount pivot_root setns umount2";

#define ALLOW SCMP_ACT_ALLOW
#define REFUSE SCMP_ACT_ERRNO
/* clang-format off */
#define IS(arg, value) { arg, SCMP_CMP_EQ, value }
#define BITS(arg, mask, value) { arg, SCMP_CMP_MASKED_EQ, mask, value }
/* clang-format on */

static const struct rule {
    uint32_t action;
    const char *call;
    unsigned conditions;
    struct scmp_arg_cmp when[2];
} rules[] = {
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
};

static int add_rule(scmp_filter_ctx ctx, const struct rule *rule, struct error *err)
{
    int number = seccomp_syscall_resolve_name(rule->call);
    int r = number < 0
                ? 0
                : seccomp_rule_add_array(ctx, rule->action, number, rule->conditions, rule->when);
    return r < 0 ? error_set(err, -r, "the seccomp rule for %s was refused", rule->call) : 0;
}

static int add_names(scmp_filter_ctx ctx, uint32_t action, const char *names, struct error *err)
{
    for (size_t len; *names; names += len + (names[len] == ' ')) {
        char call[32];
        len = strcspn(names, " ");
        text_format(call, sizeof(call), "%.*s", (int)len, names);
        if (add_rule(ctx, &(struct rule){ action, call }, err) < 0)
            return error_code(err);
    }
    return 0;
}

static void context_done(scmp_filter_ctx *ctx)
{
    seccomp_release(*ctx);
}

int filter_compile(struct filter *ret, struct error *err)
{
    cleanup(context_done) scmp_filter_ctx ctx = seccomp_init(REFUSE(ENOSYS));
    /* The second attribute asks for a binary tree in place of a list. */
    if (!ctx || seccomp_attr_set(ctx, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0 ||
        seccomp_attr_set(ctx, SCMP_FLTATR_CTL_OPTIMIZE, 2) < 0)
        return error_set(err, ENOSYS, "seccomp filters need CONFIG_SECCOMP_FILTER");
    if (add_names(ctx, ALLOW, allowed, err) < 0 ||
        add_names(ctx, REFUSE(EPERM), forbidden, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < ARRAY_LEN(rules); i++)
        if (add_rule(ctx, &rules[i], err) < 0)
            return error_code(err);

    cleanup(fd_done) int fd = memfd_create("filter", MFD_CLOEXEC);
    if (fd < 0 || seccomp_export_bpf(ctx, fd) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return error_sys(err, "compile the seccomp filter");
    cleanup(buf_done) struct buf program = { .limit = BPF_MAXINSNS * sizeof(struct sock_filter) };
    if (buf_read_all(&program, fd, err) < 0)
        return error_wrap(err, "compile the seccomp filter");
    ret->program = buf_take(&program);
    return 0;
}

int filter_load(const struct filter *filter, struct error *err)
{
    struct sock_fprog program = {
        .len = (unsigned short)(filter->program.len / sizeof(struct sock_filter)),
        .filter = (struct sock_filter *)filter->program.data,
    };
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
        return error_sys(err, "load the seccomp filter (see the sysctl net.core.bpf_jit_limit)");
    return 0;
}
