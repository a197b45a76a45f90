#include "base/fs.h"
#include "base/text.h"
#include "filter/filter.h"
#include "sandbox/backup/backup.h"
#include "sandbox/internal.h"

#include <grp.h>
#include <sys/file.h>
#include <sys/prctl.h>

#define FORMAT "bothy data 1\n"
#define RESTORING "bothy restore, unfinished\n"

static int check_format(int fd, const char *path, struct error *err)
{
    cleanup(buf_done) struct buf format = { .limit = 256 };
    if (file_read(fd, "format", &format, err) < 0 && err->code != ENOENT)
        return error_wrap(err, "in %s", path);
    if (format.len == 0)
        return file_write(fd, "format", FORMAT, strlen(FORMAT), 0644, err);
    if (streq(format.data, RESTORING))
        return error_set(err, ENOTSUP, "a restore into %s was cut off: empty it, and restore again",
                         path);
    if (!streq(format.data, FORMAT))
        return error_set(err, ENOTSUP, "%s was made by a newer bothy, or by another program", path);
    return 0;
}

/* On a description of its own, which the jail does not share: the lock ends with the daemon. */
static int take_lock(int fd, const char *path, struct error *err)
{
    cleanup(fd_done) int lock = openat(fd, ".", O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? error_set(err, EBUSY, "another bothy server is already using %s", path)
                   : error_sys(err, "lock %s", path);
    return take_fd(&lock);
}

int data_dir_claim(const char *path, struct error *err)
{
    if (dir_make(AT_FDCWD, path, 0700, err) < 0)
        return error_code(err);
    cleanup(fd_done) int fd = open(path, O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "open %s", path);
    cleanup(fd_done) int lock = take_lock(fd, path, err);
    if (lock < 0 || check_format(fd, path, err) < 0)
        return error_code(err);
    take_fd(&lock);
    return take_fd(&fd);
}

/* A new file system has a lost+found, and is empty all the same. */
static int check_empty(int fd, const char *path, struct error *err)
{
    cleanup(dir_done) DIR *dir = dir_open(fd, ".");
    for (struct dirent *entry; dir && (entry = dir_next(dir));)
        if (!streq(entry->d_name, "lost+found"))
            return error_set(err, ENOTEMPTY, "%s is not empty: restore into a new directory", path);
    return !dir || errno ? error_sys(err, "list %s", path) : 0;
}

int data_dir_reserve(const char *path, struct reservation *ret, struct error *err)
{
    bool made = mkdir(path, 0700) == 0;
    if (!made && errno != EEXIST)
        return error_sys(err, "make %s", path);
    cleanup(fd_done) int fd = open(path, O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "open %s", path);
    cleanup(fd_done) int lock = take_lock(fd, path, err);
    if (lock < 0 || check_empty(fd, path, err) < 0 ||
        file_replace(fd, "format", RESTORING, strlen(RESTORING), 0644, err) < 0)
        return error_code(err);
    *ret = (struct reservation){ path, take_fd(&fd), take_fd(&lock), made };
    return 0;
}

int data_dir_complete(const struct reservation *dir, struct error *err)
{
    if (syncfs(dir->fd) < 0)
        return error_sys(err, "sync %s", dir->path);
    return file_replace(dir->fd, "format", FORMAT, strlen(FORMAT), 0644, err);
}

int data_dir_abandon(const struct reservation *dir, struct error *err)
{
    static const char *const names[] = { "jail", "daemon", "format" };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (tree_remove(dir->fd, names[i], err) < 0)
            return error_wrap(err, "empty %s again", dir->path);
    return dir->made && rmdir(dir->path) < 0 ? error_sys(err, "remove %s", dir->path) : 0;
}

static int drop_root(int dir, struct error *err)
{
    /* A change of ids clears the signal that ties it to its parent. */
    int death_signal = 0;
    pid_t parent = getppid();
    prctl(PR_GET_PDEATHSIG, &death_signal);
    if (fchown(dir, ID_DAEMON, ID_DAEMON) < 0 || setgroups(0, NULL) < 0 ||
        setresgid(ID_DAEMON, ID_DAEMON, ID_DAEMON) < 0 ||
        setresuid(ID_DAEMON, ID_DAEMON, ID_DAEMON) < 0)
        return error_sys(err, "give up root");
    if (death_signal && (prctl(PR_SET_PDEATHSIG, death_signal) < 0 || getppid() != parent))
        return error_set(err, ESRCH, "the server's parent has gone");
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
    if (filter_load_daemon(err) < 0 || dir_make(AT_FDCWD, "mementos", 0700, err) < 0)
        return error_code(err);
    return dir_make(AT_FDCWD, "sockets", 0700, err);
}
