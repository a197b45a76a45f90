#include "cli/repair/git.h"

#include "base/fs.h"
#include "base/text.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define GIT_SECONDS_MAX 600
#define GIT_ARGS_MAX 32
#define HASH_DIGITS 40
#define REMOTE_PROTOCOLS "https:http:ssh:git"

bool git_is_url(const char *text)
{
    size_t host = strcspn(text, ":/");
    return host > 0 && text[host] == ':' &&
           (text_after(text + host, "://") || text_after(text + host, "::") ||
            memchr(text, '@', host));
}

bool git_has_repository(int dir_fd, bool or_above)
{
    char path[PATH_MAX];
    struct stat st, below = { 0 };
    for (char *end = stpcpy(path, "."); end < path + sizeof(path) - 8; end = stpcpy(end, "/..")) {
        if (fstatat(dir_fd, path, &st, 0) < 0 || st.st_ino == below.st_ino ||
            (below.st_ino && (!or_above || st.st_dev != below.st_dev)))
            break;
        below = st;
        memcpy(end, "/.git", sizeof("/.git"));
        if (faccessat(dir_fd, path, F_OK, 0) == 0)
            return true;
    }
    return false;
}

static _Noreturn void become_git(int dir_fd, const char *protocols, const char *const *args,
                                 int out_fd, int errors_fd)
{
    /* Inside a hook these are set, for some other repository. */
    static const char *const unwanted[] = {
        "GIT_DIR",        "GIT_WORK_TREE",        "GIT_INDEX_FILE",
        "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_LITERAL_PATHSPECS",
    };
    const char *argv[GIT_ARGS_MAX] = { "git", "-c", "core.hooksPath=/dev/null", "-c",
                                       "core.fsmonitor=false" };
    for (size_t i = 5; *args && i < GIT_ARGS_MAX - 1; i++)
        argv[i] = *args++;
    for (size_t i = 0; i < ARRAY_LEN(unwanted); i++)
        unsetenv(unwanted[i]);
    signal(SIGPIPE, SIG_DFL);
    alarm(GIT_SECONDS_MAX);
    if (setenv("GIT_ALLOW_PROTOCOL", protocols, 1) == 0 && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 &&
        fchdir(dir_fd) == 0 && dup2(out_fd, STDOUT_FILENO) >= 0 &&
        dup2(errors_fd, STDERR_FILENO) >= 0)
        execvp(argv[0], (char **)argv);
    _exit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_FAILURE);
}

static int git_failed(int status, int errors_fd, struct error *err)
{
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        return error_set(err, EINVAL, "git took more than %d s", GIT_SECONDS_MAX);
    char said[ERROR_MESSAGE_MAX / 2];
    ssize_t len = pread(errors_fd, said, sizeof(said), 0);
    if (len <= 0 && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NOT_FOUND)
        return error_set(err, ENOEXEC,
                         "reading a repository needs git: `sudo apt-get install git`");
    while (len > 0 && said[len - 1] == '\n')
        len--;
    return error_set(err, EINVAL, "git failed: %.*s", (int)MAX(len, 0), said);
}

static int run_with(int dir_fd, const char *protocols, const char *const *args, struct buf *out,
                    struct error *err)
{
    cleanup(fd_done) int out_fd = memfd_create("out", MFD_CLOEXEC);
    cleanup(fd_done) int errors_fd = memfd_create("errors", MFD_CLOEXEC);
    pid_t pid = out_fd < 0 || errors_fd < 0 ? -1 : fork();
    if (pid == 0)
        become_git(dir_fd, protocols, args, out_fd, errors_fd);
    int status;
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 ||
        lseek(out_fd, 0, SEEK_SET) < 0)
        return error_sys(err, "run git");
    if (status != 0)
        return git_failed(status, errors_fd, err);
    return out && buf_read_all(out, out_fd, err) < 0 ? error_wrap(err, "git's list of files") : 0;
}

int git_ask(int dir_fd, const char *const *args, struct buf *out, struct error *err)
{
    return run_with(dir_fd, "", args, out, err);
}

int git_fetch(const char *url, const char *ref, struct download *into, struct error *err)
{
    ref = ref ?: "HEAD";
    if (!*ref || strchr("-+", *ref) || strpbrk(ref, ":* "))
        return error_set(err, EINVAL, "\"%s\" is not a branch, a tag or a commit", ref);
    /* A server knows commits only by their whole names, so a short one takes all the history. */
    size_t digits = strspn(ref, HEX_DIGITS);
    bool is_short = !ref[digits] && digits >= 7 && digits < HASH_DIGITS;
    /* A remote repository must not name this machine's files as its submodules. */
    const char *protocols =
        text_after(url, "file://") ? REMOTE_PROTOCOLS ":file" : REMOTE_PROTOCOLS;
    const char *const steps[][8] = {
        { "init", "-q", "--template=" },
        { "remote", "add", "--", "origin", url },
        { "fetch", "-q", is_short ? "--tags" : "--depth=1", "origin", is_short ? NULL : ref },
        { "checkout", "-q", "--detach", is_short ? ref : "FETCH_HEAD", "--" },
        { "submodule", "update", "-q", "--init", "--recursive", "--checkout" },
    };
    char path[PATH_MAX];
    if (download_begin(path, into, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < ARRAY_LEN(steps); i++)
        if (run_with(into->dir_fd, protocols, steps[i], NULL, err) < 0)
            return error_wrap(err, "fetch the repository");
    return 0;
}
