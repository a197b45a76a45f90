#include "jail/instance.h"

#include "base/fs.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "jail/curfew.h"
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
    bool paused; /* set after a freeze and cleared before a thaw, so never wrongly true */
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
        cleanup(fd_done) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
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

static bool is_alive(const struct record *record)
{
    return record->started != 0 && start_time(record->pid) == record->started;
}

static struct freezer freezer_of(const struct cgroups *cgroups, const struct record *record)
{
    struct freezer freezer = { .cgroups = cgroups, .first = record->pid };
    text_format(freezer.cgroup, sizeof(freezer.cgroup), "%s/%s", record->group, record->token);
    return freezer;
}

/* Killing the first process of a PID namespace kills the rest, and it is the last to go. */
static int kill_all(const struct cgroups *cgroups, const struct record *record, int *ret_mounts,
                    struct error *err)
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
    /* On v1 the frozen do not die. */
    struct freezer freezer = freezer_of(cgroups, record);
    if (!cgroups->v2 && cgroups_with(cgroups, CGROUP_FREEZER) && freezer_thaw(&freezer, err) < 0)
        return error_code(err);
    if (curfew_await_death(cgroups, freezer.cgroup, pidfd, clock_ms() + DEATH_WAIT_MS, err) < 0)
        return error_wrap(err, "wait for process %d to die", record->pid);
    return 0;
}

static int release(const struct cgroups *cgroups, const struct record *record, struct error *err)
{
    char layers[64];
    text_format(layers, sizeof(layers), "spares/%s", record->token);
    if (cgroup_remove(cgroups, freezer_of(cgroups, record).cgroup, err) < 0)
        return error_code(err);
    return tree_remove(AT_FDCWD, layers, err);
}

/* What the overlays' next mount would have to remove, while a caller waits. */
static void clear_work(const char *files)
{
    static const char *const dirs[] = { "root.work/work", "usr.work/work" };
    for (size_t i = 0; i < ARRAY_LEN(dirs); i++) {
        char path[PATH_MAX];
        text_format(path, sizeof(path), "%s/%s", files, dirs[i]);
        rmdir(path);
    }
}

/* A record takes an inode, and a disk that has none must still let a sandbox be removed. No record
 * means no mount, so its overlays' empty work directories can go first. */
static int lock_to_remove(const char *path, const char *files, struct error *err)
{
    int fd = lock_record(path, err);
    if (fd != -ENOSPC)
        return fd;
    char work[PATH_MAX];
    text_format(work, sizeof(work), "%s/root.work", files);
    clear_work(files);
    rmdir(work);
    return lock_record(path, err);
}

int instance_end(const struct cgroups *cgroups, const char *name, struct ending how,
                 struct error *err)
{
    char path[PATH_MAX], files[PATH_MAX];
    text_format(path, sizeof(path), "awake/%s", name);
    text_format(files, sizeof(files), "sandboxes/%s", name);
    cleanup(fd_done) int fd =
        how.remove_files ? lock_to_remove(path, files, err) : lock_record(path, err);
    if (fd < 0)
        return fd;
    struct record record;
    if (read_record(fd, &record) &&
        (kill_all(cgroups, &record, how.ret_mounts, err) < 0 || release(cgroups, &record, err) < 0))
        return error_code(err);
    if (!how.remove_files)
        clear_work(files);
    if (how.seal_as && layer_seal(files, how.seal_as, err) < 0)
        return error_code(err);
    if (how.remove_files && tree_remove(AT_FDCWD, files, err) < 0)
        return error_code(err);
    return unlink(path) < 0 ? error_sys(err, "remove %s", path) : 0;
}

/* A hold that has frozen nothing yet. */
static int lock_instance(const struct cgroups *cgroups, const char *id, struct hold *ret,
                         struct error *err)
{
    char path[PATH_MAX];
    text_format(path, sizeof(path), "awake/%s", id);
    int fd = lock_record(path, err);
    if (fd < 0)
        return fd;
    *ret = (struct hold){ .record = fd };
    text_copy(ret->id, sizeof(ret->id), id);
    struct record record;
    if (read_record(fd, &record) && is_alive(&record)) {
        ret->running = true;
        ret->paused = record.paused;
        ret->freezer = freezer_of(cgroups, &record);
    }
    return 0;
}

int instance_hold(const struct cgroups *cgroups, const char *id, struct hold *ret,
                  struct error *err)
{
    cleanup(instance_release) struct hold hold = HOLD_NONE;
    if (lock_instance(cgroups, id, &hold, err) < 0 ||
        (hold.running && freezer_freeze(&hold.freezer, err) < 0))
        return error_code(err);
    *ret = hold;
    hold = HOLD_NONE;
    return 0;
}

void instance_release(struct hold *hold)
{
    if (hold->record < 0)
        return;
    struct error err;
    if (hold->running && !hold->paused && freezer_thaw(&hold->freezer, &err) < 0)
        log_error("sandbox %s: %s", hold->id, err.message);
    dir_done(&hold->freezer.proc);
    char path[64];
    text_format(path, sizeof(path), "awake/%s", hold->id);
    if (lseek(hold->record, 0, SEEK_END) == 0) /* it was made only to be locked */
        unlink(path);
    flock(hold->record, LOCK_UN); /* the holder's children may have copies */
    fd_done(&hold->record);
}

int instance_set_paused(const struct cgroups *cgroups, const char *id, bool paused,
                        struct error *err)
{
    cleanup(instance_release) struct hold hold = HOLD_NONE;
    if (lock_instance(cgroups, id, &hold, err) < 0)
        return error_code(err);
    if (!hold.running)
        return error_set(err, ESRCH, "the sandbox has no processes");
    if (paused && freezer_freeze(&hold.freezer, err) < 0)
        return error_code(err);
    if (pwrite(hold.record, &paused, sizeof(paused), offsetof(struct record, paused)) < 0)
        return error_sys(err, "write the sandbox's record");
    hold.paused = paused;
    return paused ? 0 : freezer_thaw(&hold.freezer, err);
}

/* Whether `name` is a sandbox that runs, and not a spare. */
static bool peek(const char *name, struct record *ret)
{
    char path[PATH_MAX];
    text_format(path, sizeof(path), "awake/%s", name);
    cleanup(fd_done) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read_record(fd, ret) && !streq(name, ret->token) && is_alive(ret);
}

pid_t instance_first(const char *id)
{
    struct record record;
    return peek(id, &record) ? record.pid : 0;
}

void instance_reclaim(const struct cgroups *cgroups, const char *id)
{
    struct record record;
    if (peek(id, &record))
        cgroup_reclaim(cgroups, freezer_of(cgroups, &record).cgroup);
}

int instance_gauge(const struct cgroups *cgroups, const char *id, struct jail_gauges *ret,
                   struct error *err)
{
    struct record record;
    if (!peek(id, &record))
        return error_set(err, ESRCH, "the sandbox has no processes");
    return cgroup_gauge(cgroups, freezer_of(cgroups, &record).cgroup, ret, err);
}

int instances_thaw(const struct cgroups *cgroups, struct error *err)
{
    cleanup(dir_done) DIR *dir = dir_open(AT_FDCWD, "awake");
    if (!dir)
        return error_sys(err, "open awake");
    dir_foreach(entry, dir) {
        cleanup(instance_release) struct hold hold = HOLD_NONE;
        if (instance_first(entry->d_name) && lock_instance(cgroups, entry->d_name, &hold, err) < 0)
            return error_code(err);
    }
    return 0;
}

int instances_sweep(const struct cgroups *cgroups, bool all, struct error *err)
{
    cleanup(dir_done) DIR *dir = dir_open(AT_FDCWD, "awake");
    if (!dir)
        return error_sys(err, "open awake");
    if (!all && instances_thaw(cgroups, err) < 0)
        return error_code(err);
    int running = 0;
    dir_foreach(entry, dir) {
        if (!all && instance_first(entry->d_name))
            running++;
        else if (instance_end(cgroups, entry->d_name, (struct ending){ 0 }, err) < 0)
            return error_code(err);
    }
    return running;
}
