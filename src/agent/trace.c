/* Writing and reading events. An event, the row that it changes and its copy in the parent's trace
 * are one transaction. */
#include "agent/internal.h"
#include "base/text.h"
#include "cluster/cluster.h"

#include <sys/eventfd.h>

#define EVENT_SIZE_MAX (128 * MIB)
#define EVENT_DEPTH_MAX 256 /* far below what jansson parses, since readers wrap it further */
#define READ_AT_ONCE 64

/* An event on its way to one agent's trace. */
struct entry {
    struct agent_row row;
    struct stored_event stored;
    struct buf data, notes;
    bool wipes;
    uint32_t busy_max;
    const struct entry *copy; /* optional */
};

static void entry_done(struct entry *entry)
{
    buf_done(&entry->data);
    buf_done(&entry->notes);
}

/* Keeps in the row what a list of agents tells of their traces. */
static void note_gist(struct agent_row *row, const struct event *event)
{
    if (event->wipes)
        *row->title = '\0';
    if (event->wipes || streq(event->type, "rewound"))
        *row->status = '\0';
    if (streq(event->type, "turn_ended"))
        text_copy(row->status, sizeof(row->status), json_text(event->data, "status"));
    if (streq(event->type, "message") && !*row->title) {
        const char *text = json_text(event->data, "text");
        text += strspn(text, " \t\r\n");
        size_t len = MIN(strcspn(text, "\r\n"), sizeof(row->title) - 1);
        len -= utf8_unfinished(text, len);
        text_format(row->title, sizeof(row->title), "%.*s", (int)len, text);
    }
}

/* `entry` starts with its row alone. */
static int entry_fill(struct entry *entry, const struct event *event, struct error *err)
{
    struct agent_row *row = &entry->row;
    row->updated_ms = clock_wall_ms();
    if (json_object_set_new(event->data, "turn", json_integer(event->turn)) < 0 ||
        json_object_set_new(event->data, "time", json_integer(row->updated_ms)) < 0 ||
        json_object_set_new(event->data, "runtime", json_string(event->runtime)) < 0)
        return error_memory(err);
    entry->data.limit = entry->notes.limit = EVENT_SIZE_MAX;
    json_write(&entry->data, event->data, JSON_ENSURE_ASCII);
    if (event->notes)
        json_write(&entry->notes, event->notes, JSON_ENSURE_ASCII);
    if (buf_check(&entry->data, err) < 0 || buf_check(&entry->notes, err) < 0)
        return error_wrap(err, "store a %s event", event->type);
    /* json_parse() would not read it back, and the whole trace would be lost with it. */
    if (json_count_values(entry->data.data, entry->data.len) > JSON_VALUES_MAX)
        return error_set(err, EFBIG, "a %s event has more than %d JSON values", event->type,
                         JSON_VALUES_MAX);
    if (json_deeper_than(event->data, EVENT_DEPTH_MAX))
        return error_set(err, EFBIG, "a %s event is nested more than %d deep", event->type,
                         EVENT_DEPTH_MAX);
    note_gist(row, event);
    entry->wipes = event->wipes;
    entry->busy_max = event->busy_max;
    row->size = (event->wipes ? 0 : row->size) + (int64_t)(entry->data.len + entry->notes.len);
    entry->stored = (struct stored_event){ ++row->events, event->turn, event->type,
                                           entry->notes.data, entry->data.data };
    return 0;
}

/* In the event's own transaction, so that two cannot both take the tenant's last place. */
static int check_place(struct db *db, const struct entry *entry, struct error *err)
{
    int busy = agent_rows_count_busy(db, entry->row.tenant, err);
    if (busy >= 0 && (uint32_t)busy >= entry->busy_max)
        return error_set(err, EAGAIN, "the tenant has its limit of %u agents at work",
                         entry->busy_max);
    return busy;
}

static int store(struct db *db, void *context, struct error *err)
{
    for (const struct entry *entry = context; entry; entry = entry->copy)
        if ((entry->busy_max && check_place(db, entry, err) < 0) ||
            (entry->wipes && agent_events_remove(db, entry->row.id, err) < 0) ||
            agent_events_add(db, entry->row.id, &entry->stored, err) < 0 ||
            agent_rows_save(db, &entry->row, err) < 0)
            return error_code(err);
    return 0;
}

static void announce(struct agent *agent, const struct agent_row *row)
{
    agent->row = *row;
    for (const struct trace_reader *reader = agent->readers; reader; reader = reader->next)
        eventfd_write(reader->fd, 1);
}

static int check_sure(const struct agent *agent, struct error *err)
{
    return agent->in_doubt ? error_set(err, ECOMM, "the catalog has been out of reach") : 0;
}

/* `result` is that of writing `row`. */
static int conclude(struct agent *agent, const struct agent_row *row, int result)
{
    agent->in_doubt |= result == -ECOMM;
    if (result >= 0)
        announce(agent, row);
    return MIN(result, 0);
}

int agent_save(struct agent *agent, const struct agent_row *row, struct error *err)
{
    return conclude(agent, row,
                    check_sure(agent, err) ?: agent_rows_save(agent->agents->db, row, err));
}

int agent_retie(struct agent *agent, const char *tie, const char *node, struct error *err)
{
    struct agent_row row = agent->row;
    text_copy(row.tie, sizeof(row.tie), tie);
    text_copy(row.node, sizeof(row.node), node);
    int r = conclude(agent, &row,
                     check_sure(agent, err) ?: agent_rows_retie(agent->agents->db, &row, err));
    agent->in_doubt |= !streq(agent->row.node, cluster_node());
    return r;
}

static int recall(struct agent *agent, struct error *err)
{
    HOLD(&agent->lock);
    if (!agent->in_doubt)
        return 0;
    struct agent_row row = agent->row; /* which stays if it has been removed */
    if (agent_rows_await(agent->agents->db, agent->id, &row, err) < 0)
        return error_code(err);
    if (!streq(row.node, cluster_node()))
        return cluster_refer(row.node, err);
    agent->in_doubt = false;
    announce(agent, &row);
    return 0;
}

int agent_recall(struct agent *agent, struct error *err)
{
    return recall(agent, err) ?: agent->parent ? recall(agent->parent, err) : 0;
}

bool trace_is_full(const struct agents *agents, const struct agent_row *row)
{
    return (uint64_t)row->size >= agents->config.settings->max_trace_mb * MIB;
}

static int store_with_copy(struct agent *child, struct entry *entry, const struct event *event,
                           struct error *err)
{
    struct agent *parent = child->parent;
    struct db *db = child->agents->db;
    HOLD(&parent->lock);
    if (check_sure(parent, err) < 0)
        return error_code(err);
    if (parent->row.deleted || trace_is_full(parent->agents, &parent->row))
        return db_transact(db, store, entry, err);
    cleanup(json_done) json_t *data =
        json_pack("{ss so ss s{sI ss sO}}", "agent", child->id, "name", json_optional(child->name),
                  "kind", child->kind->name, "event", "number", (json_int_t)entry->stored.number,
                  "type", event->type, "data", event->data);
    cleanup(entry_done) struct entry copy = { parent->row };
    int64_t turn = MIN(parent->row.ended + 1, parent->row.sent);
    if (entry_fill(&copy, &(struct event){ "child", event->runtime, turn, data }, err) < 0)
        return error_code(err);
    entry->copy = &copy;
    int r = db_transact(db, store, entry, err);
    entry->copy = NULL;
    return conclude(parent, &copy.row, r);
}

int trace_append(struct agent *agent, struct agent_row row, const struct event *event,
                 struct error *err)
{
    cleanup(entry_done) struct entry entry = { row };
    if (check_sure(agent, err) < 0 || entry_fill(&entry, event, err) < 0)
        return error_code(err);
    int r = agent->parent ? store_with_copy(agent, &entry, event, err)
                          : db_transact(agent->agents->db, store, &entry, err);
    return conclude(agent, &entry.row, r);
}

int trace_last(struct agent *agent, struct record_query query, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *records = NULL;
    query.agent = agent->id;
    query.last = true;
    if (agent_records(agent->agents->db, &query, &records, err) < 0)
        return error_code(err);
    *ret = json_incref(json_array_get(records, 0));
    return 0;
}

int trace_memory(struct agent *agent, struct record_query query, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *record = NULL;
    query.brief = true;
    if (trace_last(agent, query, &record, err) < 0)
        return error_code(err);
    *ret =
        json_incref(json_object_get(json_object_get(record, "notes"), "memory")) ?: json_object();
    return *ret ? 0 : error_memory(err);
}

int agent_outcome(struct agent *agent, int64_t turn, json_t **ret, struct error *err)
{
    const struct record_query query = { .types = "[\"turn_ended\"]", .turn = turn };
    cleanup(json_done) json_t *record = NULL;
    HOLD(&agent->lock);
    if (turn > 0 && turn <= agent->row.ended && trace_last(agent, query, &record, err) < 0)
        return error_code(err);
    *ret = json_incref(json_object_get(record, "data"));
    return 0;
}

int trace_open(struct agent *agent, struct trace_reader *ret, struct error *err)
{
    int fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return error_sys(err, "make an eventfd");
    HOLD(&agent->lock);
    *ret = (struct trace_reader){ fd, ret->after, agent, agent->readers };
    agent->readers = ret;
    return 0;
}

void trace_close(struct trace_reader *reader)
{
    struct agent *agent = take_ptr(&reader->agent);
    if (!agent)
        return;
    HOLD(&agent->lock);
    struct trace_reader **link = &agent->readers;
    while (*link != reader)
        link = &(*link)->next;
    *link = reader->next;
    fd_done(&reader->fd);
}

void trace_drain(const struct trace_reader *reader)
{
    eventfd_t news;
    eventfd_read(reader->fd, &news);
}

struct visit {
    struct trace_reader *reader;
    run_entry_visitor *visit;
    void *context;
};

static int visit_entry(const struct run_entry *entry, void *context, struct error *err)
{
    const struct visit *visit = context;
    if (visit->visit(entry, visit->context, err) < 0)
        return error_code(err);
    visit->reader->after = entry->number;
    return 0;
}

int trace_read(struct trace_reader *reader, run_entry_visitor *visit, void *context,
               struct error *err)
{
    struct agent *agent = reader->agent;
    HOLD(&agent->lock);
    trace_drain(reader);
    if (agent->row.deleted)
        return error_set(err, ENOENT, "the agent has been deleted");
    if (!streq(agent->row.node, cluster_node()))
        return error_set(err, ECOMM, "the agent has moved to another node");
    int count = agent_events_read(agent->agents->db, agent->id, reader->after, READ_AT_ONCE,
                                  visit_entry, &(struct visit){ reader, visit, context }, err);
    if (count < 0)
        return count;
    bool more = count > 0 && reader->after < agent->row.events;
    if (more)
        eventfd_write(reader->fd, 1);
    return more || agent->row.sent > agent->row.ended;
}
