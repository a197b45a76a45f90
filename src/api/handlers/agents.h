/* What the routes of every kind of agent share. A route that makes one is this, and no more:
 *
 *     struct agent_request request = { &some_kind, body, message };
 *     return agents_handle_create(call, &request, err);
 *
 * Its row in the route table takes `agent_failures`. */
#pragma once
#include "agent/agent.h"
#include "api/call.h"

struct agent_request {
    const struct agent_kind *kind;
    /* The request's object. "name", "wait" and "background" are taken out of it, and the rest is
     * the spec, for the kind to check. */
    json_t *body;
    const json_t *message;   /* optional: the first, as for agent_send() */
    struct sandbox *sandbox; /* optional: as in struct agent_order */
    bool waits;              /* unless the client says otherwise */
    bool must_be_new;        /* a name that is taken is -EEXIST */
};

/* Makes the agent and sends the message; if that is refused, no agent is left. Answers with
 *   - the turn's events, if the client accepts text/event-stream; or else
 *   - the description, with "turn", "after" and, if the client waits, "outcome": 202 while the turn
 *     goes on, and otherwise 200.
 * The header Bothy-Agent has its id. A client that leaves stops nothing. */
must_check int agents_handle_create(struct call *call, const struct agent_request *request,
                                    struct error *err);

/* The agent that `:agent` names. In all of these a `kind` of NULL admits any. */
must_check int agents_open(struct call *call, const struct agent_kind *kind, struct agent **ret,
                           struct error *err);

/* Whole handlers. The list is under `name`. */
must_check int agents_handle_list(struct call *call, const struct agent_kind *kind,
                                  const char *name, struct error *err);
must_check int agents_handle_send(struct call *call, const struct agent_kind *kind,
                                  struct error *err);
