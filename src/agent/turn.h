/* A turn, as a kind of agent sees it. A kind's `turn` is straight-line code that is run again from
 * the top after a restart, an outage or a move to another node. What it does to the world goes in
 * stages and conversations, each of which is stored as it ends and is not done again. So it must
 * ask for the same ones, in the same order, given the same results.
 *
 * Any call here may fail with -ECANCELED, which the kind passes up: the turn was stopped, is out of
 * time, or is to be resumed later. */
#pragma once
#include "agent/agent.h"
#include "sandbox/checkpoint/checkpoint.h"

struct agent_tool;
struct turn;

struct agent_kind {
    const char *name;
    /* Checks what a user gave, and makes the spec that is stored; see spec.h for the common part.
     * It must accept what it made, which is checked again with each change. */
    int (*check)(const struct agents_config *config, const char *tenant, const json_t *given,
                 json_t **ret, struct error *err);
    /* An error ends the turn as failed, with its message. */
    int (*turn)(struct turn *turn, struct error *err);
    const struct agent_tool *const *tools; /* optional, ending in NULL; see tool.h */
    const char *instructions;              /* optional, for the system prompt */
    bool names_own_models; /* a message's `model` is for it to check, and none of the server's */
    bool lends_sandbox;    /* its own sandbox lasts only while a turn is under way or due */
};

extern const struct agent_kind chat_kind, improve_kind, delegate_kind, build_kind;

/* All are borrowed for the turn. */
const struct agents_config *turn_config(const struct turn *turn);
struct agents *turn_agents(const struct turn *turn);
struct agent *turn_agent(const struct turn *turn);
const char *turn_tenant(const struct turn *turn);
const json_t *turn_spec(const struct turn *turn);
const json_t *turn_message(const struct turn *turn); /* what began it */
int64_t turn_number(const struct turn *turn);        /* from 1 */
const char *turn_model(const struct turn *turn);     /* the message's, or else the spec's, or "" */

/* What the kind keeps from turn to turn: a small object, stored with the stage that changed it.
 * Its "base", if it has one, is the checkpoint that the model's `diff` starts from. */
json_t *turn_memory(struct turn *turn);

/* The agent's sandbox, borrowed until the next stage or conversation. If it has none, one is made:
 * from `spec` if that is given, with the tenant, name and keeper filled in, and else from the
 * agent's spec. -EIDRM if it had one that is gone. */
must_check int turn_sandbox(struct turn *turn, const struct sandbox_spec *spec,
                            struct sandbox **ret, struct error *err);

/* Calls `take` until it is not -EAGAIN, for as long as the settings allow. */
typedef int room_taker(struct turn *turn, void *context, struct error *err);
must_check int turn_await_room(struct turn *turn, room_taker *take, void *context,
                               struct error *err);

/* A checkpoint that is made with this label, or given to the second, is deleted once the agent and
 * its branches have all been cleared or deleted. `name` is optional. */
struct checkpoint_label turn_label(struct turn *turn, const char *name);
must_check int turn_keep_checkpoint(struct turn *turn, const char *id, struct error *err);

/* Keeps the sandbox's files as the memory's "base". */
must_check int turn_mark_base(struct turn *turn, struct sandbox *sandbox, struct error *err);

/* Both add to the totals. The second is for a sandbox besides the agent's: call it once that is
 * made, and before it is deleted. It returns the CPU time since the last call, in ms. */
void turn_spend(struct turn *turn, const struct agent_totals *more);
int64_t turn_meter(struct turn *turn, struct sandbox *sandbox);

struct stage {
    const char *name;    /* in its events */
    const char *runtime; /* "none", "builtin" or "linux" */
    /* Gives an object. `again` says that a restart cut an earlier try short. */
    int (*run)(struct turn *turn, void *context, bool again, json_t **ret, struct error *err);
    void *context;
};

/* Runs the stage, or gives what it gave before the restart. A failure is stored too. */
must_check int turn_stage(struct turn *turn, const struct stage *stage, json_t **ret,
                          struct error *err);

/* The loop: the model is told `prompt`, and calls tools until it answers with none. The first
 * conversation of a turn also gets the message's attachments. Gives the model's last words,
 * unless `ret` is NULL.
 * At a limit, or if it is stuck: -EDQUOT. The kind may still run stages, and the turn ends as that.
 */
must_check int turn_converse(struct turn *turn, const char *prompt, struct buf *ret,
                             struct error *err);

/* An event for readers only, from inside a stage or a tool. `data` is an object, and is taken. */
must_check int turn_report(struct turn *turn, const char *type, const char *runtime, json_t *data,
                           struct error *err);

/* As fd_wait() for reading, while watching for a reason to give up. `fd` may be -1. */
must_check int turn_wait(struct turn *turn, int fd, int64_t deadline, struct error *err);

/* Whether -ECANCELED means that the turn will be resumed: leave its processes alone. */
bool turn_is_suspended(const struct turn *turn);

/* Ask before a failure is kept as a result. If it comes of an outage of the catalog or the bucket,
 * the turn is suspended until that is over. Returns whether it is suspended. */
bool turn_excuses(struct turn *turn, const struct error *failure);

/* In a cluster, sees to it that the files so far outlast the node. `sandbox` may be NULL. */
must_check int turn_secure_files(struct turn *turn, struct sandbox *sandbox, struct error *err);

/* In a stage that is run again: whether files were lost with a node since its first try began. */
bool turn_lost_files(const struct turn *turn);

/* Sets what `turn_ended` and the description carry as `result`, even if the turn then fails. Takes
 * `result`. Unless `good`, the turn ends as failed, and result's "error" says why. */
void turn_conclude(struct turn *turn, bool good, json_t *result);
