/* A turn from its beginning to its end, and its records. */
#include "agent/internal.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "sandbox/transfer.h"

#include <poll.h>
#include <sys/eventfd.h>

static const char *const ending_names[] = {
    [ENDING_COMPLETED] = "completed", [ENDING_FAILED] = "failed", [ENDING_STOPPED] = "stopped",
    [ENDING_STUCK] = "stuck",         [ENDING_LIMIT] = "limit",
};

const struct agents_config *turn_config(const struct turn *turn)
{
    return agent_config(turn->agent);
}

struct agents *turn_agents(const struct turn *turn)
{
    return turn->agent->agents;
}

struct agent *turn_agent(const struct turn *turn)
{
    return turn->agent;
}

const char *turn_tenant(const struct turn *turn)
{
    return turn->agent->tenant;
}

const json_t *turn_spec(const struct turn *turn)
{
    return turn->spec;
}

const json_t *turn_message(const struct turn *turn)
{
    return turn->message;
}

int64_t turn_number(const struct turn *turn)
{
    return turn->number;
}

json_t *turn_memory(struct turn *turn)
{
    return turn->memory;
}

const char *turn_model(const struct turn *turn)
{
    return json_string_value(json_object_get(turn->message, "model"))
               ?: json_text(turn->spec, "model");
}

void turn_conclude(struct turn *turn, bool good, json_t *result)
{
    json_decref(turn->result);
    turn->result = result;
    turn->result_is_bad = !good || !result;
}

/* ---- Giving up. */

/* A server whose jail has died is about to stop, though it may not have noticed yet. */
bool turn_is_suspended(const struct turn *turn)
{
    return turn->paused || turn->agent->agents->suspended || engine_has_failed();
}

/* Without a lease its sandbox is frozen, so any failure may be due to that. A turn that is to stop
 * waits for nothing. */
bool turn_excuses(struct turn *turn, const struct error *failure)
{
    struct error outage = *failure;
    if ((outage.code == ECOMM || cluster_check(&outage) < 0) && !turn->stopped &&
        !atomic_exchange(&turn->paused, true)) {
        turn->outage = outage;
        eventfd_write(turn->stopped_fd, 1);
    }
    return turn_is_suspended(turn);
}

void turn_ask_to_stop(struct turn *turn)
{
    turn->stopped = true;
    eventfd_write(turn->stopped_fd, 1);
}

int turn_check(const struct turn *turn, struct error *err)
{
    if (turn_is_suspended(turn))
        return error_set(err, ECANCELED,
                         turn->paused ? "the turn is paused" : "the server is stopping");
    if (turn->stopped)
        return error_set(err, ECANCELED, "the turn was stopped");
    if (clock_ms() >= turn->deadline)
        return error_set(err, ECANCELED, "the turn reached its limit of %jd s",
                         (intmax_t)turn->limits.time_s);
    return 0;
}

static int is_wanted(void *turn, struct error *err)
{
    return turn_check(turn, err);
}

void turn_bind_thread(struct turn *turn)
{
    transfers_only_while(is_wanted, turn);
}

int turn_wait(struct turn *turn, int fd, int64_t deadline, struct error *err)
{
    struct pollfd fds[] = { { fd, POLLIN },
                            { turn->stopped_fd, POLLIN },
                            { turn_agents(turn)->suspended_fd, POLLIN } };
    for (;;) {
        int ready = poll(fds, ARRAY_LEN(fds), deadline_left(MIN(deadline, turn->deadline)));
        if (ready < 0 && errno != EINTR)
            return error_sys(err, "poll");
        if (turn_check(turn, err) < 0)
            return error_code(err);
        if (ready > 0 && fds[0].revents)
            return 0;
        if (clock_ms() >= deadline)
            return error_set(err, ETIMEDOUT, "timed out");
    }
}

/* ---- Totals. */

static void totals_add(struct agent_totals *to, const struct agent_totals *more, int64_t sign)
{
    to->steps += sign * more->steps;
    to->input_tokens += sign * more->input_tokens;
    to->output_tokens += sign * more->output_tokens;
    to->cpu_ms += sign * more->cpu_ms;
    to->memory_mb_ms += sign * more->memory_mb_ms;
}

/* Needs the turn's lock. */
static struct agent_totals totals_now(const struct turn *turn)
{
    struct agent_totals totals = turn->spent;
    totals.cpu_ms += meter_cpu_ms(&turn->meter);
    totals.memory_mb_ms += (int64_t)(meter_memory_mb_s(&turn->meter) * 1000);
    return totals;
}

struct agent_totals turn_totals(struct turn *turn)
{
    HOLD(&turn->lock);
    return totals_now(turn);
}

int64_t turn_tokens_left(struct turn *turn)
{
    struct agent_totals spent = turn_totals(turn);
    return turn->limits.tokens - spent.input_tokens - spent.output_tokens;
}

void turn_spend(struct turn *turn, const struct agent_totals *more)
{
    HOLD(&turn->lock);
    totals_add(&turn->spent, more, 1);
}

int64_t turn_meter(struct turn *turn, struct sandbox *sandbox)
{
    HOLD(&turn->lock);
    return meter_read(&turn->meter, sandbox);
}

#define SPENT_FORMAT "[IIIIII]" /* the totals, and the time that is left */

static json_t *spent_note(const struct turn *turn, const struct agent_totals *t)
{
    return json_pack(SPENT_FORMAT, (json_int_t)t->steps, (json_int_t)t->input_tokens,
                     (json_int_t)t->output_tokens, (json_int_t)t->cpu_ms,
                     (json_int_t)t->memory_mb_ms, (json_int_t)(turn->deadline - clock_ms()));
}

static void spent_resume(struct turn *turn, const json_t *record)
{
    json_int_t steps, input, output, cpu, memory, left;
    if (json_unpack(json_object_get(json_object_get(record, "notes"), "spent"), SPENT_FORMAT,
                    &steps, &input, &output, &cpu, &memory, &left) < 0)
        return;
    turn->spent = turn->recorded = (struct agent_totals){ steps, input, output, cpu, memory };
    turn->deadline = clock_ms() + left;
}

/* ---- Events. */

/* Needs the turn's lock and the agent's. */
static int64_t append_record(struct turn *turn, struct agent_row row, struct event event,
                             json_t *notes, struct error *err)
{
    struct agent_totals totals = totals_now(turn);
    totals_add(&row.totals, &totals, 1);
    totals_add(&row.totals, &turn->recorded, -1);
    if (json_object_set_new(notes, "spent", spent_note(turn, &totals)) < 0)
        return error_memory(err);
    event.notes = notes;
    if (trace_append(turn->agent, row, &event, err) < 0)
        return error_code(err);
    turn->recorded = totals;
    return turn->agent->row.events;
}

static int64_t store_record(struct turn *turn, struct event event, json_t *notes, struct error *err)
{
    HOLD(&turn->agent->lock);
    struct agent_row row = turn->agent->row;
    row.waiting |= streq(event.type, "approval_asked");
    if (streq(event.type, "checkpoint"))
        text_copy(row.checkpoint, sizeof(row.checkpoint), json_text(notes, "checkpoint"));
    return append_record(turn, row, event, notes, err);
}

int64_t turn_record(struct turn *turn, const char *type, const char *runtime, json_t *data,
                    json_t *notes, struct error *err)
{
    cleanup(json_done) json_t *own_data = data, *own_notes = notes;
    HOLD(&turn->lock);
    int64_t number =
        store_record(turn, (struct event){ type, runtime, turn->number, own_data }, own_notes, err);
    if (number < 0 && turn_excuses(turn, err))
        return turn_check(turn, err);
    if (number > 0 && turn->has_history && history_wants(type) &&
        history_add(&turn->history, number, type, own_data, err) < 0)
        return error_code(err);
    return number;
}

int turn_report(struct turn *turn, const char *type, const char *runtime, json_t *data,
                struct error *err)
{
    struct agent *agent = turn->agent;
    cleanup(json_done) json_t *given = data;
    cleanup(json_done) json_t *own = json_copy(given); /* which is added to */
    HOLD(&agent->lock);
    if (trace_is_full(agent->agents, &agent->row))
        return 0;
    int r =
        trace_append(agent, agent->row, &(struct event){ type, runtime, turn->number, own }, err);
    return r < 0 && turn_excuses(turn, err) ? turn_check(turn, err) : r;
}

const json_t *turn_replay(struct turn *turn, const char *type)
{
    const json_t *next = json_array_get(turn->records, turn->replayed);
    if (!next || !streq(json_text(next, "type"), type))
        return NULL;
    turn->replayed++;
    return next;
}

int turn_check_replayed(const struct turn *turn, struct error *err)
{
    const json_t *next = json_array_get(turn->records, turn->replayed);
    if (next)
        return error_set(err, EPROTO, "the turn cannot be resumed: it does not lead to event %jd",
                         (intmax_t)json_int(next, "number"));
    return 0;
}

json_t *error_show(const struct error *err)
{
    return json_lossy(err->message, strlen(err->message));
}

int error_replay(const json_t *record, struct error *err)
{
    return error_set(err, (int)json_int(json_object_get(record, "notes"), "code"), "%s",
                     json_text(json_object_get(record, "data"), "error"));
}

/* ---- The beginning. */

static int load_records(struct turn *turn, struct error *err)
{
    const struct record_query query = {
        turn->agent->id,
        "[\"message\", \"turn_started\", \"stage_started\", \"stage\", \"prompt\", \"reply\","
        " \"approval_asked\", \"approval\", \"tool_started\", \"tool_result\", \"halted\"]",
        turn->number,
    };
    const struct record_query before = { .types = "[\"turn_ended\", \"rewound\"]" };
    if (agent_records(turn_agents(turn)->db, &query, &turn->records, err) < 0 ||
        trace_memory(turn->agent, before, &turn->memory, err) < 0)
        return error_code(err);
    turn->message = json_incref(json_object_get(turn_replay(turn, "message"), "data"));
    return turn->message ? 0 : error_set(err, EPROTO, "the turn has no message");
}

/* The spec is stored with it, so that a change waits for the next turn even across a restart. */
static int begin(struct turn *turn, struct error *err)
{
    const json_t *started = turn_replay(turn, "turn_started");
    turn->spec = json_incref(json_object_get(json_object_get(started, "notes"), "spec"));
    if (!started && (turn_check(turn, err) < 0 || agent_spec(turn->agent, &turn->spec, err) < 0))
        return error_code(err);
    turn->limits = spec_limits(turn->spec);
    turn->deadline = clock_ms() + turn->limits.time_s * 1000;
    if (!started)
        return (int)MIN(turn_record(turn, "turn_started", "none",
                                    json_pack("{so}", "model", json_optional(turn_model(turn))),
                                    json_pack("{sO}", "spec", turn->spec), err),
                        0);
    size_t i;
    const json_t *record;
    json_array_foreach(turn->records, i, record) {
        if (!streq(json_text(record, "type"), "approval")) /* which has its question's notes */
            spent_resume(turn, record);
    }
    return 0;
}

/* ---- The end. */

/* `why` is the kind's failure, if its code is not 0, and becomes the turn's. */
static enum ending judge(const struct turn *turn, struct error *why)
{
    bool failed = why->code || turn->result_is_bad;
    struct error cancelled;
    if (failed && turn_check(turn, &cancelled) < 0) {
        *why = cancelled;
        return turn->stopped ? ENDING_STOPPED : ENDING_LIMIT;
    }
    if (turn->halted) {
        *why = turn->halted_by;
        return turn->halted;
    }
    if (failed && !why->code) {
        const char *said = json_text(turn->result, "error");
        error_format(why, EIO, "%s", *said ? said : "the turn failed");
    }
    return failed ? ENDING_FAILED : ENDING_COMPLETED;
}

/* Readers learn of the end only once a lent sandbox is gone. After a crash between the two,
 * reconciliation takes that back. */
static int store_end(struct turn *turn, json_t *data, json_t *notes, struct error *err)
{
    struct agent *agent = turn->agent;
    HOLD(&agent->lock);
    struct agent_row row = agent->row;
    row.ended = turn->number;
    row.waiting = false;
    if (row.lends && turn->sandbox_is_gone)
        *row.sandbox = '\0';
    if (append_record(turn, row, (struct event){ "turn_ended", "none", turn->number, data }, notes,
                      err) < 0 ||
        db_sync(agent->agents->db, err) < 0)
        return error_code(err);
    struct error later;
    if (row.lends && row.ended == row.sent && home_give_up(agent, &later) < 0)
        log_warn("agent %s: %s", agent->id, later.message);
    return 0;
}

static int end(struct turn *turn, struct error *why, struct error *err)
{
    if (why->code)
        turn_excuses(turn, why);
    enum ending ending = judge(turn, why);
    if (turn->has_conversed && !turn->agent->kind->lends_sandbox)
        turn_save_files(turn);
    turn_meter(turn, turn->sandbox);
    if (turn->agent->kind->lends_sandbox) {
        cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
        turn->sandbox_is_gone = agent_sandbox(turn->agent, &sandbox, err) == -EIDRM;
    }
    if (turn->paused)
        return error_set(err, ECOMM, "%s", turn->outage.message);
    if (turn_is_suspended(turn))
        return turn_check(turn, err);
    HOLD(&turn->lock);
    struct agent_totals totals = totals_now(turn);
    const char *text = json_string_value(turn->words) ?: json_text(turn->result, "text");
    cleanup(json_done) json_t *notes = json_pack("{sO*}", "memory", turn->memory);
    cleanup(json_done) json_t *data =
        json_pack("{ss ss so* ss* sO* so}", "status", ending_names[ending], "text", text, "error",
                  why->code ? error_show(why) : NULL, "code",
                  why->code == EAGAIN ? "capacity_exceeded" : NULL, "result", turn->result,
                  "totals", totals_show(&totals));
    return store_end(turn, data, notes, err);
}

static void enter(struct turn *turn)
{
    struct agent *agent = turn->agent;
    HOLD(&agent->lock);
    agent->turn = turn;
    turn->number = agent->row.ended + 1;
    if (turn->number <= agent->row.stopped)
        turn_ask_to_stop(turn);
}

static void leave(struct turn *turn)
{
    HOLD(&turn->agent->lock);
    turn->agent->turn = NULL;
}

static void turn_done(struct turn *turn)
{
    leave(turn);
    transfers_only_while(NULL, NULL);
    sandbox_done(&turn->sandbox);
    history_done(&turn->history);
    guidance_done(&turn->guidance);
    fd_done(&turn->stopped_fd);
    json_t **values[] = { &turn->spec,    &turn->message, &turn->memory,
                          &turn->records, &turn->words,   &turn->result };
    for (size_t i = 0; i < ARRAY_LEN(values); i++)
        json_done(values[i]);
}

int turn_take(struct agent *agent, struct error *err)
{
    cleanup(turn_done) struct turn turn = {
        .agent = agent,
        .deadline = NEVER,
        .stopped_fd = eventfd(0, EFD_CLOEXEC),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (turn.stopped_fd < 0)
        return error_sys(err, "make an eventfd");
    enter(&turn);
    turn_bind_thread(&turn);
    if (load_records(&turn, err) < 0 && err->code != EPROTO)
        return error_code(err);
    struct error why = { 0 };
    if (!turn.message)
        why = *err;
    else if (begin(&turn, &why) == 0 && recovery_notice(&turn, &why) == 0 &&
             agent->kind->turn(&turn, &why) >= 0)
        why.code = 0;
    toolbox_done(&turn.toolbox);
    model_done(&turn.model);
    return end(&turn, &why, err);
}
