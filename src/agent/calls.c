/* The second half of a step: a result for each call of a reply. A call's start is stored before it
 * runs, so a later server knows of every call that may have had an effect. */
#include "agent/internal.h"
#include "base/text.h"
#include "sandbox/process.h"

#define STUCK_AFTER 3
#define AT_ONCE_MOST 64
#define KEY_SIZE (ID_SIZE + 48)

enum progress {
    CALL_NEW,
    CALL_ASKED,
    CALL_ALLOWED,
    CALL_REFUSED,
    CALL_STARTED,
    CALL_ANSWERED,
};

struct call {
    size_t index;
    const char *id, *name;
    const json_t *given;
    enum progress progress;
    json_t *reason; /* the user's, for a refusal */
    bool failed, wrote;
    struct agent_totals spent; /* which the turn has not counted yet */
    struct error error;        /* that ends the conversation; its code is 0 if there was none */
};

struct step {
    struct turn *turn;
    int64_t reply; /* its event's number */
    struct call *calls;
    size_t count;
    int64_t share;           /* of the turn's tokens, for each call of the batch; 0 for no limit */
    pthread_mutex_t storing; /* so that no other call's record has what one has spent */
};

static void step_done(struct step *step)
{
    for (size_t i = 0; step->calls && i < step->count; i++)
        json_decref(step->calls[i].reason);
    free(step->calls);
}

static void take_decision(struct call *call, const json_t *record)
{
    const json_t *data = json_object_get(record, "data");
    call->progress = json_flag(data, "allow") ? CALL_ALLOWED : CALL_REFUSED;
    json_decref(call->reason);
    call->reason = json_incref(json_object_get(data, "reason"));
}

static void replay(struct step *step)
{
    struct turn *turn = step->turn;
    for (const json_t *record; (record = turn_replay(turn, "approval_asked")) ||
                               (record = turn_replay(turn, "approval")) ||
                               (record = turn_replay(turn, "tool_started")) ||
                               (record = turn_replay(turn, "tool_result"));) {
        const json_t *notes = json_object_get(record, "notes");
        const char *type = json_text(record, "type");
        size_t index = (size_t)json_int(notes, "index");
        if (index >= step->count)
            continue;
        struct call *call = &step->calls[index];
        if (streq(type, "approval")) {
            take_decision(call, record);
        } else if (streq(type, "tool_result")) {
            call->progress = CALL_ANSWERED;
            call->failed = json_flag(json_object_get(record, "data"), "failed");
            call->wrote = json_flag(notes, "wrote");
        } else {
            call->progress = streq(type, "tool_started") ? CALL_STARTED : CALL_ASKED;
        }
    }
}

/* Takes `data`. */
static int store(struct step *step, struct call *call, const char *type, const char *runtime,
                 json_t *data, struct error *err)
{
    if (json_object_set_new(data, "call", json_string(call->id)) < 0 ||
        json_object_set_new(data, "tool", json_string(call->name)) < 0)
        json_done(&data);
    json_t *notes = json_pack("{sI sb}", "index", (json_int_t)call->index, "wrote", call->wrote);
    HOLD(&step->storing);
    turn_spend(step->turn, &call->spent);
    call->spent = (struct agent_totals){ 0 };
    return (int)MIN(turn_record(step->turn, type, runtime, data, notes, err), 0);
}

static json_t *arguments_show(const struct call *call)
{
    return json_pack("{sO?}", "arguments", json_object_get(call->given, "arguments"));
}

/* The answer of a call that was not run, or not to its end. */
static int store_failure(struct step *step, struct call *call, const char *why, const char *detail,
                         struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = ANSWER_TEXT_MAX };
    buf_addf(&text, "%s%s", why, detail);
    call->failed = true;
    json_t *data =
        json_pack("{s[{ss so}] sb si si so*}", "content", "type", "text", "text",
                  json_lossy(buf_str(&text), text.len), "failed", true, "ms", 0, "cpu_ms", 0,
                  "interrupted", call->progress == CALL_STARTED ? json_true() : NULL);
    if (store(step, call, "tool_result", "none", data, err) < 0)
        return error_code(err);
    call->progress = CALL_ANSWERED;
    return 0;
}

/* ---- Policy. */

/* The time that a person takes is not the turn's. */
static int await_decision(struct turn *turn, struct error *err)
{
    cleanup(trace_close) struct trace_reader reader = { 0 };
    if (trace_open(turn->agent, &reader, err) < 0)
        return error_code(err);
    int64_t left = atomic_exchange(&turn->deadline, NEVER) - clock_ms();
    int r;
    rest_begin(turn, false);
    do {
        r = turn_wait(turn, reader.fd, NEVER, err);
        trace_drain(&reader);
    } while (r == 0 && agent_snapshot(turn->agent).waiting);
    rest_end(turn);
    turn->deadline = clock_ms() + left;
    return r < 0 ? r : turn_check(turn, err); /* a stop ends the wait too, and decides nothing */
}

static int ask(struct step *step, struct call *call, struct error *err)
{
    struct turn *turn = step->turn;
    const struct record_query decisions = { .types = "[\"approval\"]", .turn = turn->number };
    cleanup(json_done) json_t *decision = NULL;
    if ((call->progress == CALL_NEW &&
         store(step, call, "approval_asked", "none", arguments_show(call), err) < 0) ||
        await_decision(turn, err) < 0 || trace_last(turn->agent, decisions, &decision, err) < 0)
        return error_code(err);
    if (json_int(decision, "number") < step->reply ||
        json_int(json_object_get(decision, "notes"), "index") != (int64_t)call->index)
        return error_set(err, EPROTO, "the answer to an approval has been lost");
    take_decision(call, decision);
    return 0;
}

/* Leaves it allowed, started or answered. */
static int admit(struct step *step, struct call *call, struct error *err)
{
    if (call->progress >= CALL_STARTED)
        return 0;
    if (turn_check(step->turn, err) < 0)
        return error_code(err);
    enum tool_policy policy = spec_policy(step->turn->spec, call->name);
    if (policy == POLICY_DENY)
        return store_failure(step, call, "Not run: the agent's policy denies this tool.", "", err);
    if (json_object_get(call->given, "malformed"))
        return store_failure(step, call,
                             "Not run: its arguments are not a JSON object. If they were cut "
                             "short, make a smaller call.",
                             "", err);
    if (policy == POLICY_ASK && call->progress <= CALL_ASKED && ask(step, call, err) < 0)
        return error_code(err);
    if (call->progress == CALL_REFUSED)
        return store_failure(step, call,
                             call->reason && json_string_length(call->reason)
                                 ? "Not run: the user denied it: "
                                 : "Not run: the user denied it.",
                             json_string_value(call->reason) ?: "", err);
    call->progress = CALL_ALLOWED;
    return 0;
}

/* A later call counted on the files that the earlier ones left. A child has files of its own. */
static bool is_undermined(const struct step *step, const struct call *call, struct tool_facts facts)
{
    return step->reply < step->turn->files_reset && (offer_named(call->name) || facts.writes) &&
           (call->progress == CALL_STARTED || (call->progress == CALL_ALLOWED && call->index > 0));
}

/* ---- Running. */

static void key_of(const struct step *step, const struct call *call, char ret[static KEY_SIZE])
{
    text_format(ret, KEY_SIZE, "%s-%jd-%zu", step->turn->agent->id, (intmax_t)step->reply,
                call->index);
}

/* A power cut must not lose the start of what cannot be done twice. */
static int store_start(struct step *step, struct call *call, struct tool_facts facts,
                       struct error *err)
{
    if (turn_check(step->turn, err) < 0 ||
        store(step, call, "tool_started", facts.runtime, arguments_show(call), err) < 0)
        return error_code(err);
    call->progress = CALL_STARTED;
    const struct offer *offer = offer_named(call->name);
    if (offer && (offer->traits & TRAIT_IDEMPOTENT))
        return 0;
    return db_sync(turn_agents(step->turn)->db, err);
}

static int run(struct step *step, struct call *call, struct error *err)
{
    struct turn *turn = step->turn;
    struct tool_facts facts = toolbox_facts(turn->toolbox, call->name);
    if (is_undermined(step, call, facts))
        return store_failure(step, call,
                             call->progress == CALL_STARTED ? "Interrupted: " : "Not run: ",
                             "the sandbox's machine was lost during this step.", err);
    char key[KEY_SIZE];
    key_of(step, call, key);
    const struct tool_use use = { turn,
                                  call->id,
                                  key,
                                  json_object_get(call->given, "arguments"),
                                  .again = call->progress == CALL_STARTED,
                                  .tokens = step->share,
                                  .spent = &call->spent };
    if (!use.again && store_start(step, call, facts, err) < 0)
        return error_code(err);

    int64_t began = clock_ms();
    cleanup(json_done) json_t *result = NULL;
    if (toolbox_call(turn->toolbox, call->name, &use, &result, err) < 0)
        return error_code(err);
    call->failed = json_flag(result, "failed");
    call->wrote = facts.writes && !call->failed;
    if (call->failed && turn_is_suspended(turn)) /* that may be why it failed */
        return turn_check(turn, err);
    if (json_object_set_new(result, "ms", json_integer(clock_ms() - began)) < 0 ||
        json_object_set_new(result, "cpu_ms", json_integer(turn_meter(turn, turn->sandbox))) < 0)
        return error_memory(err);
    if (store(step, call, "tool_result", facts.runtime, take_ptr(&result), err) < 0)
        return error_code(err);
    call->progress = CALL_ANSWERED;
    return 0;
}

/* Calls next to each other, which any number of threads share out. */
struct batch {
    struct step *step;
    atomic_size_t next;
    size_t end;
};

static void *run_batch(void *context)
{
    struct batch *batch = context;
    turn_bind_thread(batch->step->turn);
    for (size_t i; (i = batch->next++) < batch->end;) {
        struct call *call = &batch->step->calls[i];
        struct error err;
        if (call->progress != CALL_ANSWERED && run(batch->step, call, &err) < 0)
            call->error = err;
    }
    return NULL;
}

/* Returns how many calls it dealt with. */
static int run_from(struct step *step, size_t first, struct error *err)
{
    struct turn *turn = step->turn;
    const char *name = step->calls[first].name;
    if (think_prepare(turn, err) < 0)
        return error_code(err);
    struct tool_facts facts = toolbox_facts(turn->toolbox, name);
    struct batch batch = { step, first, first + 1 };
    while (facts.at_once > 1 && batch.end < step->count && streq(step->calls[batch.end].name, name))
        batch.end++;
    int64_t due = 0;
    for (size_t i = first; i < batch.end; i++) {
        if (admit(step, &step->calls[i], err) < 0)
            return error_code(err);
        due += step->calls[i].progress != CALL_ANSWERED;
    }
    step->share = turn->limits.tokens && due ? MAX(turn_tokens_left(turn) / due, 1) : 0;

    /* A tool from elsewhere may take long, and wakes the sandbox if it needs to. */
    if (!offer_named(name))
        rest_begin(turn, false);
    threads_run(MIN(MIN(facts.at_once, AT_ONCE_MOST), batch.end - first), run_batch, &batch);
    rest_end(turn);
    turn->unsaved |= facts.writes;

    for (size_t i = first; i < batch.end; i++)
        if (step->calls[i].error.code)
            return error_set(err, step->calls[i].error.code, "%s", step->calls[i].error.message);
    return (int)(batch.end - first);
}

static int run_all(struct step *step, struct error *err)
{
    for (size_t i = 0; i < step->count;) {
        int done = 1;
        if (step->calls[i].progress != CALL_ANSWERED)
            done = turn_check_replayed(step->turn, err) ?: run_from(step, i, err);
        if (done < 0)
            return done;
        i += (size_t)done;
    }
    return 0;
}

/* An earlier server's may still be running, if the turn gave up before it was attached again. */
static void end_command(const struct step *step, const struct call *call)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    char key[KEY_SIZE];
    struct error err; /* mostly that there is no such process */
    key_of(step, call, key);
    maybe_unused int r =
        agent_sandbox(step->turn->agent, &sandbox, &err) ?: process_slay(sandbox, key, &err);
}

static void give_up(struct step *step, const struct error *why)
{
    for (size_t i = 0; i < step->count && !turn_is_suspended(step->turn); i++) {
        struct call *call = &step->calls[i];
        struct error err; /* the history makes up for a missing result */
        if (call->progress == CALL_STARTED && offer_named(call->name))
            end_command(step, call);
        if (call->progress != CALL_ANSWERED &&
            store_failure(step, call,
                          call->progress == CALL_STARTED ? "Interrupted: " : "Not run: ",
                          why->message, &err) < 0)
            return;
    }
}

static int count_failure(struct failures *failures, const struct call *call, struct error *err)
{
    if (call->wrote)
        json_object_clear(failures->counts);
    if (!call->failed)
        return 0;
    cleanup(buf_done) struct buf key = { .limit = SIZE_MAX / 2 };
    buf_addf(&key, "%s %s", call->name, json_text(call->given, "malformed"));
    json_write(&key, json_object_get(call->given, "arguments") ?: json_null(),
               JSON_SORT_KEYS | JSON_ENCODE_ANY);
    if (buf_check(&key, err) < 0)
        return error_code(err);
    json_int_t count = json_int(failures->counts, key.data) + 1;
    if (count >= STUCK_AFTER)
        error_format(&failures->stuck, EDQUOT, "the same call of %.128s failed %d times",
                     call->name, STUCK_AFTER);
    return json_object_set_new_nocheck(failures->counts, key.data, json_integer(count)) < 0
               ? error_memory(err)
               : 0;
}

int calls_answer(struct turn *turn, const json_t *reply, struct failures *failures,
                 struct error *err)
{
    const json_t *given = json_object_get(reply_message(reply), "calls");
    cleanup(step_done) struct step step = { turn, json_int(reply, "number"),
                                            .count = json_array_size(given),
                                            .storing = PTHREAD_MUTEX_INITIALIZER };
    step.calls = calloc(step.count + 1, sizeof(*step.calls));
    if (!step.calls)
        return error_memory(err);
    for (size_t i = 0; i < step.count; i++) {
        const json_t *call = json_array_get(given, i);
        step.calls[i] = (struct call){ i, json_text(call, "id"), json_text(call, "name"), call };
    }
    replay(&step);
    if (run_all(&step, err) < 0) {
        turn_excuses(turn, err);
        give_up(&step, err);
        return error_code(err);
    }
    for (size_t i = 0; i < step.count; i++)
        if (count_failure(failures, &step.calls[i], err) < 0)
            return error_code(err);
    return 0;
}
