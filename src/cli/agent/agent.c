#include "cli/agent/agent.h"

#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"

#include <limits.h>
#include <stdio.h>

#define AGENTS_PATH "/v1/agents"

int agent_ask(const struct endpoint *server, const struct invocation *in,
              struct call_request request, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf url = { .limit = REMOTE_URL_MAX };
    buf_adds(&url, AGENTS_PATH "/");
    text_add_percent_encoded(&url, in->operands[0]);
    buf_adds(&url, request.path);
    if (url.error || !*in->operands[0])
        return error_set(err, EINVAL, "that is not an agent's id or name");
    request.path = url.data;
    return call_json(server, &request, ret, err);
}

static int create(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    cleanup(json_done) json_t *spec = NULL;
    const char *name = in->operands[0], *preset = getenv("BOTHY_MODEL");
    if (agent_read_spec(in, &spec, err) < 0)
        return error_code(err);
    if ((name && json_object_set_new(spec, "name", json_lossy(name, strlen(name))) < 0) ||
        (preset && *preset && !json_object_get(spec, "model") &&
         json_object_set_new(spec, "model", json_lossy(preset, strlen(preset))) < 0))
        return error_memory(err);
    if (call_json(server, &(struct call_request){ "POST", AGENTS_PATH, spec }, ret, err) < 0)
        return error_code(err);
    if (json_is_false(json_object_get(*ret, "created")))
        complain("%s is there already, and is left as it was", json_text(*ret, "name"));
    return 0;
}

static int get(const struct endpoint *server, const struct invocation *in, json_t **ret,
               struct error *err)
{
    return agent_ask(server, in, (struct call_request){ "GET", "" }, ret, err);
}

/* Its secrets are not shown, so it cannot be merged; and a network policy must not just vanish. */
static int check_sandbox_is_whole(json_t *old, const json_t *new, struct error *err)
{
    const char *name;
    const json_t *value;
    json_object_foreach(old, name, value)
        if (json_is_object(new) && !json_object_get(new, name))
            return error_set(err, EINVAL, "that would drop the sandbox's %s: give it again", name);
    return 0;
}

/* The server replaces whole fields, but one tool's policy must not drop another's. */
static int set(const struct endpoint *server, const struct invocation *in, json_t **ret,
               struct error *err)
{
    static const char *const merged[] = { "tools", "limits" };
    cleanup(json_done) json_t *changes = NULL, *agent = NULL;
    if (agent_read_spec(in, &changes, err) < 0 || get(server, in, &agent, err) < 0)
        return error_code(err);
    const json_t *spec = json_object_get(agent, "spec");
    if (check_sandbox_is_whole(json_object_get(spec, "sandbox"),
                               json_object_get(changes, "sandbox"), err) < 0)
        return error_code(err);
    for (size_t i = 0; i < ARRAY_LEN(merged); i++) {
        json_t *old = json_object_get(spec, merged[i]);
        json_t *new = json_object_get(changes, merged[i]);
        if (old && json_is_object(new) &&
            (json_object_update_recursive(old, new) < 0 ||
             json_object_set(changes, merged[i], old) < 0))
            return error_memory(err);
    }
    return agent_ask(server, in, (struct call_request){ "PATCH", "", changes }, ret, err);
}

static int list(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    cleanup(json_done) json_t *filters =
        json_pack("{s:s*, s:s*, s:s*}", "kind", flag_value(in, "--kind"), "state",
                  flag_value(in, "--state"), "parent", flag_value(in, "--parent"));
    if (!filters)
        return error_set(err, EINVAL, "the filters must be UTF-8");
    return ask_for_list(server, AGENTS_PATH, "agents", filters, ret, err);
}

static void show_list(const json_t *answer)
{
    static const struct column columns[] = {
        { "ID", "id" },
        { "NAME", "name" },
        { "KIND", "kind" },
        { "STATE", "state" },
        { "TURNS", "turns" },
        { "TOKENS", "tokens" },
        { "UPDATED", "updated_at" },
        { 0 },
    };
    json_t *agents = json_object_get(answer, "agents"), *agent;
    size_t i;
    json_array_foreach(agents, i, agent) {
        const json_t *totals = json_object_get(agent, "totals");
        long long tokens = json_int(totals, "input_tokens") + json_int(totals, "output_tokens");
        json_object_set_new(agent, "tokens", json_integer(tokens));
    }
    print_table(columns, agents);
}

static void show_field(const char *label, const char *text)
{
    if (!*text)
        return;
    printf("%-8s ", label);
    print_line(text);
}

static void show_agent(const json_t *agent)
{
    static const char *const fields[] = { "id", "name", "kind", "state", "parent", "sandbox" };
    const json_t *totals = json_object_get(agent, "totals"), *last = json_object_get(agent, "last");
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        show_field(fields[i], json_text(agent, fields[i]));
    show_field("model", json_text(json_object_get(agent, "spec"), "model"));
    printf("turns    %lld, and %lld queued\n", json_int(agent, "turns"), json_int(agent, "queued"));
    printf("events   %lld\n", json_int(agent, "events"));
    printf("tokens   %lld in, %lld out\n", json_int(totals, "input_tokens"),
           json_int(totals, "output_tokens"));
    printf("used     %.1f s of CPU, %.0f MB-seconds\n", (double)json_int(totals, "cpu_ms") / 1000,
           json_number_value(json_object_get(totals, "memory_mb_s")));
    show_field("last", json_text(last, "status"));
    show_field("error", json_text(last, "error"));
    show_field("preview", json_text(json_object_get(last, "result"), "preview_url"));
    size_t i;
    const json_t *pending;
    json_array_foreach(json_object_get(agent, "pending"), i, pending) {
        fputs("pending  ", stdout);
        print_json(pending);
    }
}

/* The call is always named: the one that waits now may not be the one that the user looked at. */
static int decide(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    cleanup(buf_done) struct buf route = { .limit = REMOTE_URL_MAX };
    buf_adds(&route, "/approvals/");
    text_add_percent_encoded(&route, in->operands[1]);
    cleanup(json_done) json_t *body =
        json_pack("{s:b, s:s*}", "allow", streq(in->argv[0], "approve"), "reason",
                  flag_value(in, "--reason"));
    if (!body || route.error)
        return error_set(err, EINVAL, "the call is too long, or the reason is not UTF-8");
    return agent_ask(server, in, (struct call_request){ "POST", route.data, body }, ret, err);
}

/* For an action whose route has its name. */
static int act(const struct endpoint *server, const struct invocation *in, json_t **ret,
               struct error *err)
{
    char route[32];
    text_format(route, sizeof(route), "/%s", in->argv[0]);
    const char *typed = in->operands[1];
    uint64_t event = 0;
    if (typed && !text_to_u64(typed, INT64_MAX, &event))
        return error_set(err, EINVAL, "EVENT is a number, not %s", typed);
    cleanup(json_done) json_t *body =
        json_pack("{s:o*, s:s*}", "event", typed ? json_integer((json_int_t)event) : NULL, "name",
                  flag_value(in, "--name"));
    if (!body)
        return error_set(err, EINVAL, "--name must be UTF-8");
    return agent_ask(server, in, (struct call_request){ "POST", route, body }, ret, err);
}

static int delete (const struct endpoint *server, const struct invocation *in, json_t **ret,
                   struct error *err)
{
    cleanup(json_done) json_t *agent = NULL;
    if (get(server, in, &agent, err) < 0 ||
        agent_ask(server, in, (struct call_request){ "DELETE", "" }, NULL, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:[s]}", "deleted", json_text(agent, "id"));
    return *ret ? 0 : error_memory(err);
}

static int get_diff(const struct endpoint *server, const struct invocation *in, json_t **ret,
                    struct error *err)
{
    cleanup(buf_done) struct buf route = { .limit = REMOTE_URL_MAX };
    buf_adds(&route, "/diff");
    query_add(&route, "turn", flag_value(in, "--turn"));
    if (route.error)
        return error_set(err, EINVAL, "--turn is too long");
    return agent_ask(server, in, (struct call_request){ "GET", route.data }, ret, err);
}

static void show_diff(const json_t *answer)
{
    print_patch(json_text(answer, "diff"));
    if (json_flag(answer, "diff_truncated"))
        complain("a limit kept some files out of the diff; --json lists them");
}

#define MAIN(name, ask, show)                                                                      \
    static int name(const struct invocation *in)                                                   \
    {                                                                                              \
        return ask_and_show(in, ask, show);                                                        \
    }

MAIN(create_main, create, show_id)
MAIN(set_main, set, NULL)
MAIN(ls_main, list, show_list)
MAIN(show_main, get, show_agent)
MAIN(decide_main, decide, NULL)
MAIN(act_main, act, NULL)
MAIN(branch_main, act, show_id)
MAIN(rm_main, delete, show_deleted)
MAIN(diff_main, get_diff, show_diff)

/* clang-format off */
#define ON_AN_AGENT(action, more, count, example, function)                                        \
    .name = "agent " action, .operands = "AGENT" more, .operands_min = (count),                    \
    .operands_max = (count), .details = "Example:\n  bothy agent " action " dev" example "\n",     \
    .run = (function)
/* clang-format on */

static int agent_main(const struct invocation *in)
{
    const struct command actions[] = {
        {
            .name = "agent create",
            .summary = "Make an agent, and print its id",
            .flags = { AGENT_SPEC_FLAGS, FLAG_FOR_JSON },
            .operands = "[NAME]",
            .operands_max = 1,
            .details = "The model is by default BOTHY_MODEL, here or else on the server.\n\n"
                       "Examples:\n"
                       "  bothy agent create dev --model openai/gpt-5 --tool exec=ask\n"
                       "  bothy agent create --spec reviewer.yaml\n",
            .run = create_main,
        },
        agent_send_action,
        agent_events_action,
        {
            ON_AN_AGENT("set", "", 1, " --tool exec=allow", set_main),
            .summary = "Change an agent's spec, from its next turn on",
            .flags = { AGENT_SPEC_FLAGS, FLAG_FOR_JSON },
        },
        {
            .name = "agent ls",
            .summary = "List agents of every kind, newest first",
            .flags = { { "--kind", "KIND", "only chat, improve, delegate or build" },
                       { "--state", "STATE", "only idle, working or waiting" },
                       { "--parent", "AGENT", "only its children" },
                       FLAG_FOR_JSON },
            .details = "Example:\n  bothy agent ls --state waiting\n",
            .run = ls_main,
        },
        {
            ON_AN_AGENT("show", "", 1, "", show_main),
            .summary = "Print an agent's state, what it has used, and any call that waits",
            .flags = { FLAG_FOR_JSON },
        },
        {
            ON_AN_AGENT("diff", "", 1, " | git apply", diff_main),
            .summary = "Print how an agent has changed its files",
            .flags = { { "--turn", "N", "as this turn left them, not as they are" },
                       FLAG_FOR_JSON },
        },
        {
            ON_AN_AGENT("approve", " CALL", 2, " call_7", decide_main),
            .summary = "Let a tool call that waits go ahead",
            .flags = { FLAG_FOR_JSON },
        },
        {
            ON_AN_AGENT("deny", " CALL", 2, " call_7 --reason 'Leave the tests alone'",
                        decide_main),
            .summary = "Refuse a tool call that waits",
            .flags = { { "--reason", "TEXT", "what to tell the model" }, FLAG_FOR_JSON },
        },
        {
            ON_AN_AGENT("stop", "", 1, "", act_main),
            .summary = "End an agent's turn, and the messages that wait",
            .flags = { FLAG_FOR_JSON },
        },
        {
            ON_AN_AGENT("rewind", " EVENT", 2, " 42", act_main),
            .summary = "Put the conversation and the files back as they were after an event",
            .flags = { FLAG_FOR_JSON },
        },
        {
            ON_AN_AGENT("branch", " EVENT", 2, " 42 --name dev2", branch_main),
            .summary = "Make a new agent from how one was after an event, and print its id",
            .flags = { { "--name", "NAME", "of the new one" }, FLAG_FOR_JSON },
        },
        {
            ON_AN_AGENT("clear", "", 1, "", act_main),
            .summary = "Forget an agent's conversation and delete its sandbox, but keep its spec",
            .flags = { FLAG_FOR_JSON },
        },
        {
            ON_AN_AGENT("rm", "", 1, "", rm_main),
            .summary = "Delete an agent, its children and its sandbox",
            .flags = { FLAG_FOR_JSON },
        },
    };
    return command_dispatch(in, actions, ARRAY_LEN(actions));
}

const struct command command_agent = {
    .name = "agent",
    .summary = "Talk to an agent that works in a sandbox and survives restarts",
    .operands = "create | send | events | set | ls | show | diff | approve | deny | stop | rewind "
                "| branch | clear | rm ...",
    .operands_min = 1,
    .operands_max = INT_MAX,
    .takes_command = true,
    .details = "'bothy agent ACTION --help' describes an action.\n\n"
               "Examples:\n"
               "  bothy agent create dev --model openai/gpt-5 --repo https://example.com/app.git\n"
               "  bothy agent send dev 'Add a --verbose flag'\n"
               "  bothy agent diff dev\n",
    .run = agent_main,
};
