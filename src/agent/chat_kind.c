/* The plain agent: each message is one conversation, and the result is all that has changed. */
#include "agent/changes.h"
#include "agent/checkout.h"
#include "agent/delegate/delegate.h"

static int check(const struct agents_config *config, const char *tenant, const json_t *given,
                 json_t **ret, struct error *err)
{
    static const struct spec_field own[] = { { "delegates", delegates_check }, { 0 } };
    return spec_check(config, tenant, given, own, true, ret, err);
}

static int prepare(struct turn *turn, maybe_unused void *context, bool again, json_t **ret,
                   struct error *err)
{
    const json_t *spec = turn_spec(turn);
    const struct checkout checkout = checkout_of(spec, again);
    cleanup(json_done) json_t *cloned = NULL;
    struct sandbox *sandbox = NULL;
    if (turn_sandbox(turn, NULL, &sandbox, err) < 0 ||
        (checkout.repo && checkout_run(turn, sandbox, &checkout, &cloned, err) < 0) ||
        turn_mark_base(turn, sandbox, err) < 0)
        return error_code(err);
    *ret = take_ptr(&cloned);
    return 0;
}

/* It changes nothing, so it needs no stage; and it is owed to a turn that was cut short too. */
static int compare(struct turn *turn, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    json_t *changes = NULL;
    if (agent_sandbox(turn_agent(turn), &sandbox, err) < 0 ||
        changes_since(turn_config(turn)->kit.engine, sandbox, json_text(turn_memory(turn), "base"),
                      &changes, err) < 0)
        return error_wrap(err, "find what has changed");
    turn_conclude(turn, true, changes);
    return 0;
}

static int take_turn(struct turn *turn, struct error *err)
{
    const bool clones = json_object_get(turn_spec(turn), "repo");
    const struct stage first = { clones ? "clone" : "prepare", clones ? "linux" : "none", prepare };
    cleanup(json_done) json_t *prepared = NULL;
    if (!json_object_get(turn_memory(turn), "base") && turn_stage(turn, &first, &prepared, err) < 0)
        return error_code(err);
    int r = turn_converse(turn, json_text(turn_message(turn), "text"), NULL, err);
    struct error second;
    if (turn_is_suspended(turn) || compare(turn, &second) == 0)
        return r;
    if (turn_excuses(turn, &second) || r == 0)
        *err = second;
    return error_code(err);
}

const struct agent_kind chat_kind = {
    .name = "chat",
    .check = check,
    .turn = take_turn,
    .tools = (const struct agent_tool *const[]){ &delegate_tool, NULL },
};
