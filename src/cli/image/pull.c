#include "base/fs.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/image/image.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Waits until this program and skopeo have both closed the lifeline, or died. */
static _Noreturn void clear_away(int lifeline, const char *path)
{
    setsid();
    fds_close_except(&lifeline, 1);
    while (read(lifeline, (char[1]){ 0 }, 1) < 0 && errno == EINTR)
        continue;
    struct error err;
    _exit(tree_remove(AT_FDCWD, path, &err) < 0);
}

int download_begin(char path[static PATH_MAX], struct download *download, struct error *err)
{
    /* Images are large, /tmp is often memory, and skopeo reads a colon as the path's end. */
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent && !strchr(parent, ':') ? parent : "/var/tmp";
    int ends[2];
    if (!text_format(path, PATH_MAX, "%s/bothy-pull-XXXXXX", parent) || !mkdtemp(path))
        return error_sys(err, "make a directory in %s", parent);
    if (pipe(ends) == 0) {
        download->janitor = fork();
        if (download->janitor == 0)
            clear_away(ends[0], path);
        close(ends[0]);
        download->lifeline = ends[1];
    }
    if (download->janitor <= 0 || (download->dir_fd = open(path, O_DIRECTORY | O_CLOEXEC)) < 0) {
        error_format_errno(err, "prepare %s", path);
        rmdir(path);
        return error_code(err);
    }
    return 0;
}

static int run_skopeo(char **argv, struct error *err)
{
    pid_t pid = fork();
    if (pid == 0) {
        signal(SIGPIPE, SIG_DFL);
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0)
            execvp(argv[0], argv);
        _exit(EXIT_NOT_FOUND);
    }
    int status;
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return error_sys(err, "run skopeo");
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NOT_FOUND)
        return error_set(err, ENOENT, "pulling needs skopeo: run `sudo apt-get install skopeo`");
    return status == 0 ? 0 : error_set(err, EIO, "skopeo could not fetch the image");
}

int download_image(const char *reference, bool insecure, struct download *download,
                   struct error *err)
{
    char path[PATH_MAX], from[PATH_MAX], to[PATH_MAX + 16];
    if (!text_format(from, sizeof(from), "%s%s",
                     text_after(reference, "docker://") ? "" : "docker://", reference))
        return error_set(err, EINVAL, "the image's reference is too long");
    if (download_begin(path, download, err) < 0)
        return error_code(err);
    text_format(to, sizeof(to), "oci:%s:pulled", path);
    return run_skopeo((char *[]){ "skopeo", "copy", "--remove-signatures", from, to,
                                  insecure ? "--src-tls-verify=false" : NULL, NULL },
                      err);
}

void download_done(struct download *download)
{
    fd_done(&download->dir_fd);
    fd_done(&download->lifeline);
    if (download->janitor > 0)
        TEMP_FAILURE_RETRY(waitpid(download->janitor, NULL, 0));
}
