/* Each window has slices of its own, and whatever is counted is added to the present one of each.
 * So no window takes more rows to read than it has points, and none keeps more than it shows. */
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "monitor/internal.h"

#define CENSUS_MS 10000
#define LAG_MAX_MS 3000
#define REST_PER_WORK 20 /* however many sandboxes or readers, a twentieth of the time */

static const struct window windows[] = {
    { "1h", MINUTE_MS, 60 },
    { "24h", HOUR_MS / 2, 48 },
    { "7d", 3 * HOUR_MS, 56 },
    { "30d", 12 * HOUR_MS, 60 },
};

int window_named(const char *name, const struct window **ret, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(windows); i++)
        if (!name || streq(name, windows[i].name)) {
            *ret = &windows[i];
            return 0;
        }
    return error_set(err, EINVAL, "range must be 1h, 24h, 7d or 30d");
}

static struct slice slice_at(const struct window *window, int64_t wall_ms)
{
    return (struct slice){ window->step_ms, wall_ms - wall_ms % window->step_ms };
}

struct slice window_first(const struct window *window, int64_t wall_ms)
{
    return slice_at(window, wall_ms - (window->points - 1) * window->step_ms);
}

struct entry {
    int64_t wall_ms;
    const char *tenant;
    const int64_t *amounts;
    size_t count;
};

static int write_entry(struct db *db, void *context, struct error *err)
{
    const struct entry *entry = context;
    for (size_t i = 0; i < ARRAY_LEN(windows); i++)
        if (slices_add(db, slice_at(&windows[i], entry->wall_ms), entry->tenant, entry->amounts,
                       entry->count, err) < 0)
            return error_code(err);
    return 0;
}

/* However many nodes watch, the time passes once. */
static int write_news(struct db *db, void *context, struct error *err)
{
    struct entry entry = *(const struct entry *)context;
    struct figures news;
    memcpy(news.of, entry.amounts, sizeof(news.of));
    entry.amounts = news.of;
    if (cluster_is_shared() && watch_claim(db, &news.of[FIGURE_WATCHED_MS], err) < 0)
        return error_code(err);
    return write_entry(db, &entry, err);
}

static int store_use(const char *tenant, const int64_t use[static USE_FIGURES], void *context,
                     struct error *err)
{
    const struct monitor *monitor = context;
    return db_transact(monitor->db, write_entry,
                       &(struct entry){ monitor->stored_ms, tenant, use, USE_FIGURES }, err);
}

/* Each minute begins with a store, so what has come since the last belongs to the last's minute. */
static int store(struct monitor *monitor, int64_t wall_ms, struct error *err)
{
    struct figures now, news;
    figures_read(&now);
    for (size_t i = 0; i < FIGURES; i++)
        news.of[i] = now.of[i] - monitor->stored.of[i];
    if (db_transact(monitor->db, write_news,
                    &(struct entry){ monitor->stored_ms, WHOLE_SERVER, news.of, FIGURES }, err) < 0)
        return error_code(err);
    monitor->stored = now;
    int r = census_collect(monitor->engine, store_use, monitor, err);
    monitor->stored_ms = wall_ms;
    for (size_t i = 0; i < ARRAY_LEN(windows) && r == 0; i++)
        r = slices_prune(monitor->db, window_first(&windows[i], wall_ms), err);
    return r;
}

/* Needs the monitor's lock. */
static void take_turn(struct monitor *monitor, bool must_store)
{
    int64_t began_us = clock_us(), now = began_us / 1000, wall_ms = clock_wall_ms();
    figure_add(FIGURE_WATCHED_MS, now - monitor->counted_ms);
    monitor->counted_ms = now;
    /* What other nodes report, they read from the catalog. */
    bool stores =
        must_store || cluster_is_shared() || wall_ms / MINUTE_MS != monitor->stored_ms / MINUTE_MS;
    struct error err;
    int r = census_take(monitor->engine, &err) ?: stores ? store(monitor, wall_ms, &err) : 0;
    if (r < 0 && r != -ECOMM) /* what is not stored now is stored next time */
        log_warn("keep the figures: %s", err.message);
    if (r != -ECOMM) /* waiting was no work */
        monitor->fresh_until_us = began_us + (clock_us() - began_us) * REST_PER_WORK;
}

static void take_turn_if_rested(struct monitor *monitor, bool must_store)
{
    HOLD(&monitor->lock);
    if (clock_us() >= monitor->fresh_until_us)
        take_turn(monitor, must_store);
}

static void *keep_counting(void *context)
{
    struct monitor *monitor = context;
    /* All nodes add to the same rows, so they had better not at the same moment. */
    uint32_t lag_ms = 0;
    if (cluster_is_shared())
        random_bytes(&lag_ms, sizeof(lag_ms));
    for (lag_ms %= LAG_MAX_MS;;) {
        sleep_ms((int)(CENSUS_MS - (clock_wall_ms() - lag_ms) % CENSUS_MS));
        take_turn_if_rested(monitor, false);
    }
    return NULL;
}

void monitor_freshen(struct monitor *monitor)
{
    struct error outage; /* in which a scrape must not wait for the database */
    if (cluster_check(&outage) == 0)
        take_turn_if_rested(monitor, true);
}

void monitor_stop(struct monitor *monitor)
{
    HOLD(&monitor->lock);
    take_turn(monitor, true);
}

int monitor_start(struct engine *engine, const struct prices *prices, struct monitor **ret,
                  struct error *err)
{
    static struct monitor only = { .lock = PTHREAD_MUTEX_INITIALIZER };
    only.engine = engine;
    only.db = engine_catalog(engine);
    only.prices = prices;
    only.counted_ms = clock_ms();
    only.started_ms = only.stored_ms = clock_wall_ms();
    figures_read(&only.stored); /* leaves out the engine's trial of a sandbox */
    if (thread_start_detached(keep_counting, &only, err) < 0)
        return error_code(err);
    *ret = &only;
    return 0;
}
