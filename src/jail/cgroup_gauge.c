/* Reads what a cgroup uses. */
#include "jail/cgroup.h"

#include "base/fs.h"
#include "base/text.h"

#include <stdio.h>

#define KNOB_MAX MIB

static int read_knob(const struct hierarchy *h, const char *name, const char *knob, struct buf *ret,
                     struct error *err)
{
    char path[PATH_MAX];
    text_format(path, sizeof(path), "%s/%s", name, knob);
    buf_clear(ret);
    buf_addc(ret, '\n'); /* so that every key follows one */
    return file_read(h->fd, path, ret, err);
}

static uint64_t number_after(const struct buf *text, const char *key)
{
    const char *at = strstr(buf_str(text), key);
    return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

/* With the children that it has waited for. 0 if it has gone. */
static uint64_t ticks_of(const char *pid)
{
    char path[64];
    text_format(path, sizeof(path), "/proc/%s/stat", pid);
    cleanup(buf_done) struct buf stat = { .limit = KNOB_MAX };
    struct error ignored;
    char *rest =
        file_read(AT_FDCWD, path, &stat, &ignored) < 0 ? NULL : strrchr(buf_str(&stat), ')');
    uint64_t ticks = 0;
    for (int field = 2; rest && field <= 17; field++) { /* 14 to 17 are the times; see proc(5) */
        const char *value = strsep(&rest, " ");
        ticks += field >= 14 ? strtoull(value, NULL, 10) : 0;
    }
    return ticks;
}

static int read_cpu(const struct cgroups *cgroups, const char *name, uint64_t *ret,
                    struct error *err)
{
    const struct hierarchy *memory = cgroups_with(cgroups, CGROUP_MEMORY);
    const struct hierarchy *cpu = cgroups_with(cgroups, CGROUP_CPU);
    cleanup(buf_done) struct buf text = { .limit = KNOB_MAX };
    if (cgroups->v2 && read_knob(memory, name, "cpu.stat", &text, err) == 0) {
        *ret = number_after(&text, "\nusage_usec ");
        return 0;
    }
    if (cpu && read_knob(cpu, name, "cpuacct.usage", &text, err) == 0) {
        *ret = number_after(&text, "\n") / 1000;
        return 0;
    }
    /* Where cpuacct is a hierarchy apart, joining it would slow every start. */
    if (read_knob(memory, name, "cgroup.procs", &text, err) < 0)
        return error_code(err);
    uint64_t ticks = 0;
    for (char *rest = text.data, *pid; (pid = strsep(&rest, "\n"));)
        ticks += *pid ? ticks_of(pid) : 0;
    *ret = ticks * 1000000 / (uint64_t)sysconf(_SC_CLK_TCK);
    return 0;
}

int cgroup_gauge(const struct cgroups *cgroups, const char *name, struct jail_gauges *ret,
                 struct error *err)
{
    const struct hierarchy *h = cgroups_with(cgroups, CGROUP_MEMORY);
    if (!h)
        return error_set(err, ENOSYS, "metrics need cgroups; `bothy doctor` says how to get them");
    cleanup(buf_done) struct buf total = { .limit = KNOB_MAX };
    cleanup(buf_done) struct buf stat = { .limit = KNOB_MAX };
    if (read_knob(h, name, cgroups->v2 ? "memory.current" : "memory.usage_in_bytes", &total, err) <
            0 ||
        read_knob(h, name, "memory.stat", &stat, err) < 0 ||
        read_cpu(cgroups, name, &ret->cpu_us, err) < 0)
        return err->code == ENOENT || err->code == ENODEV
                   ? error_set(err, ESRCH, "the sandbox has no processes")
                   : error_code(err);
    uint64_t all = number_after(&total, "\n");
    uint64_t cache =
        number_after(&stat, "\nactive_file ") + number_after(&stat, "\ninactive_file ");
    ret->cache_bytes = MIN(cache, all);
    ret->memory_bytes = all - ret->cache_bytes;
    return 0;
}
