#include "jail/curfew.h"

#include "base/fs.h"
#include "base/io.h"
#include "base/text.h"
#include "jail/freezer.h"
#include "wire/curfew.h"

#include <signal.h>
#include <sys/mman.h>

#define CURFEW_FILE "curfew.1" /* never replaced: the guests of earlier jails have it mapped */
#define LOOK_MS 20
#define PID_LIST_MAX (32 * MIB)

static struct curfew *curfew;
static bool frozen;

int curfew_file(int access, struct error *err)
{
    int fd = open(CURFEW_FILE, access | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? error_sys(err, "open " CURFEW_FILE) : fd;
}

int curfew_open(const struct cgroups *cgroups, struct error *err)
{
    if (!cgroups_with(cgroups, CGROUP_FREEZER))
        return error_set(err, ENOTSUP,
                         "a node of a cluster needs cgroups, to freeze its sandboxes. `bothy "
                         "doctor` says how to get them");
    cleanup(fd_done) int fd = curfew_file(O_RDWR, err);
    if (fd < 0)
        return fd;
    if ((errno = posix_fallocate(fd, 0, sizeof(*curfew))))
        return error_sys(err, "make " CURFEW_FILE);
    void *mapped = mmap(NULL, sizeof(*curfew), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return error_sys(err, "map " CURFEW_FILE);
    curfew = mapped;
    curfew->freeze_ms = 0;
    madvise(mapped, sizeof(*curfew), MADV_DONTFORK); /* workers handle what users have sent */
    return 0;
}

static int set_frozen(const struct cgroups *cgroups, bool wanted, struct error *err)
{
    if (cgroups->count > 0 && freezer_set_home(cgroups, wanted, err) < 0)
        return error_wrap(err, "%s the sandboxes", wanted ? "freeze" : "thaw");
    frozen = wanted;
    return 0;
}

int curfew_impose(const struct cgroups *cgroups, struct error *err)
{
    return curfew ? set_frozen(cgroups, true, err) : 0;
}

static int64_t time_left(void)
{
    int64_t now = clock_boot_ms(), freeze_ms = curfew->freeze_ms;
    return freeze_ms > now ? MIN(freeze_ms - now, INT32_MAX) : 0;
}

int curfew_keep(const struct cgroups *cgroups, int64_t *ret_due, struct error *err)
{
    *ret_due = NEVER;
    if (!curfew)
        return 0;
    int64_t now = clock_ms(), left = time_left();
    *ret_due = now + (left ? left : LOOK_MS);
    return frozen == !left ? 0 : set_frozen(cgroups, !left, err);
}

int curfew_check(struct error *err)
{
    if (curfew && time_left() == 0)
        return error_set(err, ECOMM, "this node has lost touch with the database");
    return 0;
}

/* Each is killed before it is let out, so that it runs no more of its own code. */
static int evict_if_frozen(const struct hierarchy *freezer, const char *name, struct error *err)
{
    char path[PATH_MAX];
    text_format(path, sizeof(path), "%s/cgroup.procs", name);
    cleanup(buf_done) struct buf text = { .limit = PID_LIST_MAX };
    if (file_read(freezer->fd, "freezer.self_freezing", &text, err) < 0)
        return error_code(err);
    if (*buf_str(&text) != '1')
        return 0;
    buf_clear(&text);
    if (file_read(freezer->fd, path, &text, err) < 0)
        return error_code(err);
    uint64_t pid;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        if (text_to_u64(line, INT32_MAX, &pid) && pid > 0 && kill((pid_t)pid, SIGKILL) == 0 &&
            knob_write(freezer->fd, "../cgroup.procs", err, "%s", line) < 0 && err->code != ESRCH)
            return error_code(err);
    return 0;
}

/* On v1 the frozen do not die, and none can be thawed but by leaving the home. */
int curfew_await_death(const struct cgroups *cgroups, const char *name, int pidfd, int64_t deadline,
                       struct error *err)
{
    const struct hierarchy *freezer = cgroups_with(cgroups, CGROUP_FREEZER);
    while (curfew && freezer && !cgroups->v2 && clock_ms() < deadline) {
        if (evict_if_frozen(freezer, name, err) < 0)
            return error_code(err);
        if (fd_wait(pidfd, POLLIN, clock_ms() + LOOK_MS, err) == 0)
            return 0;
    }
    return fd_wait(pidfd, POLLIN, deadline, err);
}
