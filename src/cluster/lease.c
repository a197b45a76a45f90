/* Keeps the lease. The database counts it from when a renewal arrives, and this node from when it
 * was sent, so the node always gives up first:
 *
 *   sent       renewed again    frozen     ended by their guests    may be revoked
 *    0             1/6           2/3               9/10                   1
 *
 * The thread has its own connection, and waits for no lock that is held for long. */
#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "cluster/internal.h"
#include "wire/curfew.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

#define RETRY_MS 200
#define STRANDED_AFTER_LEASES 4
#define CLOCK_SLACK_MS 50 /* by which the database's clock may gain between two renewals */

static struct db *reserved;
static int ousted_fd = -1, stranded_fd = -1;
static _Atomic int64_t sure_until_ms; /* on clock_boot_ms(), as are all times here */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t renewed = PTHREAD_COND_INITIALIZER;
static struct {
    struct curfew *curfew; /* NULL unless the cluster is shared */
    bool lifted, over;
    int64_t sent_ms;   /* the last renewal that succeeded */
    int64_t steady_ms; /* the first of those since which all has gone well */
    struct renewal renewal;
    bool is_news;
} lease;

/* Needs the lock. */
static void publish(void)
{
    sure_until_ms = lease.over ? 0 : lease.sent_ms + lease_length_ms() * 2 / 3;
    if (!lease.curfew || !lease.lifted)
        return;
    lease.curfew->end_ms = lease.sent_ms + lease_length_ms() * 9 / 10;
    lease.curfew->freeze_ms = sure_until_ms;
    const struct itimerspec stranded = {
        .it_value = deadline_timespec(lease.sent_ms + STRANDED_AFTER_LEASES * lease_length_ms()),
    };
    timerfd_settime(stranded_fd, TFD_TIMER_ABSTIME, &stranded, NULL);
}

int cluster_check(struct error *err)
{
    if (cluster_self.db && clock_boot_ms() >= sure_until_ms)
        return error_set(err, ECOMM, "this node has lost touch with the database");
    return 0;
}

void cluster_lift_curfew(void)
{
    HOLD(&lock);
    lease.lifted = true;
    publish();
}

int cluster_ousted_fd(void)
{
    return ousted_fd;
}

int cluster_stranded_fd(void)
{
    return stranded_fd;
}

/* Returns whether it was still on. */
static bool end_lease(void)
{
    HOLD(&lock);
    bool was_on = !lease.over;
    lease.over = true;
    publish();
    return was_on;
}

static void note_renewal(int64_t sent_ms, const struct renewal *renewal, bool after_failure)
{
    HOLD(&lock);
    int64_t now = clock_boot_ms(), passed_ms = now - lease.sent_ms;
    if (after_failure || passed_ms > lease_length_ms() / 2 ||
        renewal->at_ms - lease.renewal.at_ms > passed_ms + CLOCK_SLACK_MS)
        lease.steady_ms = now;
    lease.sent_ms = sent_ms;
    lease.renewal = *renewal;
    lease.is_news = true;
    publish();
    pthread_cond_signal(&renewed);
}

bool lease_await(int64_t deadline, struct witness *ret)
{
    HOLD(&lock);
    const struct timespec until = deadline_timespec(deadline);
    while (!lease.is_news && pthread_cond_clockwait(&renewed, &lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    bool is_news = lease.is_news && !lease.over;
    lease.is_news = false;
    *ret = (struct witness){ lease.renewal, lease.sent_ms - lease.steady_ms };
    return is_news;
}

static void *renew_loop(maybe_unused void *context)
{
    const int64_t period_ms = lease_length_ms() / RENEWALS_PER_LEASE;
    for (bool failing = false;;) {
        int64_t sent_ms = clock_boot_ms();
        struct renewal renewal;
        struct error err;
        int found = leases_renew(reserved, cluster_self.fence, &renewal, &err);
        if (found == 0)
            break;
        if (found < 0 && !failing)
            log_warn("cannot renew the lease: %s", err.message);
        if (found > 0 && (cluster_check(&err) < 0 || failing))
            log_info("the lease is renewed");
        if (found > 0)
            note_renewal(sent_ms, &renewal, failing);
        failing = found < 0;
        int64_t next_ms = sent_ms + (failing ? MIN(period_ms, RETRY_MS) : period_ms);
        sleep_ms((int)MAX(next_ms - clock_boot_ms(), 0));
    }
    if (end_lease())
        eventfd_write(ousted_fd, 1);
    return NULL;
}

int lease_keep(int64_t asked_ms, int curfew_fd, struct error *err)
{
    if (curfew_fd >= 0) {
        void *mapped =
            mmap(NULL, sizeof(struct curfew), PROT_READ | PROT_WRITE, MAP_SHARED, curfew_fd, 0);
        if (mapped == MAP_FAILED)
            return error_sys(err, "map the jail's curfew");
        lease.curfew = mapped;
        stranded_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
        if (stranded_fd < 0)
            return error_sys(err, "make a timer");
    }
    lease.sent_ms = asked_ms;
    publish();
    ousted_fd = eventfd(0, EFD_CLOEXEC);
    if (ousted_fd < 0)
        return error_sys(err, "make an eventfd");
    int wait_ms = (int)MIN(MAX(lease_length_ms() / 3, 2000), DB_WAIT_MS);
    if (db_reserve(cluster_self.db, wait_ms, &reserved, err) < 0)
        return error_code(err);
    return thread_start_detached(renew_loop, NULL, err);
}

int cluster_leave(struct error *err)
{
    end_lease();
    return leases_give_up(cluster_self.db, cluster_self.fence, err);
}
