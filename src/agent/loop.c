/* A conversation: a prompt, and then replies and their calls' results by turns. One that an earlier
 * server began takes the same way, with its records in place of the model and the tools. */
#include "agent/attachments.h"
#include "agent/internal.h"
#include "base/text.h"
#include "model/model.h"

static int store_prompt(struct turn *turn, const char *prompt, struct error *err)
{
    const json_t *files =
        turn->has_conversed ? NULL : json_object_get(turn->message, "attachments");
    cleanup(json_done) json_t *text = json_lossy(prompt, strlen(prompt)), *content = NULL;
    struct sandbox *sandbox = NULL;
    if (!text)
        return error_memory(err);
    if (turn_check_replayed(turn, err) < 0 || turn_check(turn, err) < 0)
        return error_code(err);
    if (json_array_size(files) &&
        (turn_sandbox(turn, NULL, &sandbox, err) < 0 ||
         attachments_place(sandbox, files, turn->number, err) < 0 ||
         turn_secure_files(turn, sandbox, err) < 0 ||
         attachments_content(json_string_value(text), files, turn->number, &content, err) < 0))
        return error_code(err);
    json_t *data = json_pack("{sO sO*}", "text", text, "content", content);
    return (int)MIN(turn_record(turn, "prompt", "none", data, json_object(), err), 0);
}

/* Returns 1 once the model has answered with no call. */
static int take_step(struct turn *turn, struct failures *failures, struct error *err)
{
    cleanup(json_done) json_t *reply = json_incref((json_t *)turn_replay(turn, "reply"));
    if (!reply && (turn_check_replayed(turn, err) < 0 || think(turn, &reply, err) < 0))
        return error_code(err);
    const json_t *message = reply_message(reply);
    bool is_last = json_array_size(json_object_get(message, "calls")) == 0;
    if (is_last || *json_text(message, "text")) {
        json_decref(turn->words);
        turn->words = json_incref(json_object_get(message, "text"));
    }
    failures->cut_short = is_last && json_object_get(json_object_get(reply, "data"), "truncated");
    return is_last ? !failures->cut_short : calls_answer(turn, reply, failures, err);
}

static int replay_halt(struct turn *turn, const json_t *record, struct error *err)
{
    int r = error_replay(record, err);
    turn->halted = (enum ending)json_int(json_object_get(record, "notes"), "ending");
    turn->halted_by = *err;
    return r;
}

/* The kind may go on after a failure, so a later server has to meet the same one. */
static int halt(struct turn *turn, enum ending ending, struct error *err)
{
    const struct error why = *err;
    turn_excuses(turn, &why);
    if (turn_check(turn, err) < 0 ||
        turn_record(turn, "halted", "none", json_pack("{so}", "error", error_show(&why)),
                    json_pack("{si si}", "code", why.code, "ending", (int)ending), err) < 0)
        return error_code(err);
    turn->halted = ending;
    turn->halted_by = why;
    return error_set(err, why.code, "%s", why.message);
}

static int converse(struct turn *turn, const char *prompt, struct failures *failures,
                    struct error *err)
{
    const json_t *halted = turn_replay(turn, "halted");
    int r = halted || turn_replay(turn, "prompt") ? 0 : store_prompt(turn, prompt, err);
    turn->has_conversed = turn->unsaved = true;
    while (r == 0) {
        if (halted || (halted = turn_replay(turn, "halted")))
            return replay_halt(turn, halted, err);
        if (failures->stuck.code) {
            *err = failures->stuck;
            return halt(turn, ENDING_STUCK, err);
        }
        r = failures->cut_short
                ? error_set(err, EDQUOT,
                            "the model ran out of tokens before it had finished its reply")
                : take_step(turn, failures, err);
    }
    return r > 0 ? 0 : halt(turn, r == -EDQUOT ? ENDING_LIMIT : ENDING_COMPLETED, err);
}

int turn_converse(struct turn *turn, const char *prompt, struct buf *ret, struct error *err)
{
    if (turn->in_stage)
        return error_set(err, EPROTO, "a conversation cannot be a part of a stage");
    if (turn->halted)
        return error_set(err, EDQUOT, "%s", turn->halted_by.message);
    cleanup(json_done) json_t *counts = json_object();
    if (!counts)
        return error_memory(err);
    if (converse(turn, prompt, &(struct failures){ counts }, err) < 0)
        return error_code(err);
    if (!ret)
        return 0;
    ret->limit = ret->limit ?: MODEL_RESPONSE_MAX;
    buf_clear(ret);
    const char *words = json_string_value(turn->words) ?: "";
    size_t len = MIN(strlen(words), ret->limit);
    buf_add(ret, words, len - utf8_unfinished(words, len));
    return buf_check(ret, err);
}
