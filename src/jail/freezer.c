#include "jail/freezer.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "jail/graft.h"
#include "jail/members.h"

#include <signal.h>
#include <sys/syscall.h>

#define PAUSE_MIN_US 10
#define PAUSE_MAX_US 10000
#define BUCKET_WAIT_MS 250
#define PID_LIST_MAX (16 * MIB) /* the kernel's limit on pids, four bytes each */

static const struct {
    const char *knob, *freeze, *thaw, *report, *frozen;
} dialects[] = {
    [false] = { "freezer.state", "FROZEN", "THAWED", "freezer.state", "FROZEN" },
    [true] = { "cgroup.freeze", "1", "0", "cgroup.events", "frozen 1" },
};

int freezer_set_home(const struct cgroups *cgroups, bool frozen, struct error *err)
{
    const __typeof__(*dialects) *dialect = &dialects[cgroups->v2];
    return knob_write(cgroups_with(cgroups, CGROUP_FREEZER)->fd, dialect->knob, err, "%s",
                      frozen ? dialect->freeze : dialect->thaw);
}

/* These three return 1 once all is still. */
static int set_cgroup(const struct freezer *freezer, const struct hierarchy *h, bool frozen,
                      struct error *err)
{
    const __typeof__(*dialects) *dialect = &dialects[freezer->cgroups->v2];
    char path[PATH_MAX];
    text_format(path, sizeof(path), "%s/%s", freezer->cgroup, dialect->knob);
    int r = knob_write(h->fd, path, err, "%s", frozen ? dialect->freeze : dialect->thaw);
    if (r < 0 || !frozen)
        return r;
    cleanup(buf_done) struct buf report = { .limit = 4 * KIB };
    text_format(path, sizeof(path), "%s/%s", freezer->cgroup, dialect->report);
    if (file_read(h->fd, path, &report, err) < 0)
        return error_code(err);
    return strstr(buf_str(&report), dialect->frozen) != NULL;
}

/* In one of `states`, which are the letters of /proc/PID/stat. */
static bool has_thread(int process_fd, const char *states)
{
    cleanup(dir_done) DIR *threads = dir_open(process_fd, "task");
    if (!threads)
        return false;
    dir_foreach(entry, threads) {
        char path[NAME_MAX + 8];
        text_format(path, sizeof(path), "%s/stat", entry->d_name);
        cleanup(buf_done) struct buf stat = { .limit = 4 * KIB };
        struct error gone;
        if (file_read(dirfd(threads), path, &stat, &gone) < 0)
            continue;
        const char *state = strrchr(buf_str(&stat), ')');
        if (state && strlen(state) > 2 && strchr(states, state[2]))
            return true;
    }
    return false;
}

/* Parents stop first and continue last, or a shell would see its job stop. */
static int signal_all(struct freezer *freezer, bool stop, struct error *err)
{
    DIR *proc = freezer->proc = freezer->proc ? freezer->proc : members_open(freezer->first);
    if (!proc)
        return error_sys(err, "list the sandbox's processes");
    rewinddir(proc);
    cleanup(buf_done) struct buf list = { .limit = PID_LIST_MAX };
    uint64_t pid;
    dir_foreach(entry, proc)
        if (text_to_u64(entry->d_name, INT32_MAX, &pid))
            buf_add(&list, &(pid_t){ (pid_t)pid }, sizeof(pid_t));
    if (buf_check(&list, err) < 0)
        return error_code(err);

    bool still = true;
    for (size_t i = 0, count = list.len / sizeof(pid_t); i < count; i++) {
        char path[16];
        text_format(path, sizeof(path), "%d", ((pid_t *)list.data)[stop ? i : count - 1 - i]);
        cleanup(fd_done) int fd = openat(dirfd(proc), path, O_DIRECTORY | O_CLOEXEC);
        /* Not 'D', in which the parent of a stopped vfork() stays for good. */
        if (fd < 0 || (stop && has_thread(fd, "RS")))
            still = false; /* one that has gone may have left a child that is not listed */
        if (fd >= 0 && syscall(SYS_pidfd_send_signal, fd, stop ? SIGSTOP : SIGCONT, NULL, 0) < 0 &&
            errno != ESRCH)
            return error_sys(err, "signal the sandbox's process %s", path);
    }
    return still;
}

static int set(struct freezer *freezer, bool frozen, struct error *err)
{
    const struct hierarchy *h = cgroups_with(freezer->cgroups, CGROUP_FREEZER);
    int r = h ? set_cgroup(freezer, h, frozen, err) : signal_all(freezer, frozen, err);
    return r == -ENOENT ? 1 : r;
}

int freezer_thaw(struct freezer *freezer, struct error *err)
{
    return set(freezer, false, err) < 0 ? error_wrap(err, "thaw the sandbox") : 0;
}

/* A process cannot freeze while it waits for a mounted bucket, which may take for ever. It does so
 * as that call returns, so it is as good as frozen. */
static bool only_waits_for_bucket(const struct freezer *freezer)
{
    cleanup(dir_done) DIR *proc =
        graft_present(freezer->first) ? members_open(freezer->first) : NULL;
    uint64_t pid;
    for (struct dirent *entry; proc && (entry = dir_next(proc));) {
        if (!text_to_u64(entry->d_name, INT32_MAX, &pid))
            continue;
        cleanup(fd_done) int fd = openat(dirfd(proc), entry->d_name, O_DIRECTORY | O_CLOEXEC);
        if (has_thread(fd, "R"))
            return false;
    }
    return proc != NULL;
}

/* By looking: v1 announces nothing, and v2 at most once in 10 ms. */
int freezer_freeze(struct freezer *freezer, struct error *err)
{
    int64_t began = clock_ms(), deadline = began + FREEZE_WAIT_MS;
    int r;
    for (unsigned pause = PAUSE_MIN_US; (r = set(freezer, true, err)) == 0 && clock_ms() < deadline;
         pause = MIN(pause * 2, PAUSE_MAX_US)) {
        if (clock_ms() > began + BUCKET_WAIT_MS && only_waits_for_bucket(freezer))
            return 0;
        usleep(pause);
    }
    if (r > 0)
        return 0;
    if (r == 0)
        error_format(err, EBUSY, "a process has been busy in the kernel for %d s",
                     FREEZE_WAIT_MS / 1000);
    struct error second;
    if (freezer_thaw(freezer, &second) < 0)
        *err = second;
    return error_wrap(err, "freeze the sandbox");
}
