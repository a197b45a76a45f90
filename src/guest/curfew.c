#include "guest/curfew.h"

#include "base/clock.h"
#include "wire/curfew.h"
#include "wire/guest.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define STACK_SIZE (32 * KIB)

/* The clock is read first: a freeze between the two then does no harm. */
static int watch(void *context)
{
    const struct curfew *curfew = context;
    for (;;) {
        int64_t now = clock_boot_ms(), end_ms = curfew->end_ms;
        if (now >= end_ms)
            break;
        struct timespec end = deadline_timespec(end_ms);
        syscall(SYS_clock_nanosleep, CLOCK_BOOTTIME, TIMER_ABSTIME, &end, NULL);
    }
    kill(-1, SIGKILL); /* the kernel does so too, but only once the loop has got out of its call */
    _exit(EXIT_FAILURE);
}

/* A thread, so that nothing that holds up the loop delays it. The C library must not know of it, or
 * a setuid() after vfork() would be passed on to it. */
int curfew_watch(void)
{
    static _Alignas(16) char stack[STACK_SIZE];
    void *curfew = mmap(NULL, sizeof(struct curfew), PROT_READ, MAP_SHARED, GUEST_FD_CURFEW, 0);
    close(GUEST_FD_CURFEW);
    sigset_t all, usual;
    sigfillset(&all);
    if (curfew == MAP_FAILED || madvise(curfew, sizeof(struct curfew), MADV_DONTFORK) < 0 ||
        sigprocmask(SIG_SETMASK, &all, &usual) < 0 ||
        clone(watch, stack + sizeof(stack), CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_FILES,
              curfew) < 0)
        return -1;
    return sigprocmask(SIG_SETMASK, &usual, NULL);
}
