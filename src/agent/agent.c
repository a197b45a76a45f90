/* Making, finding and describing agents. One is in memory only while a handle on it is held. */
#include "agent/internal.h"
#include "agent/proposer.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "sandbox/owner.h"

static const struct agent_kind *const kinds[] = {
    &build_kind, &chat_kind, &delegate_kind, &improve_kind, &repair_kind,
};

const struct agent_kind *agent_kind_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (streq(kinds[i]->name, name))
            return kinds[i];
    return NULL;
}

static int no_such_agent(const char *id_or_name, struct error *err)
{
    return error_set(err, ENOENT, "there is no agent %.*s", SANDBOX_NAME_MAX, id_or_name);
}

/* Returns 1 if it has been taken over, so that the row is out of date. */
static int claim(const struct agent_row *row, struct error *err)
{
    return streq(row->node, cluster_node())   ? 0
           : cluster_claim(row->tie, err) < 0 ? error_code(err)
                                              : 1;
}

/* Once it is this node's, no other writes to it. */
static int read_own(struct db *db, const char *id, struct agent_row *ret, struct error *err)
{
    int found = agent_rows_get(db, NULL, id, ret, err);
    int taken = found > 0 ? claim(ret, err) : 0;
    if (taken)
        found = taken < 0 ? taken : agent_rows_get(db, NULL, id, ret, err);
    if (found <= 0)
        return found < 0 ? found : no_such_agent(id, err);
    return streq(ret->node, cluster_node()) ? 0 : cluster_refer(ret->node, err);
}

/* Needs the registry's lock. The row is read under it, so that no other copy can be newer. */
/* NOLINTNEXTLINE(misc-no-recursion): a parent has no parent */
static int hold(struct agents *agents, const char *id, struct agent **ret, struct error *err)
{
    for (struct agent *each = agents->held; each; each = each->next) {
        if (streq(each->id, id)) {
            each->handles++;
            *ret = each;
            return 0;
        }
    }
    cleanup(mem_done) struct agent *agent = malloc(sizeof(*agent));
    if (!agent)
        return error_memory(err);
    *agent = (struct agent){ agents, .handles = 1, .turnstile = PTHREAD_MUTEX_INITIALIZER,
                             .lock = PTHREAD_MUTEX_INITIALIZER };
    const struct agent_row *row = &agent->row;
    if (read_own(agents->db, id, &agent->row, err) < 0)
        return error_code(err);
    agent->kind = agent_kind_named(row->kind);
    if (!agent->kind)
        return error_set(err, ENOTSUP, "agent %s is of an unknown kind, %s", id, row->kind);
    if (*row->parent && hold(agents, row->parent, &agent->parent, err) < 0 && err->code != ENOENT)
        return error_code(err);
    text_copy(agent->id, sizeof(agent->id), row->id);
    text_copy(agent->tenant, sizeof(agent->tenant), row->tenant);
    text_copy(agent->name, sizeof(agent->name), row->name);
    agent->next = agents->held;
    *ret = agents->held = take_ptr(&agent);
    return 0;
}

static int look_up(struct agents *agents, const char *id, struct agent **ret, struct error *err)
{
    HOLD(&agents->lock);
    return hold(agents, id, ret, err);
}

int agent_open(struct agents *agents, const char *id, struct agent **ret, struct error *err)
{
    cleanup(agent_done) struct agent *agent = NULL;
    if (look_up(agents, id, &agent, err) < 0 || agent_recall(agent, err) < 0)
        return error_code(err);
    *ret = take_ptr(&agent);
    return 0;
}

void agent_done(struct agent **pointer)
{
    struct agent *agent = take_ptr(pointer);
    if (!agent)
        return;
    struct agents *agents = agent->agents;
    HOLD(&agents->lock);
    while (agent && --agent->handles == 0) {
        struct agent **link = &agents->held, *parent = agent->parent;
        while (*link != agent)
            link = &(*link)->next;
        *link = agent->next;
        free(agent);
        agent = parent;
    }
}

int agent_find(struct agents *agents, const char *tenant, const char *id_or_name,
               struct agent **ret, struct error *err)
{
    struct agent_row row;
    int found = agent_rows_get(agents->db, tenant, id_or_name, &row, err);
    if (found <= 0)
        return found < 0 ? found : no_such_agent(id_or_name, err);
    return claim(&row, err) < 0 ? error_code(err) : agent_open(agents, row.id, ret, err);
}

int agent_draft(const char *tenant, const char *name, const struct agent_kind *kind,
                struct agent_row *ret, struct error *err)
{
    if (name && !sandbox_name_valid(name))
        return error_set(err, EINVAL, "a name is 1 to %d letters, digits, '-', '_' and '.'",
                         SANDBOX_NAME_MAX);
    int64_t now = clock_wall_ms();
    *ret = (struct agent_row){ .lends = kind->lends_sandbox, .created_ms = now, .updated_ms = now };
    random_id(ret->id);
    text_copy(ret->tie, sizeof(ret->tie), ret->id);
    text_copy(ret->tenant, sizeof(ret->tenant), tenant);
    text_copy(ret->name, sizeof(ret->name), name ?: "");
    text_copy(ret->kind, sizeof(ret->kind), kind->name);
    return 0;
}

static int find_namesake(struct agents *agents, const struct agent_order *order, struct agent **ret,
                         struct error *err)
{
    struct agent_row row;
    int found = agent_rows_get(agents->db, order->tenant, order->name, &row, err);
    if (found <= 0)
        return found < 0 ? found : no_such_agent(order->name, err);
    if (!streq(row.kind, order->kind->name))
        return error_set(err, EEXIST, "there is an agent named %s already, of the kind %s",
                         order->name, row.kind);
    if (order->must_be_new)
        return error_set(err, EEXIST, "there is an agent named %s already", order->name);
    if (order->parent && !streq(row.parent, order->parent->id))
        return error_set(err, EEXIST, "that name is taken: choose another");
    return agent_open(agents, row.id, ret, err);
}

/* It must be where its parent is, or the sandbox that it is given or borrows. */
static int choose_tie(struct agents *agents, const struct agent_order *order, const json_t *spec,
                      char ret[static TIE_SIZE], struct error *err)
{
    if (order->parent) {
        agent_tie(order->parent, ret);
        return 0;
    }
    if (!cluster_is_shared())
        return 0;
    return order->sandbox ? sandbox_tie(order->sandbox, ret, err)
                          : home_find_tie(agents->config.kit.engine, order->tenant, spec, ret, err);
}

int agent_create(struct agents *agents, const struct agent_order *order, struct agent **ret,
                 struct error *err)
{
    struct agent_row row;
    cleanup(json_done) json_t *spec = NULL;
    if (agent_draft(order->tenant, order->name, order->kind, &row, err) < 0 ||
        order->kind->check(&agents->config, order->tenant, order->spec, &spec, err) < 0)
        return error_code(err);
    if (order->sandbox && json_is_string(json_object_get(spec, "sandbox")))
        return error_set(err, EINVAL, "it has been given files, so it cannot borrow a sandbox");
    text_copy(row.parent, sizeof(row.parent), order->parent ? order->parent->id : "");
    text_copy(row.sandbox, sizeof(row.sandbox), order->sandbox ? sandbox_id(order->sandbox) : "");

    int r = order->name ? find_namesake(agents, order, ret, err) : -ENOENT;
    if (r != -ENOENT)
        return r;
    if (choose_tie(agents, order, spec, row.tie, err) < 0)
        return error_code(err);
    r = agent_rows_add(agents->db, &row, spec, agents->config.settings->max_per_tenant, NULL, err);
    if (r == -EEXIST && order->name)
        return find_namesake(agents, order, ret, err);
    if (r < 0 || db_sync(agents->db, err) < 0 || agent_open(agents, row.id, ret, err) < 0)
        return error_code(err);
    return 1;
}

const char *agent_id(const struct agent *agent)
{
    return agent->id;
}

const char *agent_name(const struct agent *agent)
{
    return agent->name;
}

const char *agent_tenant(const struct agent *agent)
{
    return agent->tenant;
}

void agent_tie(struct agent *agent, char ret[static TIE_SIZE])
{
    HOLD(&agent->lock);
    text_copy(ret, TIE_SIZE, agent->row.tie);
}

struct agent *agent_parent(const struct agent *agent)
{
    return agent->parent;
}

const struct agent_kind *agent_kind(const struct agent *agent)
{
    return agent->kind;
}

const struct agents_config *agent_config(const struct agent *agent)
{
    return &agent->agents->config;
}

struct agent_row agent_snapshot(struct agent *agent)
{
    HOLD(&agent->lock);
    return agent->row;
}

int agent_check_alive(struct agent *agent, struct error *err)
{
    return agent_snapshot(agent).deleted ? no_such_agent(agent->id, err) : 0;
}

int agent_spec(struct agent *agent, json_t **ret, struct error *err)
{
    return MIN(agent_rows_get_spec(agent->agents->db, agent->id, ret, err), 0);
}

int agent_memory(struct agent *agent, json_t **ret, struct error *err)
{
    return trace_memory(agent, (struct record_query){ .types = HAVE_MEMORY }, ret, err);
}

json_t *totals_show(const struct agent_totals *totals)
{
    /* clang-format off */
    return json_pack("{sI sI sI sI sf}",
                     "steps", (json_int_t)totals->steps,
                     "input_tokens", (json_int_t)totals->input_tokens,
                     "output_tokens", (json_int_t)totals->output_tokens,
                     "cpu_ms", (json_int_t)totals->cpu_ms,
                     "memory_mb_s", (double)totals->memory_mb_ms / 1000);
    /* clang-format on */
}

static json_t *row_show(const struct agent_row *row)
{
    int64_t queued = MAX(row->sent - row->ended - 1, 0);
    /* clang-format off */
    return json_pack("{ss so so ss ss so so so sI sI so sI so so}",
                     "id", row->id,
                     "name", json_optional(row->name),
                     "title", json_optional(row->title),
                     "kind", row->kind,
                     "state", agent_row_state(row),
                     "last_status", json_optional(row->status),
                     "parent", json_optional(row->parent),
                     "sandbox", json_optional(row->sandbox),
                     "turns", (json_int_t)(row->sent - queued),
                     "queued", (json_int_t)queued,
                     "totals", totals_show(&row->totals),
                     "events", (json_int_t)row->events,
                     "created_at", json_timestamp(row->created_ms),
                     "updated_at", json_timestamp(row->updated_ms));
    /* clang-format on */
}

static json_t *pending_show(const json_t *asked)
{
    const json_t *data = json_object_get(asked, "data");
    if (!data)
        return json_array();
    return json_pack("[{sO sO sO}]", "call", json_object_get(data, "call"), "tool",
                     json_object_get(data, "tool"), "arguments",
                     json_object_get(data, "arguments"));
}

int agent_describe(struct agent *agent, json_t **ret, struct error *err)
{
    const struct record_query ends = { .types = "[\"turn_ended\"]" };
    const struct record_query asks = { .types = "[\"approval_asked\"]" };
    cleanup(json_done) json_t *spec = NULL, *last = NULL, *asked = NULL;
    HOLD(&agent->lock);
    if (agent_spec(agent, &spec, err) < 0 || trace_last(agent, ends, &last, err) < 0 ||
        (agent->row.waiting && trace_last(agent, asks, &asked, err) < 0))
        return error_code(err);
    cleanup(json_done) json_t *shown = row_show(&agent->row);
    cleanup(json_done) json_t *more =
        json_pack("{so so sO?}", "spec", spec_show(spec), "pending", pending_show(asked), "last",
                  json_object_get(last, "data"));
    if (json_object_update(shown, more) < 0)
        return error_memory(err);
    *ret = take_ptr(&shown);
    return 0;
}

int agents_list(struct agents *agents, const struct agent_selection *selection, json_t **ret,
                struct error *err)
{
    cleanup(mem_done) struct agent_row *rows = calloc(selection->limit + 1, sizeof(*rows));
    cleanup(json_done) json_t *list = json_array();
    if (!rows || !list)
        return error_memory(err);
    int count = agent_rows_list(agents->db, selection, rows, err);
    if (count < 0)
        return count;
    for (int i = 0; i < count; i++)
        if (json_array_append_new(list, row_show(&rows[i])) < 0)
            return error_memory(err);
    *ret = take_ptr(&list);
    return 0;
}

/* These went into the making of its sandbox. */
static int check_home_stays(const json_t *old, const json_t *new, struct error *err)
{
    static const char *const fields[] = { "sandbox", "repo", "ref" };
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        const json_t *before = json_object_get(old, fields[i]);
        const json_t *after = json_object_get(new, fields[i]);
        if ((before || after) && !json_equal(before, after))
            return error_set(err, EINVAL,
                             "%s cannot change while the agent has a sandbox or a "
                             "turn to run: clear it first",
                             fields[i]);
    }
    return 0;
}

int agent_configure(struct agent *agent, const json_t *changes, struct error *err)
{
    struct agents *agents = agent->agents;
    if (!json_is_object(changes))
        return error_set(err, EINVAL, "the changes must be an object");
    HOLD(&agent->turnstile);
    cleanup(json_done) json_t *old = NULL, *new = NULL;
    if (agent_check_alive(agent, err) < 0 || agent_spec(agent, &old, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *merged = json_copy(old);
    if (json_object_update(merged, (json_t *)changes) < 0)
        return error_memory(err);
    struct agent_row row = agent_snapshot(agent);
    if (agent->kind->check(&agents->config, agent->tenant, merged, &new, err) < 0 ||
        ((*row.sandbox || row.sent > row.ended) && check_home_stays(old, new, err) < 0) ||
        agent_rows_set_spec(agents->db, agent->id, new, err) < 0)
        return error_code(err);
    return db_sync(agents->db, err);
}
