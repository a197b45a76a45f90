/* The daemon's filter. Each trial is a child, and aims only at itself and at what it made. */
#include "filter/filter.h"
#include "unit.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <pthread.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define UNFILTERED 255

static void confine(void)
{
    struct error err;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || filter_load_daemon(&err) < 0)
        _exit(UNFILTERED);
}

static int status_of(int (*trial)(const void *), const void *argument)
{
    pid_t child = fork();
    if (child == 0)
        _exit(trial(argument));
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

struct call {
    const char *name;
    long number, args[3];
};

static int errno_of(const struct call *call)
{
    const long *args = call->args;
    return syscall(call->number, args[0], args[1], args[2], 0L, 0L, 0L) < 0 ? errno : 0;
}

static int try_plain(const void *call)
{
    return errno_of(call);
}

static int try_filtered(const void *call)
{
    confine();
    return errno_of(call);
}

TEST(what_leads_out_of_the_process_is_refused)
{
    /* With arguments that would do nothing, if they got as far as the kernel. */
    const long nobody = INT32_MAX;
    const struct call calls[] = {
        { "a program", SYS_execve },
        { "a program by descriptor", SYS_execveat, { -1 } },
        { "a process", SYS_clone, { CLONE_SIGHAND | SIGCHLD } },
        { "a thread with a namespace", SYS_clone, { CLONE_THREAD | CLONE_NEWUSER } },
        { "a namespace", SYS_unshare },
        { "another's namespace", SYS_setns, { -1 } },
        { "a mount", SYS_mount },
        { "a signal", SYS_kill, { nobody } },
        { "a signal to another's thread", SYS_tgkill, { nobody, nobody } },
        { "a signal by descriptor", SYS_fcntl, { -1, F_SETOWN } },
        { "another's limits", SYS_prlimit64, { nobody } },
        { "another's memory", SYS_process_vm_writev, { nobody } },
        { "typing on a terminal", SYS_ioctl, { -1, TIOCSTI } },
        { "the same, with bits that are ignored", SYS_ioctl, { -1, TIOCSTI | 1L << 32 } },
        { "a packet socket", SYS_socket, { AF_PACKET, -1 } },
        { "a netfilter socket", SYS_socket, { AF_NETLINK, -1, 12 } },
        { "other ids", SYS_setresuid, { -1, -1, -1 } },
        { "another filter", SYS_seccomp, { -1 } },
    };
    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        int plain = status_of(try_plain, &calls[i]), filtered = status_of(try_filtered, &calls[i]);
        if (plain == W_EXITCODE(ENOSYS, 0) || filtered != W_EXITCODE(ENOSYS, 0))
            fail_msg("%s: status %#x, and %#x when filtered", calls[i].name, plain, filtered);
    }
}

/* Those whose failure the daemon would take in its stride, and so hide. */
TEST(locks_and_pipes_sizes_reach_the_kernel)
{
    static const int commands[] = { F_SETLK, F_OFD_SETLK, F_SETPIPE_SZ, F_SETFL, F_DUPFD_CLOEXEC };
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        assert_int_equal(
            status_of(try_filtered, &(struct call){ "", SYS_fcntl, { -1, commands[i] } }),
            W_EXITCODE(EBADF, 0));
}

static void *look_things_up(void *failure)
{
    struct addrinfo *found;
    struct ifaddrs *interfaces;
    struct passwd account, *root = NULL;
    char room[4096];
    *(int *)failure = getaddrinfo("localhost", "80", NULL, &found) != 0                  ? 1
                      : getifaddrs(&interfaces) < 0                                      ? 2
                      : getpwuid_r(0, &account, room, sizeof(room), &root) != 0 || !root ? 3
                                                                                         : 0;
    return NULL;
}

static int try_libc(maybe_unused const void *none)
{
    confine();
    pthread_t thread;
    int failure = 4;
    if (pthread_create(&thread, NULL, look_things_up, &failure) == 0)
        pthread_join(thread, NULL);
    return failure;
}

TEST(threads_and_the_resolver_work)
{
    assert_int_equal(status_of(try_libc, NULL), 0);
}

static int try_abort(maybe_unused const void *none)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
    confine();
    abort();
}

TEST(an_abort_is_still_an_abort)
{
    int status = status_of(try_abort, NULL);
    assert_true(WIFSIGNALED(status));
    assert_int_equal(WTERMSIG(status), SIGABRT);
}

static void *call_when_told(void *barrier)
{
    pthread_barrier_wait(barrier);
    _exit(errno_of(&(struct call){ .number = SYS_unshare }));
}

static int try_earlier_thread(maybe_unused const void *none)
{
    pthread_barrier_t barrier;
    pthread_t thread;
    if (pthread_barrier_init(&barrier, NULL, 2) != 0 ||
        pthread_create(&thread, NULL, call_when_told, &barrier) != 0)
        return 0;
    confine();
    pthread_barrier_wait(&barrier);
    return pthread_join(thread, NULL);
}

TEST(a_thread_that_a_library_started_earlier_is_filtered)
{
    assert_int_equal(status_of(try_earlier_thread, NULL), W_EXITCODE(ENOSYS, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_leads_out_of_the_process_is_refused),
        cmocka_unit_test(locks_and_pipes_sizes_reach_the_kernel),
        cmocka_unit_test(threads_and_the_resolver_work),
        cmocka_unit_test(an_abort_is_still_an_abort),
        cmocka_unit_test(a_thread_that_a_library_started_earlier_is_filtered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
