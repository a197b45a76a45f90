#include "jail/instance.h"

#include "base/fs.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "jail/layer.h"

#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/syscall.h>

#define RECORD_VERSION 1
#define DEATH_WAIT_MS 60000

struct record {
    uint32_t version;
    pid_t pid;
    uint64_t started; /* in clock ticks since boot: tells a reused pid from ours */
    char token[ID_SIZE];
    char group[JAIL_GROUP_SIZE];
};

/* 0 if there is no such process, or only its zombie. */
static uint64_t start_time(pid_t pid)
{
    char path[32];
    text_format(path, sizeof(path), "/proc/%d/stat", pid);
    cleanup(buf_done) struct buf stat = { .limit = 4 * KIB };
    struct error ignored;
    if (file_read(AT_FDCWD, path, &stat, &ignored) < 0)
        return 0;
    /* The twenty-second field. The second is a name, in brackets, that may hold anything. */
    const char *at = strrchr(buf_str(&stat), ')');
    if (at && text_after(at, ") Z"))
        return 0;
    for (int field = 2; at && field < 22; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

int instance_record(const char *token, const char *group, pid_t pid, struct error *err)
{
    struct record record = { RECORD_VERSION, pid, start_time(pid) };
    text_copy(record.token, sizeof(record.token), token);
    text_copy(record.group, sizeof(record.group), group);
    char path[64];
    text_format(path, sizeof(path), "awake/%s", token);
    return file_write(AT_FDCWD, path, &record, sizeof(record), 0600, err);
}

int instance_assign(const char *token, const char *id, struct error *err)
{
    char from[64], to[64];
    text_format(from, sizeof(from), "awake/%s", token);
    text_format(to, sizeof(to), "awake/%s", id);
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) < 0)
        return error_sys(err, "claim the sandbox");
    return 0;
}

/* Opens and locks a record, making an empty one if need be, which keeps a start out meanwhile. */
static int lock_record(const char *path, struct error *err)
{
    for (;;) {
        cleanup(fd_done) int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
        struct stat st;
        if (fd < 0 || flock(fd, LOCK_EX) < 0 || fstat(fd, &st) < 0)
            return error_sys(err, "lock %s", path);
        if (st.st_nlink > 0)
            return take_fd(&fd);
    }
}

static bool read_record(int fd, struct record *ret)
{
    return read(fd, ret, sizeof(*ret)) == sizeof(*ret) && ret->version == RECORD_VERSION;
}

/* Killing the first process of a PID namespace kills the rest, and it is the last to go. */
static int kill_all(const struct record *record, int *ret_mounts, struct error *err)
{
    cleanup(fd_done) int pidfd = (int)syscall(SYS_pidfd_open, record->pid, 0);
    if (pidfd < 0 && errno != ESRCH && errno != EINVAL && errno != ENOENT)
        return error_sys(err, "open process %d", record->pid);
    if (pidfd < 0 || start_time(record->pid) != record->started)
        return 0;
    if (ret_mounts) {
        char path[32];
        text_format(path, sizeof(path), "/proc/%d/ns/mnt", record->pid);
        *ret_mounts = open(path, O_RDONLY | O_CLOEXEC);
    }
    if (syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0) < 0 && errno != ESRCH)
        return error_sys(err, "kill process %d", record->pid);
    if (fd_wait(pidfd, POLLIN, clock_ms() + DEATH_WAIT_MS, err) < 0)
        return error_wrap(err, "wait for process %d to die", record->pid);
    return 0;
}

static int release(const struct cgroups *cgroups, const struct record *record, struct error *err)
{
    char cgroup[CGROUP_NAME_SIZE], layers[64];
    text_format(cgroup, sizeof(cgroup), "%s/%s", record->group, record->token);
    text_format(layers, sizeof(layers), "spares/%s", record->token);
    return cgroup_remove(cgroups, cgroup, err) < 0 ? error_code(err)
                                                   : tree_remove(AT_FDCWD, layers, err);
}

int instance_end(const struct cgroups *cgroups, const char *name, struct ending how,
                 struct error *err)
{
    char path[PATH_MAX], files[PATH_MAX];
    text_format(path, sizeof(path), "awake/%s", name);
    text_format(files, sizeof(files), "sandboxes/%s", name);
    cleanup(fd_done) int fd = lock_record(path, err);
    if (fd < 0)
        return fd;
    struct record record;
    if (read_record(fd, &record) &&
        (kill_all(&record, how.ret_mounts, err) < 0 || release(cgroups, &record, err) < 0))
        return error_code(err);
    if (how.seal_as && layer_seal(files, how.seal_as, err) < 0)
        return error_code(err);
    if (how.remove_files && tree_remove(AT_FDCWD, files, err) < 0)
        return error_code(err);
    return unlink(path) < 0 ? error_sys(err, "remove %s", path) : 0;
}

int instance_hold(const struct cgroups *cgroups, const char *id, struct hold *ret,
                  struct error *err)
{
    cleanup(instance_release) struct hold hold = HOLD_NONE;
    text_format(hold.path, sizeof(hold.path), "awake/%s", id);
    if ((hold.record = lock_record(hold.path, err)) < 0)
        return hold.record;
    struct record record;
    if (read_record(hold.record, &record)) {
        *hold.path = '\0';
        hold.frozen_in = cgroups;
        text_format(hold.cgroup, sizeof(hold.cgroup), "%s/%s", record.group, record.token);
        if (cgroup_freeze(cgroups, hold.cgroup, true, err) < 0)
            return error_code(err);
    }
    *ret = hold;
    hold = HOLD_NONE;
    return 0;
}

void instance_release(struct hold *hold)
{
    struct error err;
    if (hold->frozen_in && cgroup_freeze(hold->frozen_in, hold->cgroup, false, &err) < 0)
        log_warn("%s", err.message);
    if (hold->record >= 0 && *hold->path)
        unlink(hold->path);
    fd_done(&hold->record);
    *hold = HOLD_NONE;
}

static bool is_running_sandbox(int dir_fd, const char *name)
{
    cleanup(fd_done) int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
    struct record record;
    return read_record(fd, &record) && !streq(name, record.token) && record.started != 0 &&
           start_time(record.pid) == record.started;
}

int instances_sweep(const struct cgroups *cgroups, bool all, struct error *err)
{
    cleanup(dir_done) DIR *dir = dir_open(AT_FDCWD, "awake");
    if (!dir)
        return error_sys(err, "open awake");
    int running = 0;
    dir_foreach(entry, dir) {
        if (!all && is_running_sandbox(dirfd(dir), entry->d_name))
            running++;
        else if (instance_end(cgroups, entry->d_name, (struct ending){ 0 }, err) < 0)
            return error_code(err);
    }
    return running;
}
