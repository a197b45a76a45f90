/* What this node knows of the others, and tells them; and the revoking of their leases. */
#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/internal.h"
#include "metrics/drain.h"

#define FRESH_MS 500
#define REPORT_PERIOD_MS 500
#define FORGET_PERIOD_MS (INT64_C(60) * 60 * 1000)
#define FORGET_AFTER_MS (7 * 24 * FORGET_PERIOD_MS)
#define ROSTER_LIMIT (NODES_MAX * sizeof(struct node))

/* Read when somebody wants it, so that idle nodes do not. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buf roster;
static int64_t read_us; /* from before the read; 0 for never */
static unsigned readers;

static int add_node(const struct node_row *row, void *context, struct error *err)
{
    struct node node = {
        .fence = row->fence,
        .late = row->late,
        .draining = row->load.draining,
        .drained = row->drained,
        .awake = row->load.awake,
        .max_instances = row->load.max_instances,
        .disk_full = row->load.disk_full,
    };
    text_copy(node.id, sizeof(node.id), row->id);
    text_copy(node.name, sizeof(node.name), row->name);
    text_copy(node.address, sizeof(node.address), row->address);
    buf_add(context, &node, sizeof(node));
    return buf_check(context, err);
}

/* While one thread reads it anew, the others make do with what there is. */
static bool begin_read(bool anyway)
{
    HOLD(&lock);
    bool needed = anyway || !read_us || (!readers && clock_us() - read_us > FRESH_MS * 1000);
    readers += needed;
    return needed;
}

static int refresh(bool anyway, struct error *err)
{
    if (!cluster_self.db || !begin_read(anyway))
        return 0;
    cleanup(buf_done) struct buf fresh = { .limit = ROSTER_LIMIT };
    int64_t began_us = clock_us();
    int r = nodes_list(cluster_self.db, add_node, &fresh, err);
    HOLD(&lock);
    readers--;
    if (r >= 0 && began_us > read_us) {
        buf_done(&roster);
        roster = buf_take(&fresh);
        read_us = began_us;
    }
    return MIN(r, 0);
}

static bool look_up(const char *id, struct node *ret)
{
    HOLD(&lock);
    const struct node *nodes = (const struct node *)roster.data;
    for (size_t i = 0; i < roster.len / sizeof(*nodes); i++)
        if (streq(nodes[i].id, id)) {
            *ret = nodes[i];
            return ret->fence != 0;
        }
    return false;
}

int cluster_find_node(const char *id, struct node *ret, struct error *err)
{
    if (refresh(false, err) < 0)
        return error_code(err);
    if (look_up(id, ret))
        return 1;
    return refresh(true, err) < 0 ? error_code(err) : look_up(id, ret);
}

int cluster_list_nodes(struct buf *nodes, struct error *err)
{
    if (refresh(false, err) < 0)
        return error_code(err);
    HOLD(&lock);
    const struct node *known = (const struct node *)roster.data;
    for (size_t i = 0; i < roster.len / sizeof(*known); i++)
        if (known[i].fence)
            buf_add(nodes, &known[i], sizeof(*known));
    return buf_check(nodes, err);
}

int cluster_list_nodes_now(struct buf *nodes, struct error *err)
{
    return refresh(true, err) < 0 ? error_code(err) : cluster_list_nodes(nodes, err);
}

static struct {
    load_gauge *gauge;
    void *context;
    struct node_load told;
} watch;

static struct node_load measure(void)
{
    struct node_load load = { .draining = drain_status().begun };
    watch.gauge(watch.context, &load);
    return load;
}

int cluster_announce_drain(struct error *err)
{
    struct node_load load = measure();
    return nodes_report(cluster_self.db, &load, err);
}

static int report(struct error *err)
{
    const struct node_load load = measure(), *told = &watch.told;
    if (load.awake == told->awake && load.max_instances == told->max_instances &&
        load.disk_full == told->disk_full && load.draining == told->draining)
        return 0;
    if (nodes_report(cluster_self.db, &load, err) < 0)
        return error_code(err);
    watch.told = load;
    return 0;
}

/* Only those who have failed to renew for a whole lease in which this node could. So nothing moves
 * because the database was away, or its clock jumped. */
static int revoke_expired(const struct witness *witness, struct error *err)
{
    char name[NODE_NAME_SIZE];
    int r;
    while ((r = leases_revoke(cluster_self.db, witness->renewal.at_ms, witness->steady_ms, name,
                              sizeof(name), err)) > 0)
        log_warn("node %s is lost", name);
    return r;
}

static int take_turn(int64_t *forget_at, struct error *err)
{
    struct witness witness;
    bool renewed = lease_await(clock_ms() + REPORT_PERIOD_MS, &witness);
    if (cluster_check(err) < 0 ||
        (renewed && witness.renewal.others_expired && revoke_expired(&witness, err) < 0) ||
        report(err) < 0)
        return error_code(err);
    if (clock_ms() < *forget_at || !cluster_is_shared())
        return 0;
    *forget_at = clock_ms() + FORGET_PERIOD_MS;
    return nodes_forget(cluster_self.db, FORGET_AFTER_MS, err);
}

static void *watch_loop(maybe_unused void *context)
{
    int64_t forget_at = 0;
    for (bool failing = false;;) {
        struct error err;
        int r = take_turn(&forget_at, &err);
        if (r < 0 && r != -ECOMM && !failing) /* the renewals tell of an outage */
            log_warn("watch the nodes: %s", err.message);
        failing = r < 0;
    }
    return NULL;
}

int cluster_watch(load_gauge *gauge, void *context, struct error *err)
{
    if (!cluster_self.db)
        return 0;
    watch.gauge = gauge;
    watch.context = context;
    return report(err) < 0 ? error_code(err) : thread_start_detached(watch_loop, NULL, err);
}
