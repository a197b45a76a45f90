#include "agent/proposer.h"

#include "agent/spec.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "repair/model/purse.h"
#include "sandbox/checkpoint/checkpoint.h"

#define STOP_WAIT_MS 10000
#define PATCHABLE_NAMED_MAX 200
#define NAMES_MAX (16 * MIB)

/* ---- The kind */

static int check(const struct agents_config *config, const char *tenant, const json_t *given,
                 json_t **ret, struct error *err)
{
    static const struct spec_field fields[] = {
        { "repo" }, { "sandbox" }, { "mcp_servers" }, { "skills" }, { "delegates" }, { 0 },
    };
    return spec_check(config, tenant, given, fields, true, ret, err);
}

/* A repair does not outlive its server, and neither does the sandbox: then this fails at once. */
static int take_turn(struct turn *turn, struct error *err)
{
    struct sandbox *sandbox;
    if (turn_sandbox(turn, NULL, &sandbox, err) < 0)
        return error_code(err);
    return turn_converse(turn, json_text(turn_message(turn), "text"), NULL, err);
}

const struct agent_kind repair_kind = {
    .name = "repair",
    .check = check,
    .turn = take_turn,
    .instructions =
        "You repair the program in " SANDBOX_WORKSPACE
        ", which has no network. Change the patchable "
        "files as little as is needed for it to meet its contract on every input. Only your edits "
        "to "
        "those count. They are judged in a fresh copy, perhaps on checks that you cannot see, so "
        "answers fitted to the checks shown are rejected. End with one sentence on what you "
        "changed.",
};

/* ---- The proposer. Each lane has an agent, which keeps its files from one attempt to the next. */

struct worker {
    struct sandbox *sandbox;
    struct agent *agent;
};

struct crew {
    const struct briefing *briefing;
    struct worker workers[CANDIDATES_AT_ONCE_MAX];
};

static int hire(const struct briefing *b, struct worker *worker, struct error *err)
{
    cleanup(json_done) json_t *spec =
        json_pack("{s:s, s:{s:{s:s}}}", "model", b->model, "tools", "preview", "policy", "deny");
    if (!worker->sandbox && evaluation_sandbox(b->run, b->task, NULL, &worker->sandbox, err) < 0)
        return error_code(err);
    const struct agent_order order = { b->run->tenant, .kind = &repair_kind, .spec = spec,
                                       .sandbox = worker->sandbox };
    return agent_create(b->context, &order, &worker->agent, err);
}

static void write_prompt(const struct briefing *b, size_t lane, struct buf *out)
{
    for (size_t i = b->attempt_count; i-- > 0;) {
        if (b->attempts[i].lane != lane)
            continue;
        briefing_write_rejection(out, b, i);
        buf_adds(out, "Your edits are still in place. Go on from there.\n");
        return;
    }
    briefing_write_task(out, b);
    buf_adds(out, "\n# Patchable files\n");
    size_t count = b->task->patchable_count;
    for (size_t i = 0; i < MIN(count, PATCHABLE_NAMED_MAX); i++)
        buf_addf(out, "%s\n", b->task->patchable[i]->path);
    if (count > PATCHABLE_NAMED_MAX)
        buf_addf(out, "and %zu more\n", count - PATCHABLE_NAMED_MAX);
}

/* Lanes share what is left. */
static int limit_tokens(const struct briefing *b, struct agent *agent, struct error *err)
{
    struct purse *purse = b->purse;
    if (!purse->limit)
        return 0;
    pthread_mutex_lock(&purse->lock);
    json_int_t share =
        (purse->limit - purse->spent.input - purse->spent.output) / (int64_t)b->lanes;
    pthread_mutex_unlock(&purse->lock);
    if (share <= 0)
        return error_set(err, ENODATA, "the run has used its %lld tokens", (long long)purse->limit);
    cleanup(json_done) json_t *changes = json_pack("{s:{s:I}}", "limits", "tokens", share);
    return agent_configure(agent, changes, err);
}

static int relay(const struct run_entry *entry, void *briefing, struct error *err)
{
    const struct briefing *b = briefing;
    bool is_reply = streq(entry->type, "reply");
    cleanup(json_done) json_t *data = NULL;
    if (!is_reply && !streq(entry->type, "tool_started"))
        return 0;
    if (json_parse(entry->data, strlen(entry->data), &data, err) < 0)
        return error_code(err);
    if (!is_reply) {
        const json_t *arguments = json_object_get(data, "arguments");
        const char *subject = *json_text(arguments, "path") ? json_text(arguments, "path")
                                                            : json_text(arguments, "command");
        run_progress(b->run, "  %s %.*s", json_text(data, "tool"),
                     (int)MIN(strcspn(subject, "\n"), 100), subject);
        return 0;
    }
    const json_t *usage = json_object_get(data, "usage");
    HOLD(&b->purse->lock);
    b->purse->spent.input += json_int(usage, "input_tokens");
    b->purse->spent.output += json_int(usage, "output_tokens");
    b->purse->spent.calls++;
    return 0;
}

static int attend(const struct briefing *b, struct trace_reader *reader, struct error *err)
{
    int more;
    while ((more = trace_read(reader, relay, (void *)b, err)) > 0) {
        int r =
            run_check(b->run, err) ?: fd_wait(reader->fd, POLLIN, clock_ms() + RUN_POLL_MS, err);
        if (r < 0 && r != -ETIMEDOUT)
            return r;
    }
    return more;
}

/* Gives how the turn ended. */
static int ask(const struct briefing *b, struct agent *agent, size_t lane, json_t **ret,
               struct error *err)
{
    cleanup(buf_done) struct buf prompt = { .limit = NAMES_MAX };
    write_prompt(b, lane, &prompt);
    cleanup(json_done) json_t *now = NULL,
                              *message = json_pack(
                                  "{s:o}", "text",
                                  json_lossy(buf_str(&prompt), MIN(prompt.len, SPEC_TEXT_MAX / 2)));
    cleanup(trace_close) struct trace_reader reader = { 0 };
    int64_t turn;
    if (limit_tokens(b, agent, err) < 0 || agent_describe(agent, &now, err) < 0 ||
        trace_open(agent, &reader, err) < 0 || agent_send(agent, message, &turn, err) < 0)
        return error_code(err);
    reader.after = json_int(now, "events");
    if (attend(b, &reader, err) < 0) {
        struct error stopping;
        if (agent_stop(agent, clock_ms() + STOP_WAIT_MS, &stopping) < 0)
            log_warn("stop agent %s: %s", agent_id(agent), stopping.message);
        return error_code(err);
    }
    return agent_outcome(agent, turn, ret, err);
}

struct harvest {
    const struct task *task;
    struct files *changes;
};

static int note_patchable(const struct checkpoint_change *change, void *context, struct error *err)
{
    const struct harvest *harvest = context;
    const char *path = text_after(change->path, SANDBOX_WORKSPACE "/");
    if (!path || change->same_content || !task_patchable(harvest->task, path))
        return 0;
    if (!S_ISREG(change->new.mode) || change->new.size > PATCHABLE_SIZE_MAX)
        return error_set(err, EBADMSG, "%s must stay a file, of at most %zu MiB", path,
                         PATCHABLE_SIZE_MAX / MIB);
    return files_put(harvest->changes, path, "", 0, err);
}

/* From the files, whatever the agent says. All but the patchable ones are left behind. */
static int read_changes(const struct briefing *b, struct sandbox *sandbox, struct files *changes,
                        struct error *err)
{
    cleanup(checkpoint_done) struct checkpoint *now = NULL;
    cleanup(files_done) struct files named = { 0 };
    cleanup(checkpoint_reader_done) struct checkpoint_reader *reader = NULL;
    if (checkpoint_create_hidden(sandbox, false, &now, err) < 0 ||
        checkpoint_reader_make(now, &reader, err) < 0 ||
        checkpoint_compare(b->run->prepared, now, SANDBOX_WORKSPACE, note_patchable,
                           &(struct harvest){ b->task, &named }, err) < 0)
        return error_code(err);
    for (const struct file *file = named.items; file < named.items + named.count; file++) {
        char path[sizeof(SANDBOX_WORKSPACE) + PATH_MAX];
        text_format(path, sizeof(path), SANDBOX_WORKSPACE "/%s", file->path);
        cleanup(buf_done) struct buf data = { .limit = PATCHABLE_SIZE_MAX };
        if (checkpoint_read_all(reader, path, &data, err) < 0 ||
            files_put(changes, file->path, buf_str(&data), data.len, err) < 0)
            return error_code(err);
    }
    return named.count ? 0 : error_set(err, EBADMSG, "the agent changed no patchable file");
}

static int propose(void *state, struct attempt *attempt, struct error *err)
{
    struct crew *crew = state;
    const struct briefing *b = crew->briefing;
    struct worker *worker = &crew->workers[attempt->lane];
    cleanup(json_done) json_t *outcome = NULL;
    if ((!worker->agent && hire(b, worker, err) < 0) ||
        ask(b, worker->agent, attempt->lane, &outcome, err) < 0)
        return error_code(err);
    const char *status = json_text(outcome, "status"), *words = json_text(outcome, "text");
    if (!outcome || streq(status, "failed") || streq(status, "stopped"))
        return error_set(err, EIO, "the agent %s: %s", *status ? status : "was lost",
                         json_text(outcome, "error"));
    size_t len = MIN(strcspn(words, "\n"), sizeof(attempt->summary) - 1);
    text_copy(attempt->summary, len - utf8_unfinished(words, len) + 1, words);
    return read_changes(b, worker->sandbox, &attempt->changes, err);
}

static int open_crew(const struct briefing *briefing, void **ret_state, struct error *err)
{
    struct crew *crew = calloc(1, sizeof(*crew));
    if (!crew)
        return error_memory(err);
    crew->briefing = briefing;
    *ret_state = crew;
    return 0;
}

static void close_crew(void *state)
{
    cleanup(mem_done) struct crew *crew = state;
    for (struct worker *worker = crew->workers; worker < crew->workers + ARRAY_LEN(crew->workers);
         worker++) {
        struct error err;
        if (worker->agent && agent_delete(worker->agent, &err) < 0)
            log_warn("delete agent %s: %s", agent_id(worker->agent), err.message);
        agent_done(&worker->agent);
        sandbox_discard(&worker->sandbox);
    }
}

const struct proposer_ops agent_proposer = { open_crew, propose, close_crew };
