/* Follows an agent's trace, and tells it on stderr. A broken connection is made again, from the
 * event where it broke, so a restart of the server shows as a pause. */
#pragma once
#include "cli/client/client.h"

struct following {
    const struct endpoint *server;
    const char *agent; /* its id or name */
    int64_t turn;      /* only this one, to its end; 0 for all, until the agent is idle */
    int64_t after;     /* the number of an event to start after */
    bool endless;      /* go on while it is idle */
    bool quiet;        /* tell nothing but approvals */
    bool as_json;      /* instead, {"number", "type", "data"} on stdout, a line for each */
    bool omits_answer; /* the caller prints the model's last words, so they are not told */
    /* The turn is the caller's: Ctrl-C stops it, and at a terminal approvals are asked for. */
    bool attends;

    /* Optional, for a kind's own events. Returns whether it has told this one. */
    bool (*tell)(void *context, const char *type, const json_t *data);
    void *context;
};

/* Gives the data of the last `turn_ended`. That is NULL only if `turn` is 0 and none came. */
must_check int trace_follow(const struct following *following, json_t **ret, struct error *err);

/* Takes `agent`, `turn` and `after` from the server's answer to a creation or a message, which must
 * outlive `following`. */
void trace_aim(struct following *following, const json_t *answer);

/* One line on stderr: how the turn ended, and what the agent has used. */
void trace_tell_outcome(const json_t *outcome);
