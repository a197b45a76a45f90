/* Agents: conversations that outlive the server. An agent is a row and a trace, a numbered log of
 * events in the catalog, and all that it does next follows from those. It has a thread only during
 * a turn. Safe from any thread. Descriptions and events are as docs/agents.md shows them.
 *
 *   -ENOENT  the tenant has no such agent
 *   -EBUSY   not during a turn
 *   -EMLINK  the tenant has too many agents
 *   -EFBIG   its trace is full
 *   -EAGAIN  too many agents are at work, or too many messages wait
 *   -EREMOTE another node has it. One that is adrift is taken over, with all that shares its tie */
#pragma once
#include "agent/settings.h"
#include "catalog/agents.h"
#include "toolkit/toolkit.h"

struct agents;
struct agent;
struct agent_kind;

/* Borrowed for the process's life. */
struct agents_config {
    struct toolkit kit;
    struct supervisor *supervisor;
    struct deploys *deploys;
    struct recorder *recorder;
    struct net *net;
    struct remotes *remotes;
    const struct service *services;
    const struct agent_settings *settings;
};

/* After engine_start(). Goes on with the turns that an earlier server left. Never freed. */
must_check int agents_start(const struct agents_config *config, struct agents **ret,
                            struct error *err);

/* The server is stopping. Turns give up where they are, with no event, for the next to resume. */
void agents_suspend(struct agents *agents);

const struct agent_kind *agent_kind_named(const char *name); /* NULL if there is none */

struct agent_order {
    const char *tenant;
    const char *name; /* optional; of the form of a sandbox's */
    const struct agent_kind *kind;
    const json_t *spec;   /* as the user gave it; the kind checks it */
    struct agent *parent; /* optional: its trace gets a copy of this one's events */
    /* Optional: a sandbox that the caller has filled, which becomes the agent's own. */
    struct sandbox *sandbox;
    bool must_be_new; /* a name that is taken is -EEXIST */
};

/* Both give a handle. The first returns 1 if it made the agent, and 0 if the tenant had one of that
 * name and kind, which it leaves as it is. Neither starts a turn. */
must_check int agent_create(struct agents *agents, const struct agent_order *order,
                            struct agent **ret, struct error *err);
must_check int agent_find(struct agents *agents, const char *tenant, const char *id_or_name,
                          struct agent **ret, struct error *err);
void agent_done(struct agent **pointer);

const char *agent_id(const struct agent *agent);
const char *agent_name(const struct agent *agent);
const char *agent_tenant(const struct agent *agent);
void agent_tie(struct agent *agent,
               char ret[static TIE_SIZE]);             /* for the sandboxes that it makes */
struct agent *agent_parent(const struct agent *agent); /* borrowed; NULL if it has none */
const struct agent_kind *agent_kind(const struct agent *agent);
const struct agents_config *agent_config(const struct agent *agent);

/* Its spec, secrets and all; and what its kind last stored of turn_memory(). */
must_check int agent_spec(struct agent *agent, json_t **ret, struct error *err);
must_check int agent_memory(struct agent *agent, json_t **ret, struct error *err);

/* A handle, which does not wake it. -ENOENT if it has none, and -EIDRM if that is gone. */
must_check int agent_sandbox(struct agent *agent, struct sandbox **ret, struct error *err);

must_check int agent_describe(struct agent *agent, json_t **ret, struct error *err);

/* An array of short descriptions, newest first. */
must_check int agents_list(struct agents *agents, const struct agent_selection *selection,
                           json_t **ret, struct error *err);

/* Lays `changes` over its spec, from the next turn on. */
must_check int agent_configure(struct agent *agent, const json_t *changes, struct error *err);

/* Stores {"text", "attachments"?, "model"?, "id"?} and gives the number of the turn that will
 * answer it. A message with the `id` of an earlier one is that one. */
must_check int agent_send(struct agent *agent, const json_t *message, int64_t *ret_turn,
                          struct error *err);

/* Answers a pending approval. -ESRCH if that call waits for none. */
must_check int agent_decide(struct agent *agent, const char *call, bool allow, const char *reason,
                            struct error *err);

/* Ends the turn, its children's turns and the messages that wait, and waits until the deadline. */
must_check int agent_stop(struct agent *agent, int64_t deadline, struct error *err);

/* Both stop it, and delete its children and a sandbox of its own. The first forgets the
 * conversation and keeps the spec; events go on being numbered from where they were. */
must_check int agent_clear(struct agent *agent, struct error *err);
must_check int agent_delete(struct agent *agent, struct error *err);

/* Conversation and files as they were after event `number`: in place, or as a new agent. */
must_check int agent_rewind(struct agent *agent, int64_t number, struct error *err);
must_check int agent_branch(struct agent *agent, int64_t number, const char *name,
                            struct agent **ret, struct error *err);

/* ---- The trace. Readers read only the catalog, so nothing is reported before it is written. */

struct trace_reader {
    int fd;        /* readable when there may be more */
    int64_t after; /* the number of the last event read; set it to skip */

    struct agent *agent;
    struct trace_reader *next;
};

/* `ret` starts zeroed, must not move, and is released whatever the result. It borrows `agent`. */
must_check int trace_open(struct agent *agent, struct trace_reader *ret, struct error *err);
void trace_close(struct trace_reader *reader);

/* Visits the next few events. Returns 0 once all are read and no turn is under way or due;
 * otherwise wait for `fd` and call again. */
must_check int trace_read(struct trace_reader *reader, run_entry_visitor *visit, void *context,
                          struct error *err);

/* The data of that turn's `turn_ended` event, or NULL if it has not ended. */
must_check int agent_outcome(struct agent *agent, int64_t turn, json_t **ret, struct error *err);
