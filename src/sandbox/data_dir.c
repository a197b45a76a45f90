#include "base/fs.h"
#include "base/text.h"
#include "sandbox/internal.h"

#include <grp.h>
#include <sys/file.h>
#include <sys/prctl.h>

#define FORMAT "bothy data 1\n"

static int check_format(int fd, const char *path, struct error *err)
{
    cleanup(buf_done) struct buf format = { .limit = 256 };
    if (file_read(fd, "format", &format, err) < 0 && err->code != ENOENT)
        return error_wrap(err, "in %s", path);
    if (format.len == 0)
        return file_write(fd, "format", FORMAT, strlen(FORMAT), 0644, err);
    if (!streq(format.data, FORMAT))
        return error_set(err, ENOTSUP, "%s was made by a newer bothy, or by another program", path);
    return 0;
}

int data_dir_claim(const char *path, struct error *err)
{
    if (dir_make(AT_FDCWD, path, 0700, err) < 0)
        return error_code(err);
    cleanup(fd_done) int fd = open(path, O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "open %s", path);
    /* On a description of its own, which the jail does not share: the lock ends with the daemon. */
    cleanup(fd_done) int lock = openat(fd, ".", O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? error_set(err, EBUSY, "another bothy server is already using %s", path)
                   : error_sys(err, "lock %s", path);
    if (check_format(fd, path, err) < 0)
        return error_code(err);
    take_fd(&lock);
    return take_fd(&fd);
}

static int drop_root(int dir, struct error *err)
{
    if (fchown(dir, ID_DAEMON, ID_DAEMON) < 0 || setgroups(0, NULL) < 0 ||
        setresgid(ID_DAEMON, ID_DAEMON, ID_DAEMON) < 0 ||
        setresuid(ID_DAEMON, ID_DAEMON, ID_DAEMON) < 0)
        return error_sys(err, "give up root");
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    prctl(PR_SET_DUMPABLE, 1); /* the sanitizers read this process's /proc entries */
#endif
    return 0;
}

int data_dir_enter(int data_fd, struct error *err)
{
    umask(077);
    if (dir_make(data_fd, "daemon", 0700, err) < 0)
        return error_code(err);
    cleanup(fd_done) int dir = openat(data_fd, "daemon", O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (dir < 0 || fchdir(dir) < 0)
        return error_sys(err, "enter the daemon's directory");
    if (geteuid() == 0 && drop_root(dir, err) < 0)
        return error_code(err);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_sys(err, "forbid new privileges");
    if (dir_make(AT_FDCWD, "mementos", 0700, err) < 0)
        return error_code(err);
    return dir_make(AT_FDCWD, "sockets", 0700, err);
}
