#include "daemon/keeper.h"

#include "base/io.h"
#include "base/log.h"
#include "daemon/notify.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define RETRY_MS 1000

static pid_t keeper;
static int ready_fd = -1;
static bool has_served, is_stopping;

bool keeper_is(pid_t pid)
{
    return keeper && pid == keeper;
}

bool keeper_has_served(void)
{
    return has_served;
}

bool keeper_tell_ready(void)
{
    return keeper && eventfd_write(ready_fd, 1) == 0;
}

static void note_ready(void)
{
    eventfd_t count;
    struct error err;
    if (eventfd_read(ready_fd, &count) == 0 && !has_served && notify_ready(&err) < 0)
        log_warn("%s", err.message);
    has_served = true;
}

/* Returns its status, as a shell gives it. As the first process of a container, the keeper also
 * inherits jails and guests. */
static int see_out(pid_t server, int signal_fd, int child_fd)
{
    for (;;) {
        struct pollfd fds[] = { { ready_fd, POLLIN }, { signal_fd, POLLIN }, { child_fd, POLLIN } };
        struct signalfd_siginfo info;
        if (poll(fds, ARRAY_LEN(fds), -1) <= 0)
            continue;
        if (fds[0].revents)
            note_ready();
        if (fds[1].revents && read(signal_fd, &info, sizeof(info)) == sizeof(info)) {
            is_stopping = true;
            kill(server, (int)info.ssi_signo);
        }
        if (!fds[2].revents || read(child_fd, &info, sizeof(info)) != sizeof(info))
            continue;
        int status;
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            if (pid == server)
                return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
}

/* Exits, unless there is to be another server. */
static void decide(int status, int signal_fd)
{
    struct error err;
    if (status > 128)
        log_error("the server was killed by signal %d", status - 128);
    if (status != EXIT_OUSTED && status != EXIT_OUT_OF_REACH)
        _exit(status);
    if (is_stopping || !has_served)
        _exit(EXIT_FAILURE);
    int64_t next = clock_ms() + (status == EXIT_OUSTED ? 0 : RETRY_MS);
    if (fd_wait(signal_fd, POLLIN, next, &err) == 0)
        _exit(EXIT_SUCCESS);
}

int keeper_start(int signal_fd, struct error *err)
{
    sigset_t child, usual;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    cleanup(fd_done) int child_fd = signalfd(-1, &child, SFD_CLOEXEC);
    ready_fd = eventfd(0, EFD_CLOEXEC);
    if (child_fd < 0 || ready_fd < 0 || signal(SIGCHLD, SIG_DFL) == SIG_ERR ||
        sigprocmask(SIG_BLOCK, &child, &usual) < 0)
        return error_sys(err, "prepare to start the server");
    keeper = getpid();
    for (pid_t server; (server = fork()) != 0;) {
        if (server < 0)
            return error_sys(err, "start the server");
        decide(see_out(server, signal_fd, child_fd), signal_fd);
    }
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != keeper)
        _exit(EXIT_FAILURE);
    sigprocmask(SIG_SETMASK, &usual, NULL);
    return 0;
}
