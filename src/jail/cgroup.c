#include "jail/cgroup.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "wire/guest.h"

#include <inttypes.h>

#define CPU_PERIOD_US 100000 /* the kernel's default */
#define REMOVE_WAIT_MS 2000

const struct hierarchy *cgroups_with(const struct cgroups *cgroups, unsigned controller)
{
    for (int i = 0; i < cgroups->count; i++)
        if (cgroups->at[i].controllers & controller)
            return &cgroups->at[i];
    return NULL;
}

static int make_group(const struct cgroups *cgroups, const struct hierarchy *h, const char *name,
                      struct error *err)
{
    if (dir_make_parents(h->fd, name, 0755, err) < 0)
        return error_code(err);
    if (!cgroups->v2)
        return 0;
    char path[PATH_MAX];
    text_format(path, sizeof(path), "%.*s/cgroup.subtree_control", (int)strcspn(name, "/"), name);
    return knob_write(h->fd, path, err, "+memory +pids%s",
                      h->controllers & CGROUP_CPU ? " +cpu" : "");
}

int cgroup_make(const struct cgroups *cgroups, const char *name, struct error *err)
{
    for (int i = 0; i < cgroups->count; i++) {
        const struct hierarchy *h = &cgroups->at[i];
        if (mkdirat(h->fd, name, 0755) == 0)
            continue;
        if (errno == ENOENT && make_group(cgroups, h, name, err) < 0)
            return error_wrap(err, "in %s", h->path);
        if (mkdirat(h->fd, name, 0755) < 0)
            return error_sys(err, "make the cgroup %s/%s", h->path, name);
    }
    return 0;
}

static int set(const struct hierarchy *h, const char *name, const char *knob, uint64_t value,
               struct error *err)
{
    char path[PATH_MAX];
    text_format(path, sizeof(path), "%s/%s", name, knob);
    return knob_write(h->fd, path, err, "%" PRIu64, value);
}

int cgroup_join(const struct cgroups *cgroups, const char *name, struct error *err)
{
    /* "0" to `tasks` moves only the calling thread, which needs no global lock. */
    for (int i = 0; i < cgroups->count && !cgroups->v2; i++)
        if (set(&cgroups->at[i], name, "tasks", 0, err) < 0)
            return error_code(err);
    return 0;
}

static int limit_memory(const struct hierarchy *h, bool v2, const char *name, uint64_t bytes,
                        struct error *err)
{
    if (set(h, name, v2 ? "memory.max" : "memory.limit_in_bytes", bytes, err) < 0)
        return error_code(err);
    int r = v2 ? set(h, name, "memory.swap.max", 0, err)
               : set(h, name, "memory.memsw.limit_in_bytes", bytes, err);
    return r == -ENOENT ? 0 : r; /* a kernel that does not count swap */
}

static int limit_cpu(const struct hierarchy *h, bool v2, const char *name, uint64_t millis,
                     struct error *err)
{
    int r = set(h, name, v2 ? "cpu.max" : "cpu.cfs_quota_us", millis * CPU_PERIOD_US / 1000, err);
    return r == -EINVAL && !v2 ? 0 : r; /* v1 refuses a quota above an ancestor's, which holds */
}

int cgroup_limit(const struct cgroups *cgroups, const char *name, const struct jail_limits *limits,
                 struct error *err)
{
    for (int i = 0; i < cgroups->count; i++) {
        const struct hierarchy *h = &cgroups->at[i];
        if (h->controllers & CGROUP_MEMORY &&
            limit_memory(h, cgroups->v2, name, limits->memory_mb * MIB, err) < 0)
            return error_code(err);
        if (h->controllers & CGROUP_CPU &&
            limit_cpu(h, cgroups->v2, name, limits->cpu_millis, err) < 0)
            return error_code(err);
        if (h->controllers & CGROUP_PIDS &&
            set(h, name, "pids.max", limits->processes + GUEST_PROCESS_RESERVE, err) < 0)
            return error_code(err);
    }
    return 0;
}

int cgroup_open_oom(const struct cgroups *cgroups, const char *name, struct error *err)
{
    char path[PATH_MAX];
    text_format(path, sizeof(path), "%s/memory.%s", name, cgroups->v2 ? "events" : "oom_control");
    int fd = openat(cgroups_with(cgroups, CGROUP_MEMORY)->fd, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_sys(err, "open %s", path) : fd;
}

void cgroup_reclaim(const struct cgroups *cgroups, const char *name)
{
    const struct hierarchy *h = cgroups_with(cgroups, CGROUP_MEMORY);
    struct error ignored; /* v2 is asked for more than there is, and says so */
    if (h)
        (void)set(h, name, cgroups->v2 ? "memory.reclaim" : "memory.force_empty", 1024 * GIB,
                  &ignored);
}

int cgroup_remove(const struct cgroups *cgroups, const char *name, struct error *err)
{
    int64_t deadline = clock_ms() + REMOVE_WAIT_MS;
    for (int i = 0; i < cgroups->count; i++) {
        const struct hierarchy *h = &cgroups->at[i];
        while (unlinkat(h->fd, name, AT_REMOVEDIR) < 0 && errno != ENOENT) {
            /* A task can be counted for a moment after its death has been announced. */
            if (errno != EBUSY || clock_ms() > deadline)
                return error_sys(err, "remove the cgroup %s/%s", h->path, name);
            sleep_ms(0);
        }
    }
    return 0;
}
