/* Reading an agent's trace for a client. A client that leaves stops nothing. */
#pragma once
#include "agent/agent.h"
#include "api/call.h"

struct trace_window {
    int64_t after;
    int64_t turn; /* only this one's events, to its end; or 0 */
    bool endless; /* go on while the agent is idle */
};

must_check int agents_stream(struct call *call, struct agent *agent, struct trace_window window,
                             struct error *err);

/* Gives the data of the turn's `turn_ended`. */
must_check int agents_await(struct call *call, struct agent *agent, int64_t turn, json_t **ret,
                            struct error *err);

struct trace_extent {
    int64_t events, turns; /* queued ones too */
    bool idle;
};

must_check int agents_measure(struct agent *agent, struct trace_extent *ret, struct error *err);
