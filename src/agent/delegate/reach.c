#include "agent/delegate/reach.h"

#include "base/text.h"
#include "gateway/budget.h"
#include "gateway/grant.h"
#include "gateway/header_rules.h"
#include "net/policy.h"
#include "remote/remote.h"
#include "sandbox/access.h"

/* What the parent lacks is taken away, since a follow-up's checkpoint brings the last turn's. */
static const char *const handed_down[] = { POLICY_MEMBER, GRANTS_MEMBER, HEADER_RULES_MEMBER,
                                           REMOTE_ACCESS, ACCESS_RUN };

static int set_member(struct sandbox *sandbox, const char *member, json_t *value, struct error *err)
{
    cleanup(json_done) json_t *had = sandbox_access(sandbox, member);
    return had == value || json_equal(had, value) ? 0
                                                  : sandbox_set_access(sandbox, member, value, err);
}

int reach_inherit(struct turn *turn, struct sandbox *sandbox, const json_t *own, struct error *err)
{
    struct agent *parent = agent_parent(turn_agent(turn));
    cleanup(sandbox_leave) struct sandbox *theirs = NULL;
    if (!parent)
        return 0;
    if (agent_sandbox(parent, &theirs, err) < 0)
        return error_wrap(err, "find what its orchestrator may reach");
    if (sandbox_is_offline(theirs))
        return error_set(err, EPERM, "its orchestrator's sandbox was made to reach nothing");
    cleanup(json_done) json_t *access = sandbox_access(theirs, NULL);
    for (size_t i = 0; i < ARRAY_LEN(handed_down); i++) {
        const char *member = handed_down[i];
        if (set_member(sandbox, member,
                       json_object_get(own, member) ?: json_object_get(access, member), err) < 0)
            return error_code(err);
    }
    return set_member(sandbox, ACCESS_BUDGET, NULL, err); /* each turn has its own, or none */
}

int reach_limit_loan(struct turn *turn, struct sandbox *sandbox, struct checkout *checkout,
                     struct error *err)
{
    struct agent *parent = agent_parent(turn_agent(turn));
    cleanup(json_done) json_t *spec = NULL, *named = sandbox_access(sandbox, GRANTS_MEMBER);
    if (!parent || !checkout->repo)
        return 0;
    if (agent_spec(parent, &spec, err) < 0)
        return error_code(err);
    checkout->lends_services = !named && checkout_of(spec, false).lends_services &&
                               streq(checkout->repo, json_text(spec, "repo"));
    return 0;
}
