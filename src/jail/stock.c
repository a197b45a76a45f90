#include "jail/stock.h"

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"

#define STOCK_MAX 16
#define PER_GROUP 2 /* so that one is ready while the other is being prepared */

/* Preparing a spare takes more CPU than starting a sandbox and its first command. It waits until
 * those are over, so as not to compete with them: less long if starts follow closely. */
#define REFILL_DELAY_MIN_MS 4
#define REFILL_DELAY_MAX_MS 12

static struct spare stock[STOCK_MAX]; /* the oldest first */
static size_t count;
static char wanted[JAIL_GROUP_SIZE];
static int64_t taken_at, refill_at = NEVER;
static int tries_left; /* since spares may fail as fast as they are made */

static bool is_waiting(const struct spare *spare)
{
    struct pollfd hang_up = { .fd = spare->socket };
    return spare->socket >= 0 && poll(&hang_up, 1, 0) == 0;
}

static void remove_at(const struct jail *jail, size_t at)
{
    if (stock[at].socket >= 0 && fork() == 0) { /* it waits for a death, which the jail must not */
        close(JAIL_FD_CONTROL);
        spare_discard(jail, &stock[at]);
        _exit(EXIT_SUCCESS);
    }
    fd_done(&stock[at].socket);
    memmove(stock + at, stock + at + 1, (--count - at) * sizeof(*stock));
}

/* Forgets the group's spares that have started or died. Returns how many it has left. */
static size_t tidy(const struct jail *jail, const char *group, struct spare **ret_oldest)
{
    size_t left = 0;
    for (size_t at = 0; at < count; at++) {
        bool ours = streq(stock[at].group, group);
        if (ours ? !is_waiting(&stock[at]) : stock[at].socket < 0)
            remove_at(jail, at--);
        else if (ours && left++ == 0)
            *ret_oldest = &stock[at];
    }
    return left;
}

static int add(const struct jail *jail, const char *group, bool early, struct error *err)
{
    if (count == STOCK_MAX)
        remove_at(jail, 0);
    if (spare_make(jail, group, early, &stock[count], err) < 0)
        return error_code(err);
    count++;
    return 0;
}

int stock_take(const struct jail *jail, const char *group, struct spare **ret, struct error *err)
{
    if (tidy(jail, group, ret) == 0) {
        if (add(jail, group, false, err) < 0)
            return error_code(err);
        *ret = &stock[count - 1];
    }
    text_copy(wanted, sizeof(wanted), group);
    tries_left = PER_GROUP;
    int64_t now = clock_ms(), delay = MAX((now - taken_at) / 3, REFILL_DELAY_MIN_MS);
    refill_at = MIN(refill_at, now + MIN(delay, REFILL_DELAY_MAX_MS));
    taken_at = now;
    return 0;
}

int64_t stock_refill(const struct jail *jail)
{
    if (clock_ms() < refill_at)
        return refill_at;
    struct spare *oldest;
    struct error err; /* the next start tries again, and reports it */
    size_t have = tidy(jail, wanted, &oldest);
    int r = have < PER_GROUP ? add(jail, wanted, true, &err) : 0;
    if (r < 0 && r != -EAGAIN)
        log_warn("prepare for the next sandbox: %s", err.message);
    if (r < 0 || have + 1 >= PER_GROUP || --tries_left == 0)
        refill_at = NEVER;
    return refill_at;
}
