/* One run of a coding program, from its start to its verdict.
 *
 * It writes to files in its sandbox, so it never waits for the server, and a later server reads the
 * same lines into the same events. The trace says how many of those have been told already. */
#pragma once
#include "agent/delegate/provider.h"
#include "agent/turn.h"

struct run_order {
    const struct program *program;
    struct provider provider;
    const char *task;
    bool again; /* an earlier server may have started it */
    /* The one to resume, or empty. It becomes the run's, however that ends. */
    char conversation[CONVERSATION_ID_SIZE];
};

/* Gives {"text", "exit_code", "stderr", "error"}, where the last is null only if all went well.
 * Nothing that it started is left running, unless the turn is suspended. `sandbox` is NULL if it is
 * gone, and what the trace knows is all that there is. */
must_check int run_program(struct turn *turn, struct sandbox *sandbox, struct run_order *order,
                           json_t **ret, struct error *err);
