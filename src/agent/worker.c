/* The queue of messages, the thread that works through it, and what users do to a turn. */
#include "agent/attachments.h"
#include "agent/internal.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"

#define QUEUED_MAX 100
#define MESSAGE_TEXT_MAX MIB
#define MESSAGE_ID_MAX 256
#define REASON_MAX (16 * KIB)
#define CHILDREN_MAX 1000000
#define PAUSE_LEAST_MS 250
#define PAUSE_MOST_MS 4000

static bool goes_on(struct agent *agent, bool able)
{
    HOLD(&agent->lock);
    agent->has_worker = able && agent->row.sent > agent->row.ended && !agent->agents->suspended;
    return agent->has_worker;
}

static void report_pause(struct agent *agent, const struct error *outage)
{
    cleanup(json_done) json_t *data = json_pack("{so si}", "why", error_show(outage), "wait_ms", 0);
    struct error err; /* the turn will meet it too */
    HOLD(&agent->lock);
    const struct event event = { "retrying", "none", agent->row.ended + 1, data };
    maybe_unused int r =
        agent->row.sent > agent->row.ended ? trace_append(agent, agent->row, &event, &err) : 0;
}

/* The turn has given up where it was, as for a restart, and goes on in the same way. */
static int sit_out(struct agent *agent, int64_t *wait_ms, struct error *err)
{
    const struct error outage = *err;
    bool is_news = *wait_ms == PAUSE_LEAST_MS;
    if (is_news)
        log_warn("agent %s: its turn is paused: %s", agent->id, outage.message);
    int r;
    do {
        if (fd_wait(agent->agents->suspended_fd, POLLIN, clock_ms() + *wait_ms, err) != -ETIMEDOUT)
            return error_set(err, ECANCELED, "the server is stopping");
        *wait_ms = MIN(2 * *wait_ms, PAUSE_MOST_MS);
    } while ((r = agent_recall(agent, err)) == -ECOMM);
    if (r == 0 && is_news)
        report_pause(agent, &outage);
    return r;
}

/* A turn whose end cannot be stored is taken up again by the next reconciliation. */
static void *work(void *context)
{
    cleanup(agent_done) struct agent *agent = context;
    struct agents *agents = agent->agents;
    struct error err;
    int r = 0;
    for (int64_t wait_ms = PAUSE_LEAST_MS; goes_on(agent, r == 0);) {
        if ((r = turn_take(agent, &err)) == -ECOMM)
            r = sit_out(agent, &wait_ms, &err);
        else
            wait_ms = PAUSE_LEAST_MS;
        if (r < 0 && !agents->suspended)
            log_warn("agent %s: %s", agent->id, err.message);
    }
    if (!agents->suspended)
        home_rest(agent);
    agents->workers--;
    return NULL;
}

int worker_engage(struct agent *agent, struct error *err)
{
    HOLD(&agent->lock);
    if (agent->has_worker || agent->row.sent == agent->row.ended || agent->row.deleted)
        return 0;
    agent->handles++;
    agent->agents->workers++;
    agent->has_worker = thread_start_detached(work, agent, err) == 0;
    if (agent->has_worker)
        return 0;
    agent->handles--;
    agent->agents->workers--;
    return error_code(err);
}

static int check_words(maybe_unused const struct agents_config *config,
                       maybe_unused const char *tenant, json_t *value, struct error *err)
{
    if (!json_is_text(value))
        return error_set(err, EINVAL, "it must be a string with no NUL");
    if (json_string_length(value) > MESSAGE_TEXT_MAX)
        return error_set(err, EINVAL, "it is longer than %zu MiB", MESSAGE_TEXT_MAX / MIB);
    return 0;
}

static int check_id(const struct agents_config *config, const char *tenant, json_t *value,
                    struct error *err)
{
    if (json_string_length(value) > MESSAGE_ID_MAX)
        return error_set(err, EINVAL, "it is longer than %d bytes", MESSAGE_ID_MAX);
    return spec_text(config, tenant, value, err);
}

/* Its errors name it themselves. */
static int check_later(maybe_unused const struct agents_config *config,
                       maybe_unused const char *tenant, maybe_unused json_t *value,
                       maybe_unused struct error *err)
{
    return 0;
}

static int check_message(struct agent *agent, const json_t *message, struct error *err)
{
    const struct spec_field fields[] = {
        { "text", check_words, true },
        { "attachments", check_later },
        { "model", agent->kind->names_own_models ? spec_text : spec_model },
        { "id", check_id },
        { 0 },
    };
    const json_t *attachments = json_given(message, "attachments");
    if (spec_check_object(agent_config(agent), agent->tenant, message, fields, err) < 0)
        return error_wrap(err, "the message");
    const char *text = json_text(message, "text");
    if (!text[strspn(text, " \t\r\n")] && json_array_size(attachments) == 0)
        return error_set(err, EINVAL, "the message has neither text nor attachments");
    return attachments_check(attachments, err);
}

static int check_room(struct agent *agent, struct error *err)
{
    const struct agent_row *row = &agent->row;
    const struct agent_settings *settings = agent_config(agent)->settings;
    if (trace_is_full(agent->agents, row))
        return error_set(err, EFBIG, "the agent's trace has reached its limit of %u MiB: clear it",
                         settings->max_trace_mb);
    if (row->sent - row->ended > QUEUED_MAX)
        return error_set(err, EAGAIN, "%d messages are waiting already", QUEUED_MAX);
    return 0;
}

/* Returns the turn of an earlier message with the same notes, or 0. */
static int64_t find_twin(struct agent *agent, const json_t *notes, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = 8 * MESSAGE_ID_MAX };
    cleanup(json_done) json_t *twin = NULL;
    json_write(&text, notes, JSON_ENSURE_ASCII);
    const struct record_query query = { .types = "[\"message\"]",
                                        .notes = text.data,
                                        .brief = true };
    if (buf_check(&text, err) < 0 || trace_last(agent, query, &twin, err) < 0)
        return error_code(err);
    return json_int(twin, "turn");
}

/* Returns its turn. */
static int64_t enqueue(struct agent *agent, const json_t *message, struct error *err)
{
    json_t *id = json_given(message, "id");
    cleanup(json_done) json_t *notes = json_pack("{sO*}", "id", id);
    cleanup(json_done) json_t *data =
        json_pack("{sO so sO* sO*}", "text", json_given(message, "text"), "attachments",
                  json_incref(json_given(message, "attachments")) ?: json_array(), "model",
                  json_given(message, "model"), "id", id);
    if (!notes || !data)
        return error_memory(err);
    int64_t twin = id ? find_twin(agent, notes, err) : 0;
    if (twin)
        return twin;
    HOLD(&agent->lock);
    struct agent_row row = agent->row;
    struct event event = { "message", "none", row.sent + 1, data, notes };
    if (row.sent++ == row.ended && !agent->parent)
        event.busy_max = agent_config(agent)->settings->max_working;
    if (check_room(agent, err) < 0 || trace_append(agent, row, &event, err) < 0)
        return error_code(err);
    return row.sent;
}

int agent_send(struct agent *agent, const json_t *message, int64_t *ret_turn, struct error *err)
{
    if (check_message(agent, message, err) < 0)
        return error_code(err);
    HOLD(&agent->turnstile);
    int64_t turn = agent_check_alive(agent, err) ?: home_follow(agent, err) ?: rewind_finish(agent, err) ?: enqueue(agent, message, err);
    if (turn < 0)
        return error_code(err);
    struct error later; /* reconciliation tries again */
    if (worker_engage(agent, &later) < 0)
        log_warn("agent %s: %s", agent->id, later.message);
    if (db_sync(agent->agents->db, err) < 0)
        return error_code(err);
    *ret_turn = turn;
    return 0;
}

static int store_decision(struct agent *agent, const char *call, bool allow, const char *reason,
                          struct error *err)
{
    const struct record_query asks = { .types = "[\"approval_asked\"]" };
    cleanup(json_done) json_t *asked = NULL;
    HOLD(&agent->lock);
    struct agent_row row = agent->row;
    if (row.waiting && trace_last(agent, asks, &asked, err) < 0)
        return error_code(err);
    if (!asked || !streq(call, json_text(json_object_get(asked, "data"), "call")))
        return error_set(err, ESRCH, "no call %.128s is waiting for an approval", call);
    cleanup(json_done) json_t *data =
        json_pack("{ss sb so}", "call", call, "allow", allow, "reason", json_optional(reason));
    row.waiting = false;
    const struct event event = { "approval", "none", row.ended + 1, data,
                                 json_object_get(asked, "notes") };
    return trace_append(agent, row, &event, err);
}

int agent_decide(struct agent *agent, const char *call, bool allow, const char *reason,
                 struct error *err)
{
    if (reason && strlen(reason) > REASON_MAX)
        return error_set(err, EINVAL, "a reason is at most %zu KiB", REASON_MAX / KIB);
    if (store_decision(agent, call, allow, reason ?: "", err) < 0)
        return error_code(err);
    return db_sync(agent->agents->db, err);
}

/* It is stored, so that a turn which a crash keeps from ending is not resumed as if nothing had
 * been said. */
static int ask_to_stop(struct agent *agent, struct error *err)
{
    HOLD(&agent->lock);
    struct agent_row row = agent->row;
    if (row.sent == row.ended)
        return 0;
    row.stopped = row.sent;
    row.waiting = false;
    if (agent->turn)
        turn_ask_to_stop(agent->turn);
    return agent_save(agent, &row, err);
}

static int await_stop(struct agent *agent, int64_t deadline, struct error *err)
{
    cleanup(trace_close) struct trace_reader reader = { 0 };
    if (trace_open(agent, &reader, err) < 0)
        return error_code(err);
    for (int r = 0; r != -ETIMEDOUT; r = fd_wait(reader.fd, POLLIN, deadline, err)) {
        if (r < 0)
            return r;
        trace_drain(&reader);
        struct agent_row row = agent_snapshot(agent);
        if (row.ended >= row.stopped)
            break;
    }
    return 0;
}

int agent_each_child(struct agent *agent, child_action *act, int64_t deadline, struct error *err)
{
    cleanup(buf_done) struct buf ids = { .limit = (size_t)CHILDREN_MAX * ID_SIZE };
    if (agent_rows_children(agent->agents->db, agent->id, &ids, err) < 0)
        return error_code(err);
    for (size_t at = 0; at < ids.len; at += ID_SIZE) {
        cleanup(agent_done) struct agent *child = NULL;
        int r = agent_open(agent->agents, ids.data + at, &child, err) ?: act(child, deadline, err);
        if (r < 0 && r != -ENOENT)
            return r;
    }
    return 0;
}

static int ask_child(struct agent *child, maybe_unused int64_t deadline, struct error *err)
{
    return ask_to_stop(child, err);
}

/* Children are asked again afterwards, since until the turn ends it may start more. */
int agent_stop(struct agent *agent, int64_t deadline, struct error *err)
{
    if (ask_to_stop(agent, err) < 0 || agent_each_child(agent, ask_child, deadline, err) < 0 ||
        await_stop(agent, deadline, err) < 0 ||
        agent_each_child(agent, agent_stop, deadline, err) < 0)
        return error_code(err);
    return db_sync(agent->agents->db, err);
}
