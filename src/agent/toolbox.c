#include "agent/toolbox.h"

#include "agent/mcp.h"
#include "base/hash.h"
#include "base/suggest.h"
#include "base/text.h"
#include "catalog/recorder.h"
#include "toolkit/use.h"

#include <ctype.h>

#define TOOLS_MAX 256
#define TOOL_NAME_SIZE 65 /* what providers take */
#define ABOUT_MAX (8 * KIB)
#define SCHEMA_MAX (64 * KIB)

const char toolbox_instructions[] =
    "Your tools work in one Linux sandbox, whose files last from call to call. Relative paths "
    "start "
    "from /workspace, which holds the project if there is one. read, grep, find, ls, edit and "
    "write "
    "start no program and give short answers, so prefer them to exec, which is for building, "
    "testing "
    "and installing. Ask for several tools in one reply when none needs another's answer. diff "
    "shows "
    "what has changed since a checkpoint, and restore goes back to one.";

/* Code's variables would be lost each time that the sandbox sleeps, and a repair would spend tokens
 * that the agent's limits do not count. */
static const char *const withheld[] = { "code", "repair" };

struct entry;
typedef int entry_runner(const struct toolbox *box, const struct entry *entry,
                         const struct tool_use *use, struct answer *answer, struct error *err);

struct entry {
    char name[TOOL_NAME_SIZE];
    struct tool_facts facts;
    entry_runner *run;
    const struct offer *offer;
    const struct agent_tool *own;
    struct mcp *server;
    const json_t *listing; /* as that server gave it */
};

struct toolbox {
    struct turn *turn;
    const struct guidance *guidance;
    json_t *tools, *listings;
    struct mcp *servers[MCP_SERVERS_MAX];
    size_t count;
    struct entry entries[TOOLS_MAX];
};

/* ---- Built-in tools */

struct lending {
    struct turn *turn;
    struct error fatal; /* its code is 0 unless the turn cannot go on */
};

static int lend_sandbox(void *context, struct sandbox **ret, struct error *err)
{
    struct lending *lending = context;
    struct sandbox *borrowed;
    if (turn_sandbox(lending->turn, NULL, &borrowed, err) == 0 &&
        sandbox_find_any(turn_config(lending->turn)->kit.engine, sandbox_id(borrowed), ret, err) ==
            0)
        return 0;
    lending->fatal = *err;
    return error_code(err);
}

static int wait_for_turn(void *context, int fd, int64_t deadline, struct error *err)
{
    struct lending *lending = context;
    int r = turn_wait(lending->turn, fd, deadline, err);
    if (r == -ECANCELED)
        lending->fatal = *err;
    return r;
}

static bool turn_returns(void *context)
{
    const struct lending *lending = context;
    return turn_is_suspended(lending->turn);
}

static int call_offer(const struct offer *offer, const struct tool_use *use, struct answer *answer,
                      struct error *err)
{
    struct lending lending = { use->turn };
    const char *agent = agent_id(turn_agent(use->turn));
    const struct tool_caller caller = {
        .sandbox = lend_sandbox,
        .wait = wait_for_turn,
        .context = &lending,
        .base = json_string_value(json_object_get(turn_memory(use->turn), "base")),
        .key = use->key,
        .series = hash_mix(HASH_START, agent, strlen(agent)) | 1,
        .returns = turn_returns,
        .again = use->again,
    };
    toolkit_call(&turn_config(use->turn)->kit, offer, use->arguments, &caller, answer);
    /* What an outage or a stopping server did to the call is not its result. */
    if (answer->error && !lending.fatal.code) {
        error_format(err, answer->error, "%s was cut short by an outage", offer->name);
        if (turn_excuses(use->turn, err))
            return error_set(err, ECANCELED, "the turn is suspended");
    }
    *err = lending.fatal;
    return -lending.fatal.code;
}

static int run_offer(maybe_unused const struct toolbox *box, const struct entry *entry,
                     const struct tool_use *use, struct answer *answer, struct error *err)
{
    return call_offer(entry->offer, use, answer, err);
}

/* ---- The rest */

/* Passes a cancellation or an outage up, and tells the model of any other error. */
static int tell_failure(struct answer *answer, const struct error *err)
{
    if (err->code == ECANCELED || err->code == ECOMM)
        return error_code(err);
    answer->failed = true;
    buf_addf(&answer->text, "%s%s", answer->text.len ? "\n" : "", err->message);
    return 0;
}

static int run_own(maybe_unused const struct toolbox *box, const struct entry *entry,
                   const struct tool_use *use, struct answer *answer, struct error *err)
{
    return entry->own->run(use, answer, err) < 0 ? tell_failure(answer, err) : 0;
}

static const struct tool skill_tool = {
    "skill",
    "Read the instructions of one of the skills that the system prompt lists. Do so before a task "
    "that its description fits.",
    (const struct tool_param[]){ { "name", PARAM_TEXT, PARAM_REQUIRED, "The skill's name." },
                                 { 0 } },
};

static int run_skill(const struct toolbox *box, maybe_unused const struct entry *entry,
                     const struct tool_use *use, struct answer *answer, struct error *err)
{
    cleanup(json_done) json_t *checked = NULL;
    if (tool_check(&skill_tool, use->arguments, &checked, err) < 0)
        return tell_failure(answer, err);
    const char *name = json_text(checked, "name"), *folder = json_text(box->guidance->skills, name);
    if (!*folder) {
        error_format(err, ENOENT, "there is no skill \"%.64s\"", name);
        return tell_failure(answer, err);
    }
    cleanup(json_done) json_t *file = json_pack("{s:s+}", "path", folder, "/" SKILL_FILE);
    struct tool_use reading = *use;
    reading.arguments = file;
    if (!file)
        return error_memory(err);
    if (call_offer(offer_named("read"), &reading, answer, err) < 0)
        return error_code(err);
    buf_addf(&answer->text, "\n[This is %s. Its paths start from its folder.]",
             json_text(file, "path"));
    return 0;
}

static void add_content(struct use *use, const json_t *part)
{
    static const char *const seen[] = { "image/png", "image/jpeg", "image/gif", "image/webp" };
    for (size_t i = 0; i < ARRAY_LEN(seen) && streq(json_text(part, "type"), "image"); i++) {
        if (streq(json_text(part, "mimeType"), seen[i])) {
            use_add_image(use, seen[i], json_text(part, "data"));
            return;
        }
    }
    const json_t *text = json_object_get(json_object_get(part, "resource") ?: part, "text")
                             ?: json_object_get(part, "uri");
    if (use->output.total > 0)
        excerpt_adds(&use->output, "\n");
    excerpt_adds(&use->output, json_string_value(text) ?: "[a part that is not text is left out]");
}

static void answer_from(const json_t *result, struct answer *answer)
{
    cleanup(use_done) struct use use = use_for(answer);
    const json_t *content = json_object_get(result, "content");
    for (size_t i = 0; i < json_array_size(content); i++)
        add_content(&use, json_array_get(content, i));
    cleanup(mem_done) char *structured =
        json_array_size(content) ? NULL
                                 : json_dumps(json_object_get(result, "structuredContent"), 0);
    excerpt_adds(&use.output, structured ?: "");
    answer->failed = json_flag(result, "isError");
    use_conclude(&use);
}

static bool only_reads(const json_t *listing)
{
    return json_flag(json_object_get(listing, "annotations"), "readOnlyHint");
}

static int run_remote(maybe_unused const struct toolbox *box, const struct entry *entry,
                      const struct tool_use *use, struct answer *answer, struct error *err)
{
    cleanup(json_done) json_t *result = NULL;
    if (use->again && !only_reads(entry->listing))
        answer_interrupt(answer);
    else if (mcp_call(entry->server, json_text(entry->listing, "name"), use->arguments, &result,
                      err) < 0)
        return tell_failure(answer, err);
    else
        answer_from(result, answer);
    return 0;
}

/* ---- Filling the box */

static const struct entry *find(const struct toolbox *box, const char *name)
{
    for (size_t i = 0; i < box->count; i++)
        if (streq(box->entries[i].name, name))
            return &box->entries[i];
    return NULL;
}

/* Takes `schema`. */
static int add(struct toolbox *box, const char *name, const char *about, json_t *schema,
               struct entry entry, struct error *err)
{
    cleanup(json_done) json_t *taken = schema;
    if (box->count == TOOLS_MAX)
        return error_set(err, E2BIG, "an agent may have %d tools", TOOLS_MAX);
    if (find(box, name))
        return error_set(err, EEXIST, "two tools are called %s", name);
    text_copy(entry.name, sizeof(entry.name), name);
    box->entries[box->count++] = entry;
    const json_t *spec = turn_spec(box->turn);
    if (spec_policy(spec, name) == POLICY_DENY)
        return 0;
    json_t *wording =
        json_object_get(json_object_get(json_object_get(spec, "tools"), name), "description");
    json_t *tool = json_pack("{s:s, s:o, s:O}", "name", name, "description",
                             json_incref(wording) ?: json_lossy(about, strnlen(about, ABOUT_MAX)),
                             "schema", taken);
    return json_array_append_new(box->tools, tool) < 0 ? error_memory(err) : 0;
}

static int add_offer(struct toolbox *box, const struct offer *offer, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(withheld); i++)
        if (streq(offer->name, withheld[i]))
            return 0;
    bool writes = !(offer->traits & TRAIT_READ_ONLY) && offer->run != use_checkpoint &&
                  offer->run != use_preview;
    const struct entry entry = { .facts = { offer->runtime, writes, 1 },
                                 run_offer,
                                 .offer = offer };
    return add(box, offer->name, offer->about, offer_schema(offer), entry, err);
}

static int add_own(struct toolbox *box, const struct agent_tool *own, struct error *err)
{
    const json_t *spec = turn_spec(box->turn);
    if (own->offered && !own->offered(spec))
        return 0;
    /* One that has a thread of its own may not touch the sandbox. */
    const struct tool_facts facts = { own->runtime, !own->at_once && !streq(own->runtime, "none"),
                                      own->at_once ? own->at_once(spec) : 1 };
    return add(box, own->name, own->about, tool_schema(&(struct tool){ .params = own->params }),
               (struct entry){ .facts = facts, run_own, .own = own }, err);
}

/* SERVER__TOOL, in the letters that providers take. If that loses anything, a hash tells it apart.
 */
static void name_remote(const char *server, const char *tool, char ret[static TOOL_NAME_SIZE])
{
    bool exact = text_format(ret, TOOL_NAME_SIZE, "%s__%s", server, tool);
    for (char *at = ret; *at; at++) {
        if (!isalnum((unsigned char)*at) && *at != '-' && *at != '_') {
            *at = '_';
            exact = false;
        }
    }
    size_t kept = MIN(strlen(ret), TOOL_NAME_SIZE - sizeof("_ffff"));
    if (!exact)
        text_format(ret + kept, sizeof("_ffff"), "_%04x",
                    (uint16_t)hash_mix(HASH_START, tool, strlen(tool)));
}

static int add_server(struct toolbox *box, struct mcp *server, const char *server_name,
                      struct error *err)
{
    cleanup(json_done) json_t *listings = NULL;
    if (mcp_tools(server, &listings, err) < 0)
        return error_code(err);
    if (json_array_append(box->listings, listings) < 0)
        return error_memory(err);
    size_t i;
    json_t *listing;
    json_array_foreach(listings, i, listing) {
        json_t *schema = json_object_get(listing, "inputSchema");
        if (!*json_text(listing, "name") || !json_is_object(schema) ||
            json_dumpb(schema, NULL, 0, JSON_COMPACT) > SCHEMA_MAX)
            return error_set(
                err, EPROTO,
                "the MCP server %s: tool %zu needs a name, and a schema within %zu KiB",
                server_name, i + 1, SCHEMA_MAX / KIB);
        char name[TOOL_NAME_SIZE];
        name_remote(server_name, json_text(listing, "name"), name);
        const struct entry entry = { .facts = { "mcp", mcp_is_in_sandbox(server), 1 },
                                     run_remote,
                                     .server = server,
                                     .listing = listing };
        if (add(box, name, json_text(listing, "description"), json_incref(schema), entry, err) < 0)
            return error_code(err);
    }
    return 0;
}

int toolbox_open(struct turn *turn, const struct agent_tool *const *own,
                 const struct guidance *guidance, struct toolbox **ret, struct error *err)
{
    cleanup(toolbox_done) struct toolbox *box = calloc(1, sizeof(*box));
    if (!box || !(box->tools = json_array()) || !(box->listings = json_array()))
        return error_memory(err);
    box->turn = turn;
    box->guidance = guidance;
    for (const struct offer *offer = toolkit_offers; offer->name; offer++)
        if (add_offer(box, offer, err) < 0)
            return error_code(err);
    if (json_object_size(guidance->skills) > 0 &&
        add(box, skill_tool.name, skill_tool.about, tool_schema(&skill_tool),
            (struct entry){ .facts = { "builtin", false, 1 }, run_skill }, err) < 0)
        return error_code(err);
    for (; own && *own; own++)
        if (add_own(box, *own, err) < 0)
            return error_code(err);
    struct mcp **server = box->servers;
    const char *name;
    json_t *spec;
    json_object_foreach(json_object_get(turn_spec(turn), "mcp_servers"), name, spec) {
        if (mcp_new(turn, name, spec, server, err) < 0 || add_server(box, *server, name, err) < 0)
            return error_code(err);
        server++;
    }
    *ret = take_ptr(&box);
    return 0;
}

void toolbox_done(struct toolbox **toolbox)
{
    cleanup(mem_done) struct toolbox *box = take_ptr(toolbox);
    if (!box)
        return;
    for (size_t i = 0; i < MCP_SERVERS_MAX; i++)
        mcp_done(&box->servers[i]);
    json_done(&box->tools);
    json_done(&box->listings);
}

const json_t *toolbox_tools(const struct toolbox *toolbox)
{
    return toolbox->tools;
}

struct tool_facts toolbox_facts(const struct toolbox *toolbox, const char *name)
{
    const struct entry *entry = find(toolbox, name);
    return entry ? entry->facts : (struct tool_facts){ "none", false, 1 };
}

/* ---- Calling */

static void tell_unknown(const struct toolbox *box, const char *name, struct answer *answer)
{
    struct suggestion nearest = { name };
    for (size_t i = 0; i < json_array_size(box->tools); i++)
        suggestion_offer(&nearest, json_text(json_array_get(box->tools, i), "name"));
    answer->failed = true;
    buf_addf(&answer->text, "there is no tool \"%.64s\"", name);
    if (nearest.best)
        buf_addf(&answer->text, "; did you mean %s?", nearest.best);
}

static json_t *result_of(const struct answer *answer)
{
    cleanup(json_done) json_t *content = json_array();
    int r = 0;
    if (answer->text.len || !answer->images)
        r |= json_array_append_new(content,
                                   json_pack("{s:s, s:o}", "type", "text", "text",
                                             json_lossy(buf_str(&answer->text), answer->text.len)));
    size_t i;
    json_t *image;
    json_array_foreach(answer->images, i, image)
        r |= json_array_append_new(content, json_pack("{s:s, s:O, s:O}", "type", "image",
                                                      "media_type", json_object_get(image, "type"),
                                                      "data", json_object_get(image, "data")));
    return r ? NULL
             : json_pack("{s:O, s:b, s:o*, s:o*}", "content", content, "failed", answer->failed,
                         "exit_code",
                         answer->exit_code < 0 ? NULL : json_integer(answer->exit_code),
                         "interrupted", answer->interrupted ? json_true() : NULL);
}

static void audit(const struct toolbox *box, const struct entry *entry, const struct answer *answer,
                  const char *result, int64_t duration_us)
{
    struct agent *agent = turn_agent(box->turn);
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    struct error gone;
    const struct audit_entry record = {
        .tenant = agent_tenant(agent),
        .key_id = agent_id(agent),
        .operation = entry->offer ? entry->offer->operation : "agent.tool",
        .sandbox = agent_sandbox(agent, &sandbox, &gone) < 0 ? "" : sandbox_id(sandbox),
        .runtime = entry->facts.runtime,
        .duration_us = duration_us,
        .result = result,
        .exit_code = answer->exit_code,
        .detail = entry->offer ? answer->subject : entry->name,
    };
    recorder_add(agent_config(agent)->recorder, &record);
}

static int run_audited(const struct toolbox *box, const struct entry *entry,
                       const struct tool_use *use, struct answer *answer, struct error *err)
{
    int64_t began = clock_us();
    int r = entry->run(box, entry, use, answer, err);
    const char *result = r == -ECANCELED                                      ? "cancelled"
                         : answer->interrupted                                ? "interrupted"
                         : r < 0 || (answer->failed && answer->exit_code < 0) ? "failed"
                                                                              : "ok";
    audit(box, entry, answer, result, clock_us() - began);
    return r;
}

int toolbox_call(struct toolbox *toolbox, const char *name, const struct tool_use *use,
                 json_t **ret, struct error *err)
{
    cleanup(answer_done) struct answer answer = answer_new();
    const struct entry *entry = find(toolbox, name);
    if (!entry)
        tell_unknown(toolbox, name, &answer);
    else if (run_audited(toolbox, entry, use, &answer, err) < 0)
        return error_code(err);
    json_t *result = result_of(&answer);
    if (!result)
        return error_memory(err);
    *ret = result;
    return 0;
}
