/* The first half of a step: asking the model, within what the turn and its tenant may spend. */
#include "agent/internal.h"
#include "base/text.h"
#include "gateway/budget.h"
#include "model/chat.h"

#define SYSTEM_MAX (4 * MIB)
#define REPLY_TOKENS_MOST 16384
#define REPLY_TOKENS_LEAST 64
#define REPLY_SHARE 4 /* of the context, at most */
#define TEXT_EVERY_MS 100

static const char default_system[] =
    "You are a software agent. Do what the user asks with the tools, check your work, and then say "
    "briefly what you did and what you could not do. A reply that calls no tool ends your turn.";

static int load_history(struct turn *turn, struct error *err)
{
    const struct record_query query = {
        turn->agent->id,
        "[\"prompt\", \"reply\", \"tool_result\", \"compacted\", \"rewound\", \"recovered\"]"
    };
    cleanup(json_done) json_t *records = NULL;
    HOLD(&turn->lock);
    history_done(&turn->history);
    turn->history = (struct history){ 0 };
    if (agent_records(turn_agents(turn)->db, &query, &records, err) < 0)
        return error_code(err);
    size_t i;
    const json_t *record;
    json_array_foreach(records, i, record) {
        if (history_add(&turn->history, json_int(record, "number"), json_text(record, "type"),
                        json_object_get(record, "data"), err) < 0)
            return error_code(err);
    }
    turn->has_history = true;
    return 0;
}

int think_prepare(struct turn *turn, struct error *err)
{
    if (turn->toolbox)
        return 0;
    guidance_done(&turn->guidance);
    turn->guidance = (struct guidance){ 0 };
    if (load_history(turn, err) < 0 || guidance_load(turn, &turn->guidance, err) < 0)
        return error_code(err);
    return toolbox_open(turn, turn->agent->kind->tools, &turn->guidance, &turn->toolbox, err);
}

static int write_system(const struct turn *turn, struct buf *out, struct error *err)
{
    const char *parts[] = {
        json_string_value(json_object_get(turn->spec, "system")) ?: default_system,
        turn->agent->kind->instructions,
        toolbox_instructions,
        turn->guidance.prompt.data,
    };
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        if (parts[i] && *parts[i])
            buf_addf(out, "%s%s", i ? "\n\n" : "", parts[i]);
    return buf_check(out, err);
}

struct thought {
    struct turn *turn;
    struct buf system;
    int64_t fixed_tokens; /* of the system prompt and the tools */
    int64_t reply_tokens;
    int64_t input_tokens;     /* of the request, by our estimate */
    struct agent_totals lost; /* to its tries that broke off */

    struct buf unreported; /* of the reply's text */
    int64_t report_at;
    struct error failure; /* to report; its code is 0 if there was none */
};

static void thought_done(struct thought *thought)
{
    buf_done(&thought->system);
    buf_done(&thought->unreported);
}

static void report(struct thought *thought, const char *type, json_t *data)
{
    struct error err;
    if (turn_report(thought->turn, type, "model", data, &err) < 0)
        thought->failure = err;
}

static void report_text(struct thought *thought, bool all)
{
    struct buf *text = &thought->unreported;
    if (text->len == 0 || (!all && clock_ms() < thought->report_at))
        return;
    report(thought, "text", json_pack("{so}", "text", json_lossy(text->data, text->len)));
    buf_clear(text);
    thought->report_at = clock_ms() + TEXT_EVERY_MS;
}

static void on_text(void *context, const char *text, size_t len)
{
    struct thought *thought = context;
    buf_add(&thought->unreported, text, len);
    report_text(thought, false);
}

static void on_retry(void *context, const char *why, int64_t wait_ms)
{
    struct thought *thought = context;
    buf_clear(&thought->unreported);
    report(
        thought, "retrying",
        json_pack("{so sI}", "why", json_lossy(why, strlen(why)), "wait_ms", (json_int_t)wait_ms));
}

static void on_lost(void *context, int64_t input_tokens, int64_t output_tokens)
{
    struct thought *thought = context;
    thought->lost.input_tokens += input_tokens ?: thought->input_tokens;
    thought->lost.output_tokens += output_tokens;
}

static bool is_cancelled(void *context)
{
    struct thought *thought = context;
    struct error ignored;
    report_text(thought, false);
    return thought->failure.code || turn_check(thought->turn, &ignored) < 0;
}

/* Lowers the cap to what the turn has left. */
static int afford(struct turn *turn, struct budget_ask *ask, struct error *err)
{
    struct agent_row row = agent_snapshot(turn->agent);
    if (turn_totals(turn).steps >= turn->limits.steps)
        return error_set(err, EDQUOT, "the turn reached its limit of %jd steps",
                         (intmax_t)turn->limits.steps);
    if (trace_is_full(turn_agents(turn), &row))
        return error_set(err, EDQUOT, "the agent's trace reached its limit of %u MiB",
                         turn_config(turn)->settings->max_trace_mb);
    if (!turn->limits.tokens)
        return 0;
    int64_t left = turn_tokens_left(turn);
    if (left < ask->input + ask->least_cap)
        return error_set(err, EDQUOT,
                         "the turn reached its limit of %jd tokens: %jd are left, and a step needs "
                         "about %jd",
                         (intmax_t)turn->limits.tokens, (intmax_t)MAX(left, 0),
                         (intmax_t)(ask->input + ask->least_cap));
    ask->cap = MIN(ask->cap, left - ask->input);
    return 0;
}

/* A refusal is free, and a call that we left has at least been read. A reply with no counts gets
 * estimates. */
static struct token_use cost_of(int result, int64_t input, struct chat_reply *reply)
{
    if (result < 0)
        return (struct token_use){ .unmetered = result == -EIO || result == -E2BIG ? 0 : input };
    if (reply->input_tokens || reply->output_tokens)
        return (struct token_use){ reply->input_tokens - reply->cached_tokens, reply->output_tokens,
                                   reply->cached_tokens };
    reply->input_tokens = input;
    reply->output_tokens = history_tokens(reply->message);
    return (struct token_use){ .unmetered = input + reply->output_tokens };
}

static int ask_model(struct thought *thought, struct chat_reply *ret, struct error *err)
{
    struct turn *turn = thought->turn;
    struct budgets *budgets = turn_config(turn)->kit.budgets;
    cleanup(json_done) json_t *messages = NULL;
    if (history_messages(&turn->history, &messages, err) < 0)
        return error_code(err);
    struct budget_ask ask = {
        .input = thought->fixed_tokens + history_tokens(messages),
        .cap = thought->reply_tokens,
        .least_cap = REPLY_TOKENS_LEAST,
        .answers = 1,
        .context = thought,
        .cancelled = is_cancelled,
    };
    struct budget_hold hold;
    if (afford(turn, &ask, err) < 0 ||
        budget_reserve(budgets, &(struct budget_scope){ turn_tenant(turn) }, &ask, &hold, err) < 0)
        return error_code(err);
    const struct chat_request request = {
        .system = buf_str(&thought->system),
        .messages = messages,
        .tools = toolbox_tools(turn->toolbox),
        .max_tokens = (unsigned)hold.cap,
        .deadline = turn->deadline,
        .context = thought,
        .cancelled = is_cancelled,
        .text = on_text,
        .retrying = on_retry,
        .lost = on_lost,
    };
    thought->input_tokens = ask.input;
    thought->lost = (struct agent_totals){ 0 };
    int r = model_chat(turn->model, &request, ret, err);
    report_text(thought, true);
    int64_t lost = thought->lost.input_tokens + thought->lost.output_tokens;
    struct token_use use = r < 0 && lost ? (struct token_use){ 0 } : cost_of(r, ask.input, ret);
    use.unmetered += lost;
    turn_spend(turn, &thought->lost);
    if (budget_settle(budgets, &hold, &use, err) < 0)
        return error_code(err);
    if (thought->failure.code)
        return error_set(err, thought->failure.code, "%s", thought->failure.message);
    return r;
}

static int compact(struct thought *thought, bool refused, struct error *err)
{
    struct turn *turn = thought->turn;
    int64_t context = spec_context_tokens(turn->spec);
    int64_t room =
        MAX(context - thought->fixed_tokens - thought->reply_tokens, context / REPLY_SHARE);
    json_t *digest = NULL;
    int r = history_compact(&turn->history, room, refused, &digest, err);
    return r <= 0 ? r
                  : (int)MIN(turn_record(turn, "compacted", "none", digest, json_object(), err), 0);
}

/* Each refusal halves the history, or else is the last. */
static int ask_until_it_fits(struct thought *thought, struct chat_reply *ret, struct error *err)
{
    for (bool refused = false;; refused = true) {
        if (compact(thought, refused, err) < 0)
            return error_code(err);
        int r = ask_model(thought, ret, err);
        if (r != -E2BIG)
            return r;
    }
}

static int store_reply(struct turn *turn, const struct chat_reply *reply, int64_t ms, json_t **ret,
                       struct error *err)
{
    turn_meter(turn, turn->sandbox);
    turn_spend(turn, &(struct agent_totals){ 1, reply->input_tokens, reply->output_tokens });
    /* clang-format off */
    cleanup(json_done) json_t *data =
        json_pack("{sI ss sO s{sI sI sI} sI so*}",
                  "step", (json_int_t)turn_totals(turn).steps,
                  "model", turn_model(turn),
                  "message", reply->message,
                  "usage", "input_tokens", (json_int_t)reply->input_tokens,
                           "cached_tokens", (json_int_t)reply->cached_tokens,
                           "output_tokens", (json_int_t)reply->output_tokens,
                  "ms", (json_int_t)ms,
                  "truncated", reply->truncated ? json_true() : NULL);
    /* clang-format on */
    json_t *notes = json_pack("{sb}", "saved", !turn->unsaved && !turn->save_failed);
    int64_t number = turn_record(turn, "reply", "model", json_incref(data), notes, err);
    if (number < 0)
        return error_code(err);
    *ret = json_pack("{sI sO}", "number", (json_int_t)number, "data", data);
    return *ret ? 0 : error_memory(err);
}

int think(struct turn *turn, json_t **ret, struct error *err)
{
    cleanup(thought_done) struct thought thought = {
        .turn = turn,
        .system.limit = SYSTEM_MAX,
        .reply_tokens = MIN(REPLY_TOKENS_MOST, spec_context_tokens(turn->spec) / REPLY_SHARE),
        .unreported.limit = MODEL_RESPONSE_MAX,
    };
    if (turn_check(turn, err) < 0 ||
        (!turn->model && model_open(turn_model(turn), &turn->model, err) < 0) ||
        think_prepare(turn, err) < 0 || write_system(turn, &thought.system, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *system = json_lossy(thought.system.data, thought.system.len);
    thought.fixed_tokens = history_tokens(system) + history_tokens(toolbox_tools(turn->toolbox));

    cleanup(chat_reply_done) struct chat_reply reply = { 0 };
    int64_t began = clock_ms();
    rest_begin(turn, true);
    int r = ask_until_it_fits(&thought, &reply, err);
    int64_t ms = clock_ms() - began;
    rest_end(turn);
    turn->thought_ms = ms;
    return r < 0 ? r : store_reply(turn, &reply, ms, ret, err);
}
