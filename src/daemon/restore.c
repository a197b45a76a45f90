/* A child does the work, and gives up root for it. The parent reads nothing of the backup, and
 * keeps the power to remove all that was made, however the child ends. */
#include "daemon/restore.h"

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/backup/backup.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static void print_notes(const struct buf *notes)
{
    puts("A backup has no credentials. Set these again:\n"
         "  the settings file, and the secrets that it names\n"
         "  the operator's key: the first start makes a new one, unless BOTHY_API_KEY is set");
    for (size_t i = 0; i < notes->len; i++) {
        unsigned char c = (unsigned char)notes->data[i];
        if (i == 0 || notes->data[i - 1] == '\n')
            fputs("  ", stdout);
        putchar(c == '\n' || (c >= ' ' && c != 0x7f) ? c : '?');
    }
}

static _Noreturn void work(int data_fd, int fd)
{
    struct buf notes = { 0 };
    struct error err;
    if (backup_restore(data_fd, fd, &notes, &err) < 0) {
        log_error("%s", err.message);
        _exit(EXIT_FAILURE);
    }
    print_notes(&notes);
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}

/* Until the jail and its workers have gone too. Any signal but a child's ends the work. */
static bool await_all(pid_t child, const sigset_t *signals)
{
    bool succeeded = false;
    for (;;) {
        int status = 0;
        pid_t pid = waitpid(-1, &status, WNOHANG);
        if (pid < 0)
            return succeeded;
        if (pid == child) {
            succeeded = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS;
            child = -1;
        } else if (pid == 0) {
            int signal = sigwaitinfo(signals, NULL);
            if (signal > 0 && signal != SIGCHLD && child > 0)
                kill(child, SIGKILL);
        }
    }
}

static int restore(const char *path, const char *data_dir, struct error *err)
{
    cleanup(fd_done) int fd =
        streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_sys(err, "%s", path);
    static const int awaited[] = { SIGCHLD, SIGHUP, SIGINT, SIGTERM };
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_LEN(awaited); i++)
        sigaddset(&signals, awaited[i]);
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || signal(SIGCHLD, SIG_DFL) == SIG_ERR ||
        sigprocmask(SIG_BLOCK, &signals, NULL) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_sys(err, "prepare to wait for children");

    struct reservation dir;
    if (data_dir_reserve(data_dir, &dir, err) < 0)
        return error_code(err);
    pid_t child = fork();
    if (child == 0)
        work(dir.fd, fd);
    if (child < 0)
        log_error("start a process: %s", strerror(errno));
    else if (await_all(child, &signals) && data_dir_complete(&dir, err) == 0)
        return 0;
    else if (err->code)
        log_error("%s", err->message);
    return data_dir_abandon(&dir, err) ?: error_set(err, ECANCELED, "nothing was restored");
}

int restore_main(const char *path, const char *data_dir)
{
    struct error err = { 0 };
    if (restore(path, data_dir, &err) < 0) {
        log_error("%s", err.message);
        return EXIT_FAILURE;
    }
    printf("Restored. Start it with: bothy serve --data-dir %s\n", data_dir);
    return EXIT_SUCCESS;
}
