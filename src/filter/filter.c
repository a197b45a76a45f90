#include "filter/filter.h"

#include "filter/program.h"

#include <linux/seccomp.h>
#include <sys/syscall.h>

static int load(const struct sock_fprog *program, unsigned flags, struct error *err)
{
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program) == 0)
        return 0;
    return error_sys(err, "load the seccomp filter (it needs CONFIG_SECCOMP_FILTER, and room under "
                          "the sysctl net.core.bpf_jit_limit)");
}

int filter_load_sandbox(struct error *err)
{
    return load(&sandbox_program, 0, err);
}

int filter_load_daemon(struct error *err)
{
    cleanup(mem_done) struct sock_filter *steps = calloc(daemon_program.len, sizeof(*steps));
    if (!steps)
        return error_memory(err);
    for (size_t i = 0; i < daemon_program.len; i++) {
        steps[i] = daemon_program.filter[i];
        if (steps[i].k == OWN_PID)
            steps[i].k = (uint32_t)getpid();
    }
    return load(&(struct sock_fprog){ daemon_program.len, steps },
                SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH, err);
}
