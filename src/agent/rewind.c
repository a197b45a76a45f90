/* Going back to an earlier event, in place or as a new agent. Files are saved between steps, so a
 * place in the middle of one's calls stands for the place before them.
 *
 * The event `rewound` decides it. The files follow, if need be after a restart or before the next
 * message, so a turn never has one without the other. */
#include "agent/internal.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/checkpoint/checkpoint.h"

struct place {
    int64_t to;   /* the last event that is kept */
    int64_t turn; /* the last that had begun by then */
    struct checkpoint *checkpoint;
    json_t *memory;
};

static void place_done(struct place *place)
{
    checkpoint_done(&place->checkpoint);
    json_done(&place->memory);
}

static bool is(const json_t *mark, const char *type)
{
    return streq(json_text(mark, "type"), type);
}

static const char *checkpoint_at(const json_t *mark)
{
    return json_string_value(json_object_get(json_object_get(mark, "notes"), "checkpoint"));
}

/* The records that place an event, less those that had been undone by then. `in_place` refuses an
 * event that has been undone since. Returns how many are at or before it. */
static int load_marks(struct agent *agent, int64_t number, bool in_place, json_t **ret,
                      struct error *err)
{
    const struct record_query query = {
        agent->id,
        "[\"turn_started\", \"stage_started\", \"reply\", \"tool_started\", \"tool_result\","
        " \"checkpoint\", \"turn_ended\", \"rewound\", \"cleared\"]",
        .brief = true,
    };
    cleanup(json_done) json_t *all = NULL, *kept = json_array();
    if (agent_records(agent->agents->db, &query, &all, err) < 0)
        return error_code(err);
    size_t i, before = 0;
    json_t *mark;
    json_array_foreach(all, i, mark) {
        int64_t at = json_int(mark, "number"), to = json_int(json_object_get(mark, "notes"), "to");
        if (at > number && is(mark, "cleared"))
            return error_set(err, EINVAL, "event %jd has been cleared", (intmax_t)number);
        if (at > number && is(mark, "rewound") && to < number && in_place)
            return error_set(err, EINVAL,
                             "event %jd was undone by event %jd: branch from it instead",
                             (intmax_t)number, (intmax_t)at);
        while (at <= number && is(mark, "rewound") && before > 0 &&
               json_int(json_array_get(kept, before - 1), "number") > to)
            json_array_remove(kept, --before);
        if (json_array_append(kept, mark) < 0)
            return error_memory(err);
        before += at <= number;
    }
    *ret = take_ptr(&kept);
    return (int)before;
}

/* A checkpoint is made a little after the events whose files it holds. Before the first, an agent
 * has changed nothing that is its user's to want back. */
static const json_t *find_files(const json_t *marks, size_t before)
{
    const json_t *next = json_array_get(marks, before);
    if (is(next, "checkpoint"))
        return next;
    for (size_t i = before; i-- > 0;)
        if (checkpoint_at(json_array_get(marks, i)))
            return json_array_get(marks, i);
    for (size_t i = before; i < json_array_size(marks); i++)
        if (checkpoint_at(json_array_get(marks, i)))
            return json_array_get(marks, i);
    return NULL;
}

static int find_place(struct agent *agent, int64_t number, bool in_place, struct place *ret,
                      struct error *err)
{
    struct agent_row row = agent_snapshot(agent);
    if (number < 1 || number > row.events)
        return error_set(err, EINVAL, "there is no event %jd: the last is %jd", (intmax_t)number,
                         (intmax_t)row.events);
    cleanup(json_done) json_t *marks = NULL;
    int count = load_marks(agent, number, in_place, &marks, err);
    if (count < 0)
        return count;
    size_t before = (size_t)count;
    const json_t *next = json_array_get(marks, before);
    ret->to = number;
    if (before > 0 && (is(next, "tool_started") || is(next, "tool_result"))) {
        while (before > 1 && !is(json_array_get(marks, before - 1), "reply"))
            before--;
        ret->to = json_int(json_array_get(marks, before - 1), "number");
    }
    ret->turn = before ? json_int(json_array_get(marks, before - 1), "turn") : 0;

    const json_t *files = find_files(marks, before);
    if (!files)
        return error_set(err, EINVAL, "the agent has no checkpoint to go back to");
    const struct record_query memory = { .types = HAVE_MEMORY,
                                         .through = MAX(ret->to, json_int(files, "number")) };
    if (checkpoint_find(agent_config(agent)->kit.engine, agent->tenant, NULL, checkpoint_at(files),
                        &ret->checkpoint, err) < 0)
        return error_wrap(err, "the files of event %jd", (intmax_t)number);
    return trace_memory(agent, memory, &ret->memory, err);
}

static int store_rewound(struct agent *agent, const struct place *place, struct error *err)
{
    const char *id = place->checkpoint->row.id;
    cleanup(json_done) json_t *data =
        json_pack("{sI ss}", "to", (json_int_t)place->to, "checkpoint", id);
    cleanup(json_done) json_t *notes = json_pack("{sI ss sO}", "to", (json_int_t)place->to,
                                                 "checkpoint", id, "memory", place->memory);
    if (!notes)
        return error_memory(err);
    HOLD(&agent->lock);
    struct agent_row row = agent->row;
    text_copy(row.checkpoint, sizeof(row.checkpoint), id);
    row.unrestored = true;
    return trace_append(agent, row, &(struct event){ "rewound", "none", row.ended, data, notes },
                        err);
}

static int restore_files(struct agent *agent, const struct checkpoint *checkpoint,
                         struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(json_done) json_t *spec = NULL;
    char undo[ID_SIZE];
    if (agent_spec(agent, &spec, err) < 0)
        return error_code(err);
    int r = agent_sandbox(agent, &sandbox, err);
    if ((r == -ENOENT || r == -EIDRM) && !json_is_string(json_object_get(spec, "sandbox")))
        return home_make(agent, (struct sandbox_spec){ .from = checkpoint }, &sandbox, err);
    if (r < 0 || sandbox_restore(sandbox, checkpoint, undo, err) < 0)
        return error_code(err);
    return MIN(agent_checkpoints_add(agent->agents->db, agent->id, undo, err), 0);
}

static int store_restored(struct agent *agent, struct error *err)
{
    HOLD(&agent->lock);
    struct agent_row row = agent->row;
    row.unrestored = false;
    return agent_save(agent, &row, err);
}

int rewind_finish(struct agent *agent, struct error *err)
{
    struct agent_row row = agent_snapshot(agent);
    cleanup(checkpoint_done) struct checkpoint *files = NULL;
    if (!row.unrestored || row.deleted)
        return 0;
    if (db_sync(agent->agents->db, err) < 0 ||
        checkpoint_find(agent_config(agent)->kit.engine, row.tenant, NULL, row.checkpoint, &files,
                        err) < 0 ||
        restore_files(agent, files, err) < 0 || store_restored(agent, err) < 0)
        return error_wrap(err, "the conversation is rewound, but the files are not yet");
    home_rest(agent);
    return db_sync(agent->agents->db, err);
}

static int check_keeps_files(const struct agent *agent, struct error *err)
{
    if (agent->kind->lends_sandbox)
        return error_set(err, EINVAL, "an agent of the kind %s keeps no sandbox to go back in",
                         agent->kind->name);
    return 0;
}

int agent_rewind(struct agent *agent, int64_t number, struct error *err)
{
    HOLD(&agent->turnstile);
    cleanup(place_done) struct place place = { 0 };
    struct agent_row row = agent_snapshot(agent);
    if (row.sent > row.ended)
        return error_set(err, EBUSY, "the agent is at work: stop it first");
    if (agent_check_alive(agent, err) < 0 || check_keeps_files(agent, err) < 0 ||
        find_place(agent, number, true, &place, err) < 0 || store_rewound(agent, &place, err) < 0)
        return error_code(err);
    return rewind_finish(agent, err);
}

/* So that every turn in its trace has an end. */
static int end_cut_turn(struct agent *branch, const struct place *place, struct error *err)
{
    cleanup(json_done) json_t *outcome = NULL;
    if (agent_outcome(branch, place->turn, &outcome, err) < 0)
        return error_code(err);
    if (outcome || place->turn == 0)
        return 0;
    cleanup(json_done) json_t *notes = json_pack("{sO}", "memory", place->memory);
    outcome = json_pack("{ss ss ss so}", "status", "stopped", "text", "", "error",
                        "the agent was branched here", "totals",
                        totals_show(&(struct agent_totals){ 0 }));
    HOLD(&branch->lock);
    return trace_append(branch, branch->row,
                        &(struct event){ "turn_ended", "none", place->turn, outcome, notes }, err);
}

static int furnish(struct agent *branch, const struct place *place, struct error *err)
{
    HOLD(&branch->turnstile);
    if (end_cut_turn(branch, place, err) < 0 || store_rewound(branch, place, err) < 0)
        return error_code(err);
    return rewind_finish(branch, err);
}

int agent_branch(struct agent *agent, int64_t number, const char *name, struct agent **ret,
                 struct error *err)
{
    HOLD(&agent->turnstile);
    cleanup(place_done) struct place place = { 0 };
    cleanup(json_done) json_t *spec = NULL;
    struct agent_row row;
    if (agent_check_alive(agent, err) < 0 || check_keeps_files(agent, err) < 0 ||
        agent_draft(agent->tenant, name, agent->kind, &row, err) < 0 ||
        agent_spec(agent, &spec, err) < 0 || find_place(agent, number, false, &place, err) < 0)
        return error_code(err);
    if (json_is_string(json_object_get(spec, "sandbox")))
        json_object_del(spec, "sandbox");
    const struct agent_row origin = agent_snapshot(agent);
    text_copy(row.title, sizeof(row.title), origin.title);
    row.sent = row.ended = place.turn;
    row.events = place.to;
    row.unrestored = true;
    text_copy(row.checkpoint, sizeof(row.checkpoint), place.checkpoint->row.id);
    int r = agent_rows_add(agent->agents->db, &row, spec,
                           agent_config(agent)->settings->max_per_tenant, agent->id, err);
    if (r == -EEXIST)
        return error_set(err, EEXIST, "there is an agent named %s already", row.name);
    cleanup(agent_done) struct agent *branch = NULL;
    if (r < 0 || agent_open(agent->agents, row.id, &branch, err) < 0)
        return error_code(err);
    if (furnish(branch, &place, err) < 0) {
        struct error second;
        if (agent_delete(branch, &second) < 0)
            log_warn("agent %s: %s", branch->id, second.message);
        return error_code(err);
    }
    *ret = take_ptr(&branch);
    return 0;
}
