/* A tool that works on the turn rather than on a sandbox. A kind lists its own in `tools`. */
#pragma once
#include "agent/turn.h"

struct tool_use {
    struct turn *turn;
    const char *call; /* the model's id for it */
    /* The same across restarts, and like no other call's of any agent: letters, digits and '-', fit
     * for a process's id, a message's id or a part of a name. */
    const char *key;
    const json_t *arguments; /* an object, as the model wrote it */
    bool again;              /* a restart cut an earlier try short */
    /* For a tool that has models work for it: its share of the turn's tokens, or 0 for no limit;
     * and where it says what was used, which the turn counts with its result. */
    int64_t tokens;
    struct agent_totals *spent;
};

struct agent_tool {
    const char *name;
    const char *about;   /* for the model */
    const char *runtime; /* "none", "builtin" or "linux" */
    const struct tool_param *params;
    /* Optional: whether an agent of that spec has it. */
    bool (*offered)(const json_t *spec);
    /* Optional: how many calls of it, next to each other in one reply, may run at once. Each then
     * has a thread, and may use the turn's accessors, turn_report(), turn_wait() and
     * turn_is_suspended(), but not its memory, turn_sandbox(), stages or conversations. */
    unsigned (*at_once)(const json_t *spec);
    /* `answer` is ready to be added to. -ECANCELED and -ECOMM are passed up, and any other error is
     * told to the model as a failed answer. */
    int (*run)(const struct tool_use *use, struct answer *answer, struct error *err);
};
