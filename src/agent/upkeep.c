/* The ends of agents, and the reconciliation that resumes turns, takes back lent sandboxes,
 * finishes deletions, removes agents that have been left for too long, and takes over from lost
 * nodes. */
#include "agent/internal.h"
#include "base/log.h"
#include "cluster/share.h"

#include <sys/eventfd.h>

#define RECONCILE_EVERY_MS 1000
#define PRUNE_EVERY_MS 60000
#define AT_ONCE_MOST 100000
#define STOP_WAIT_MS 30000
#define SUSPEND_WAIT_MS 1000
#define FIRST_MESSAGE_WAIT_MS 60000 /* for a lent sandbox that came with the agent */

static int delete_child(struct agent *child, maybe_unused int64_t deadline, struct error *err)
{
    return agent_delete(child, err);
}

/* These two need the turnstile, so that no turn begins. */
static int stop_fully(struct agent *agent, struct error *err)
{
    if (agent_stop(agent, clock_ms() + STOP_WAIT_MS, err) < 0)
        return error_code(err);
    struct agent_row row = agent_snapshot(agent);
    return row.sent > row.ended ? error_set(err, EBUSY, "the agent's turn has not stopped yet") : 0;
}

static int release(struct agent *agent, struct error *err)
{
    if (agent_each_child(agent, delete_child, NEVER, err) < 0)
        return error_code(err);
    HOLD(&agent->lock);
    if (home_give_up(agent, err) < 0)
        return error_code(err);
    return agent_checkpoints_drop(agent->agents->db, agent->id, err);
}

static int store_cleared(struct agent *agent, struct error *err)
{
    cleanup(json_done) json_t *data = json_object(), *notes = json_object();
    HOLD(&agent->lock);
    struct agent_row row = agent->row;
    *row.checkpoint = '\0';
    row.unrestored = false;
    return trace_append(agent, row,
                        &(struct event){ "cleared", "none", row.ended, data, notes, .wipes = true },
                        err);
}

int agent_clear(struct agent *agent, struct error *err)
{
    HOLD(&agent->turnstile);
    if (agent_check_alive(agent, err) < 0 || stop_fully(agent, err) < 0 ||
        release(agent, err) < 0 || store_cleared(agent, err) < 0)
        return error_code(err);
    return db_sync(agent->agents->db, err);
}

static int mark_deleted(struct agent *agent, struct error *err)
{
    HOLD(&agent->lock);
    struct agent_row row = agent->row;
    row.deleted = true;
    return agent_save(agent, &row, err);
}

/* The row goes last, and is hidden first. */
int agent_delete(struct agent *agent, struct error *err)
{
    struct db *db = agent->agents->db;
    struct agent_row row;
    HOLD(&agent->turnstile);
    int found = agent_rows_get(db, NULL, agent->id, &row, err);
    if (found <= 0)
        return found;
    if (stop_fully(agent, err) < 0 || mark_deleted(agent, err) < 0 || release(agent, err) < 0 ||
        agent_rows_remove(db, agent->id, err) < 0)
        return error_code(err);
    return db_sync(db, err);
}

static int take_back_sandbox(struct agent *agent, struct error *err)
{
    HOLD(&agent->lock);
    const struct agent_row *row = &agent->row;
    bool awaits_message =
        row->sent == 0 && clock_wall_ms() - row->created_ms < FIRST_MESSAGE_WAIT_MS;
    if (!row->lends || !*row->sandbox || row->sent > row->ended || row->deleted || awaits_message)
        return 0;
    return home_give_up(agent, err);
}

static int settle(struct agent *agent, struct error *err)
{
    if (agent_snapshot(agent).deleted)
        return agent_delete(agent, err);
    return worker_engage(agent, err) ?: take_back_sandbox(agent, err);
}

static int64_t stale_before(const struct agents *agents)
{
    return clock_wall_ms() - agents->config.settings->retention_days * DAY_MS;
}

static int expire(struct agent *agent, struct error *err)
{
    bool stale = agent_snapshot(agent).updated_ms < stale_before(agent->agents);
    return stale ? agent_delete(agent, err) : 0;
}

static void complain(const char *subject, const struct error *err)
{
    if (err->code != ENOENT && err->code != EREMOTE && err->code != ECOMM)
        log_warn("agent %s: %s", subject, err->message);
}

static void for_each(struct agents *agents, const struct buf *ids,
                     int (*act)(struct agent *agent, struct error *err))
{
    for (size_t at = 0; at < ids->len && !agents->suspended; at += ID_SIZE) {
        cleanup(agent_done) struct agent *agent = NULL;
        struct error err;
        int r = agent_open(agents, ids->data + at, &agent, &err) ?: act(agent, &err);
        if (r < 0 && !agents->suspended)
            complain(ids->data + at, &err);
    }
}

/* Only this node's share of those that have something to do. The rest wait to be asked for. */
static int take_over(struct agents *agents, struct error *err)
{
    cleanup(buf_done) struct buf ids = { .limit = (size_t)AT_ONCE_MOST * ID_SIZE };
    if (agent_rows_stranded(agents->db, &ids, err) < 0)
        return error_code(err);
    for (size_t at = 0; at < ids.len && !agents->suspended; at += ID_SIZE) {
        cleanup(agent_done) struct agent *agent = NULL;
        if (cluster_is_my_share(ids.data + at) &&
            agent_open(agents, ids.data + at, &agent, err) < 0)
            complain(ids.data + at, err);
    }
    return 0;
}

static int reconcile(struct agents *agents, bool prune, struct error *err)
{
    cleanup(buf_done) struct buf unsettled = { .limit = (size_t)AT_ONCE_MOST * ID_SIZE };
    cleanup(buf_done) struct buf stale = { .limit = unsettled.limit };
    if ((cluster_is_shared() && take_over(agents, err) < 0) ||
        agent_rows_unsettled(agents->db, &unsettled, err) < 0 ||
        (prune && agent_rows_stale(agents->db, stale_before(agents), &stale, err) < 0))
        return error_code(err);
    for_each(agents, &unsettled, settle);
    for_each(agents, &stale, expire);
    return 0;
}

static int finish_rewind(struct agent *agent, struct error *err)
{
    HOLD(&agent->turnstile);
    return rewind_finish(agent, err);
}

static void finish_rewinds(struct agents *agents)
{
    cleanup(buf_done) struct buf ids = { .limit = (size_t)AT_ONCE_MOST * ID_SIZE };
    struct error err;
    if (agent_rows_unrestored(agents->db, &ids, &err) < 0 && err.code != ECOMM)
        log_warn("look after the agents: %s", err.message);
    for_each(agents, &ids, finish_rewind);
}

static void *keep_reconciling(void *context)
{
    struct agents *agents = context;
    for (int64_t prune_at = 0;; sleep_ms(RECONCILE_EVERY_MS)) {
        struct error err;
        bool prune = clock_ms() >= prune_at;
        if (prune && (prune_at == 0 || cluster_is_shared()))
            finish_rewinds(agents);
        if (prune)
            prune_at = clock_ms() + PRUNE_EVERY_MS;
        if (reconcile(agents, prune, &err) < 0 && err.code != ECOMM)
            log_warn("look after the agents: %s", err.message);
    }
    return NULL;
}

int agents_start(const struct agents_config *config, struct agents **ret, struct error *err)
{
    cleanup(fd_done) int fd = eventfd(0, EFD_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "make an eventfd");
    cleanup(mem_done) struct agents *agents = malloc(sizeof(*agents));
    if (!agents)
        return error_memory(err);
    *agents = (struct agents){ *config, engine_catalog(config->kit.engine), .suspended_fd = fd,
                               .lock = PTHREAD_MUTEX_INITIALIZER };
    if (thread_start_detached(keep_reconciling, agents, err) < 0)
        return error_code(err);
    take_fd(&fd);
    *ret = take_ptr(&agents);
    return 0;
}

/* The wait lets a call that is about to succeed be stored, and a model's be settled. */
void agents_suspend(struct agents *agents)
{
    agents->suspended = true;
    eventfd_write(agents->suspended_fd, 1);
    for (int64_t deadline = clock_ms() + SUSPEND_WAIT_MS; agents->workers && clock_ms() < deadline;)
        sleep_ms(1);
}
