/* Files that are lost with a node. A step's are saved before the next reply is stored, and a
 * stage's before its result, so no more than one step's calls can be undone. The event `recovered`
 * says which, to readers and to the model. */
#include "agent/internal.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "sandbox/owner.h"

#define NAMED_MAX 50
#define SUBJECT_MAX 200
#define NOTICE_MAX (64 * KIB)

static const json_t *data_of(const json_t *record)
{
    return json_object_get(record, "data");
}

/* After a clearing or a rewind, the files owe nothing to an earlier loss. */
static bool is_told(const json_t *mark, int64_t created_ms, struct recovery recovery)
{
    if (streq(json_text(mark, "type"), "recovered"))
        return json_int(json_object_get(mark, "notes"), "at_ms") == recovery.at_ms;
    return recovery.at_ms <= (mark ? json_int(data_of(mark), "time") : created_ms);
}

/* `records` are starts and results, and the one at `index` is a start. */
static bool is_undone(const json_t *records, size_t index, int64_t saved_ms)
{
    const json_t *start = data_of(json_array_get(records, index));
    const struct offer *offer = offer_named(json_text(start, "tool"));
    bool writes = offer && !(offer->traits & TRAIT_READ_ONLY);
    for (const json_t *later; (later = json_array_get(records, ++index));) {
        if (streq(json_text(data_of(later), "call"), json_text(start, "call")))
            return json_int(data_of(later), "time") > saved_ms &&
                   (writes || json_flag(json_object_get(later, "notes"), "wrote"));
    }
    return writes;
}

static void name_call(const json_t *start, struct buf *out)
{
    const json_t *arguments = json_object_get(start, "arguments");
    const char *subject = *json_text(arguments, "path") ? json_text(arguments, "path")
                                                        : json_text(arguments, "command");
    buf_addf(out, "\n- %.64s %.*s", json_text(start, "tool"),
             (int)MIN(strcspn(subject, "\n"), SUBJECT_MAX), subject);
}

/* Adds their ids to `calls`, and a line for each to `lines`. */
static int list_undone(struct turn *turn, int64_t after, int64_t saved_ms, json_t *calls,
                       struct buf *lines, struct error *err)
{
    const struct record_query query = { turn->agent->id, "[\"tool_started\", \"tool_result\"]" };
    const struct record_query replies = { .types = "[\"reply\"]", .brief = true };
    cleanup(json_done) json_t *records = NULL, *reply = NULL;
    if (agent_records(turn_agents(turn)->db, &query, &records, err) < 0 ||
        trace_last(turn->agent, replies, &reply, err) < 0)
        return error_code(err);
    /* Calls that changed nothing were followed by no checkpoint, and have lost nothing. */
    if (json_flag(json_object_get(reply, "notes"), "saved"))
        after = MAX(after, json_int(reply, "number"));
    size_t i;
    const json_t *record;
    json_array_foreach(records, i, record) {
        if (json_int(record, "number") < after ||
            !streq(json_text(record, "type"), "tool_started") || !is_undone(records, i, saved_ms))
            continue;
        if (json_array_append(calls, json_object_get(data_of(record), "call")) < 0)
            return error_memory(err);
        if (json_array_size(calls) <= NAMED_MAX)
            name_call(data_of(record), lines);
    }
    if (json_array_size(calls) > NAMED_MAX)
        buf_addf(lines, "\nand %zu more", json_array_size(calls) - NAMED_MAX);
    return buf_check(lines, err);
}

static int64_t tell(struct turn *turn, int64_t after, struct recovery recovery, struct error *err)
{
    cleanup(json_done) json_t *calls = json_array();
    cleanup(buf_done) struct buf lines = { .limit = NOTICE_MAX }, text = { .limit = NOTICE_MAX };
    if (list_undone(turn, after, recovery.from_ms, calls, &lines, err) < 0)
        return error_code(err);
    char saved[TIMESTAMP_SIZE];
    timestamp_format(recovery.from_ms, saved);
    buf_addf(&text,
             "[The machine that had your sandbox was lost. It is now on another, with its files as "
             "they were at %s, and none of its processes. %s%s]",
             saved,
             lines.len ? "What these calls did to files is lost, in whole or in part, so check "
                         "before you go on:"
                       : "Your own calls had all been saved by then.",
             buf_str(&lines));
    if (buf_check(&text, err) < 0)
        return error_code(err);
    return turn_record(turn, "recovered", "none",
                       json_pack("{ss sO so}", "files_from", saved, "calls", calls, "text",
                                 json_lossy(text.data, text.len)),
                       json_pack("{sI}", "at_ms", (json_int_t)recovery.at_ms), err);
}

int recovery_notice(struct turn *turn, struct error *err)
{
    const struct record_query marks = { .types = "[\"recovered\", \"cleared\", \"rewound\"]" };
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    cleanup(json_done) json_t *mark = NULL;
    if (!cluster_is_shared())
        return 0;
    int r = agent_sandbox(turn->agent, &sandbox, err);
    if (r < 0)
        return r == -ENOENT || r == -EIDRM ? 0 : r;
    struct recovery recovery = sandbox_recovery(sandbox);
    if (!recovery.at_ms)
        return 0;
    if (trace_last(turn->agent, marks, &mark, err) < 0)
        return error_code(err);
    int64_t number = json_int(mark, "number");
    if (!is_told(mark, agent_snapshot(turn->agent).created_ms, recovery) &&
        (number = tell(turn, number, recovery, err)) < 0)
        return error_code(err);
    turn->files_reset = number;
    return 0;
}

bool turn_lost_files(const struct turn *turn)
{
    const json_t *last = json_array_get(turn->records, turn->replayed - 1);
    return json_int(last, "number") < turn->files_reset;
}

int turn_secure_files(struct turn *turn, struct sandbox *sandbox, struct error *err)
{
    if (!sandbox || !cluster_is_shared() || sandbox_save(sandbox, err) == 0 || err->code == EIDRM)
        return 0;
    if (turn_excuses(turn, err))
        return turn_check(turn, err);
    return turn_report(turn, "checkpoint_failed", "none",
                       json_pack("{so}", "error", error_show(err)), err);
}
