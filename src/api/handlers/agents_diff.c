#include "agent/changes.h"
#include "agent/turn.h"
#include "api/handlers/agents.h"
#include "api/route.h"

/* Gives NULL if there is no sandbox to look in. A lent one is its turn's alone. */
static int changes_now(const struct call *call, struct agent *agent, json_t **ret,
                       struct error *err)
{
    cleanup(json_done) json_t *memory = NULL;
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (agent_memory(agent, &memory, err) < 0)
        return error_code(err);
    const char *base = json_text(memory, "base");
    if (!*base || agent_kind(agent)->lends_sandbox)
        return 0;
    int found = agent_sandbox(agent, &sandbox, err);
    if (found < 0)
        return found == -ENOENT || found == -EIDRM ? 0 : found;
    return changes_since(call->engine, sandbox, base, ret, err);
}

/* As that turn left them; or for 0, the last that has ended. */
static int changes_then(struct agent *agent, int64_t turn, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *found = NULL;
    if ((turn ? agent_outcome(agent, turn, &found, err) : agent_describe(agent, &found, err)) < 0)
        return error_code(err);
    const json_t *outcome = turn ? found : json_object_get(found, "last");
    json_t *result = json_object_get(outcome, "result");
    if (!json_is_string(json_object_get(result, "diff")))
        return error_set(err, ENODATA, "there is no diff: %s",
                         json_is_object(outcome) ? "the turn ended with no files to compare"
                                                 : "a turn has to end first");
    if (json_object_set(result, "turn", json_object_get(outcome, "turn")) < 0)
        return error_memory(err);
    *ret = json_incref(result);
    return 0;
}

int handle_agent_diff(struct call *call, struct error *err)
{
    static const char *const names[] = { "turn", NULL };
    cleanup(agent_done) struct agent *agent = NULL;
    cleanup(json_done) json_t *query = NULL, *changes = NULL;
    uint64_t turn = 0;
    if (agents_open(call, NULL, &agent, err) < 0 || call_read_query(call, names, &query, err) < 0 ||
        call_query_count(call, "turn", INT64_MAX, &turn, err) < 0 ||
        (!turn && changes_now(call, agent, &changes, err) < 0) ||
        (!changes && changes_then(agent, (int64_t)turn, &changes, err) < 0))
        return error_code(err);
    json_t *diff = json_object_get(changes, "diff");
    if (call_header_has(call, "Accept", "text/x-diff")) {
        http_add_header(call->request, "X-Content-Type-Options", "nosniff");
        http_respond(call->request, 200, "text/x-diff; charset=utf-8", json_string_value(diff),
                     json_string_length(diff));
        return 0;
    }
    json_t *answer = json_pack("{s:O?, s:O, s:O?, s:b}", "turn", json_object_get(changes, "turn"),
                               "diff", diff, "changes", json_object_get(changes, "changes"),
                               "diff_truncated", json_flag(changes, "diff_truncated"));
    http_respond_json(call->request, 200, answer);
    return 0;
}
