/* Stages: the parts of a turn that are not conversation. */
#include "agent/internal.h"
#include "base/text.h"

/* A kind may hold on to the object, so it is changed in place. */
static int replay_end(struct turn *turn, const json_t *record, json_t **ret, struct error *err)
{
    const json_t *notes = json_object_get(record, "notes");
    json_object_clear(turn->memory);
    if (json_object_update(turn->memory, json_object_get(notes, "memory")) < 0)
        return error_memory(err);
    if (json_int(notes, "code"))
        return error_replay(record, err);
    *ret = json_incref(json_object_get(json_object_get(record, "data"), "result"));
    return 0;
}

static int store_start(struct turn *turn, const struct stage *stage, struct error *err)
{
    if (turn_check(turn, err) < 0 ||
        turn_record(turn, "stage_started", stage->runtime, json_pack("{ss}", "stage", stage->name),
                    json_object(), err) < 0)
        return error_code(err);
    return db_sync(turn_agents(turn)->db, err);
}

static int run(struct turn *turn, const struct stage *stage, bool again, json_t **ret,
               struct error *err)
{
    int64_t began = clock_ms();
    cleanup(json_done) json_t *result = NULL;
    struct error failure;
    turn->in_stage = true;
    turn->stage_again = again;
    bool failed = stage->run(turn, stage->context, again, &result, &failure) < 0;
    turn->in_stage = false;
    turn->unsaved |= !streq(stage->runtime, "none");
    /* What it made of the errors of an outage or a stopping server is not to be believed. */
    if (failed)
        turn_excuses(turn, &failure);
    if (((failed || turn_is_suspended(turn)) && turn_check(turn, err) < 0) ||
        (!streq(stage->runtime, "none") && turn_secure_files(turn, turn->sandbox, err) < 0))
        return error_code(err);
    if (!failed && !result)
        result = json_object();

    turn_meter(turn, turn->sandbox);
    json_t *data = json_pack("{ss so sI}", "stage", stage->name, failed ? "error" : "result",
                             failed ? error_show(&failure) : json_incref(result), "ms",
                             (json_int_t)(clock_ms() - began));
    json_t *notes = json_pack("{sO si}", "memory", turn->memory, "code", failed ? failure.code : 0);
    if (turn_record(turn, "stage", stage->runtime, data, notes, err) < 0)
        return error_code(err);
    if (failed)
        return error_set(err, failure.code, "%s", failure.message);
    *ret = take_ptr(&result);
    return 0;
}

int turn_stage(struct turn *turn, const struct stage *stage, json_t **ret, struct error *err)
{
    if (turn->in_stage) /* then it is only a part of that one */
        return stage->run(turn, stage->context, turn->stage_again, ret, err);
    const json_t *started = turn_replay(turn, "stage_started");
    const char *stored = json_text(json_object_get(started, "data"), "stage");
    if (started && !streq(stored, stage->name))
        return error_set(err, EPROTO, "the turn cannot be resumed: it went to %s, and now to %s",
                         stored, stage->name);
    const json_t *ended = started ? turn_replay(turn, "stage") : NULL;
    if (ended)
        return replay_end(turn, ended, ret, err);
    if (turn_check_replayed(turn, err) < 0 || (!started && store_start(turn, stage, err) < 0))
        return error_code(err);
    return run(turn, stage, started != NULL, ret, err);
}
