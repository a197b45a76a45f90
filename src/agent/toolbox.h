/* What a turn's model is offered, and the calling of it: the built-in tools, the kind's own, those
 * of the spec's `mcp_servers`, and `skill`. Descriptions in the spec's `tools` replace theirs.
 * Policy is the loop's business, but a tool that the spec denies is not offered. */
#pragma once
#include "agent/guidance.h"
#include "agent/tool.h"

struct toolbox;

extern const char toolbox_instructions[]; /* how the tools go together, for a system prompt */

spec_checker toolbox_check_servers; /* for `mcp_servers` */

/* `own` is the kind's: optional, and ends in NULL. It and `guidance` are borrowed. Asks MCP servers
 * for their tools, and fails if one does not say. It needs the sandbox only for that. */
must_check int toolbox_open(struct turn *turn, const struct agent_tool *const *own,
                            const struct guidance *guidance, struct toolbox **ret,
                            struct error *err);
void toolbox_done(struct toolbox **toolbox);

/* For chat_request.tools. Borrowed. */
const json_t *toolbox_tools(const struct toolbox *toolbox);

struct tool_facts {
    const char *runtime; /* "none", "builtin", "linux" or "mcp" */
    bool writes;         /* it may change the sandbox's files, so a checkpoint is due */
    unsigned at_once;    /* 1, unless toolbox_call() may be called for it from so many threads */
};

/* Also for a name that the model made up. */
struct tool_facts toolbox_facts(const struct toolbox *toolbox, const char *name);

/* Gives {"content": [PART...], "failed", "exit_code"?, "interrupted"?}. With `use->again`, a
 * command is re-attached, what is harmless is done again, and the rest is answered as interrupted.
 * Whatever the model could act on is a result. Fails with -ECANCELED, or as turn_sandbox() does. */
must_check int toolbox_call(struct toolbox *toolbox, const char *name, const struct tool_use *use,
                            json_t **ret, struct error *err);
