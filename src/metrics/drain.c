#include "metrics/drain.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"

#include <stdatomic.h>
#include <sys/eventfd.h>

#define LOOK_MS 10 /* looking spares work_end() a lock */

static atomic_uint working;
static atomic_bool closed;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct drain_status status = { .fd = -1, .deadline = NEVER };
static int over_fd = -1;
static struct {
    void (*run)(void *context);
    void *context;
} preparation;

/* The count comes before the last look, so a drain that has not seen it has been seen. */
bool work_admit(void)
{
    if (closed)
        return false;
    working++;
    if (!closed)
        return true;
    working--;
    return false;
}

void work_begin(void)
{
    working++;
}

void work_end(void)
{
    working--;
}

unsigned work_count(void)
{
    return working;
}

int drain_open(void (*prepare)(void *context), void *context, struct error *err)
{
    preparation.run = prepare;
    preparation.context = context;
    over_fd = eventfd(0, EFD_CLOEXEC);
    status.fd = prepare && over_fd >= 0 ? eventfd(0, EFD_CLOEXEC) : over_fd;
    return status.fd < 0 ? error_sys(err, "make an eventfd") : over_fd;
}

void drain_conclude(const struct error *failure)
{
    static struct error kept;
    HOLD(&lock);
    if (failure) {
        kept = *failure;
        status.failure = &kept;
    }
    eventfd_write(status.fd, 1);
}

static bool try_to_end(void)
{
    HOLD(&lock);
    status.unfinished = working;
    status.over = status.unfinished == 0 || clock_ms() >= status.deadline;
    return status.over;
}

static void *await_work(maybe_unused void *context)
{
    if (preparation.run)
        preparation.run(preparation.context);
    while (!try_to_end())
        sleep_ms(LOOK_MS);
    struct drain_status end = drain_status();
    if (end.unfinished)
        log_warn("the drain's time is up; unfinished: %u", end.unfinished);
    else
        log_info("drained");
    eventfd_write(over_fd, 1);
    return NULL;
}

int drain_begin(uint32_t timeout_s, struct error *err)
{
    HOLD(&lock);
    if (!status.begun) {
        if (thread_start_detached(await_work, NULL, err) < 0)
            return error_code(err);
        status.begun = true;
        closed = true;
        log_info("draining, for at most %u s; under way: %u", timeout_s, work_count());
    }
    status.deadline = MIN(status.deadline, clock_ms() + timeout_s * INT64_C(1000));
    return 0;
}

struct drain_status drain_status(void)
{
    HOLD(&lock);
    if (!status.over)
        status.unfinished = working;
    return status;
}
