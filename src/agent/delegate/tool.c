/* The orchestrator's side. A call makes a child, or finds it, and waits for its turn. The call's
 * key is the message's id, so after a restart the same call only waits again. */
#include "agent/delegate/delegate.h"
#include "agent/delegate/program.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/rest.h"
#include "sandbox/transfer.h"
#include "toolkit/excerpt.h"

#define AT_ONCE_DEFAULT 3
#define AT_ONCE_MAX 32
#define CHILD_NAME_MAX 40
#define WORDS_SHOWN_MAX (8 * KIB)
#define CHANGES_SHOWN_MAX (4 * KIB)
#define DIFF_SHOWN_MAX (16 * KIB)
#define STOP_WAIT_MS 10000
#define PATCHES "/var/tmp/delegates" /* outside the workspace, so in no diff */

/* ---- The spec's `delegates`. */

static int check_at_once(maybe_unused const struct agents_config *config,
                         maybe_unused const char *tenant, json_t *value, struct error *err)
{
    if (json_integer_value(value) < 1 || json_integer_value(value) > AT_ONCE_MAX)
        return error_set(err, EINVAL, "it must be a whole number from 1 to %d", AT_ONCE_MAX);
    return 0;
}

/* What a child of that program is made with, less what its parent and the call add. */
static json_t *child_spec(const json_t *delegates, const char *program)
{
    cleanup(json_done) json_t *spec =
        json_pack("{s:O*, s:O*}", "sandbox", json_object_get(delegates, "sandbox"), "limits",
                  json_object_get(delegates, "limits"));
    json_t *own = json_object_get(json_object_get(delegates, "programs"), program);
    if ((json_is_object(own) && json_object_update(spec, own) < 0) ||
        json_object_set_new(spec, "program", json_string(program)) < 0)
        return NULL;
    return take_ptr(&spec);
}

static int check_programs(const struct agents_config *config, const char *tenant, json_t *value,
                          struct error *err)
{
    static const struct spec_field fields[] = { { "model", spec_text },
                                                { "service", spec_text },
                                                { 0 } };
    if (json_object_size(value) == 0)
        return error_set(err, EINVAL, "it must map programs' names to their settings, or to {}");
    const char *name;
    const json_t *own;
    json_object_foreach(value, name, own) {
        cleanup(json_done) json_t *program = json_string(name);
        if (delegate_check_program(config, tenant, program, err) < 0 ||
            spec_check_object(config, tenant, own, fields, err) < 0)
            return error_wrap(err, "%.64s", name);
    }
    return 0;
}

static int check_as_a_childs(maybe_unused const struct agents_config *config,
                             maybe_unused const char *tenant, json_t *value, struct error *err)
{
    return json_is_object(value) ? 0 : error_set(err, EINVAL, "it must be an object");
}

/* Each program that is listed must be able to run; with no list, one at least. */
int delegates_check(const struct agents_config *config, const char *tenant, json_t *value,
                    struct error *err)
{
    static const struct spec_field fields[] = {
        { "programs", check_programs },
        { "at_once", check_at_once },
        { "sandbox", check_as_a_childs },
        { "limits", check_as_a_childs },
        { 0 },
    };
    if (json_is_false(value))
        return 0;
    if (!json_is_true(value) && spec_check_object(config, tenant, value, fields, err) < 0)
        return error_code(err);
    const json_t *listed = json_object_get(value, "programs");
    int r = 0;
    for (const char *const *name = program_names; *name; name++) {
        if (listed && !json_object_get(listed, *name))
            continue;
        cleanup(json_done) json_t *given = child_spec(value, *name), *spec = NULL;
        r = given ? delegate_kind.check(config, tenant, given, &spec, err) : error_memory(err);
        if (listed ? r < 0 : r == 0)
            break;
    }
    return r;
}

static bool offered(const json_t *spec)
{
    const json_t *delegates = json_object_get(spec, "delegates");
    return delegates && !json_is_false(delegates);
}

static unsigned at_once(const json_t *spec)
{
    const json_t *given = json_object_get(json_object_get(spec, "delegates"), "at_once");
    return given ? (unsigned)json_integer_value(given) : AT_ONCE_DEFAULT;
}

/* ---- The child. */

/* The parent's image is not for the programs. What a child may reach is reach.h's to say. */
static bool inherit(const json_t *parent, const json_t *arguments, json_t *spec)
{
    json_t *theirs = json_object_get(parent, "sandbox"), *own = json_object_get(spec, "sandbox");
    cleanup(json_done) json_t *sandbox =
        json_pack("{s:O*, s:O*}", "env", json_object_get(theirs, "env"), "instance_type",
                  json_object_get(theirs, "instance_type"));
    const json_t *source = json_object_get(arguments, "repo") ? arguments : parent;
    return (!own || json_object_update(sandbox, own) == 0) &&
           json_object_update_new(spec, json_pack("{s:O, s:O*, s:O*}", "sandbox", sandbox, "repo",
                                                  json_object_get(source, "repo"), "ref",
                                                  json_object_get(arguments, "ref")
                                                      ?: json_object_get(source, "ref"))) == 0;
}

static int check_allowed(const json_t *delegates, const char *program, struct error *err)
{
    const json_t *listed = json_object_get(delegates, "programs");
    if (!listed || json_object_get(listed, program))
        return 0;
    cleanup(buf_done) struct buf names = { .limit = ERROR_MESSAGE_MAX };
    for (const char *const *name = program_names; *name; name++)
        if (json_object_get(listed, *name))
            buf_addf(&names, "%s%s", names.len ? ", " : "", *name);
    return error_set(err, EINVAL, "you may delegate only to: %s", buf_str(&names));
}

static int check_same(struct agent *child, const char *program, struct error *err)
{
    cleanup(json_done) json_t *shown = NULL;
    if (agent_describe(child, &shown, err) < 0)
        return error_code(err);
    const char *has = json_text(json_object_get(shown, "spec"), "program");
    if (!streq(has, program))
        return error_set(err, EEXIST, "the delegate of that name is %s: choose another name", has);
    return 0;
}

static int open_child(struct turn *turn, const json_t *arguments, struct agent **ret,
                      struct error *err)
{
    const json_t *delegates = json_object_get(turn_spec(turn), "delegates");
    const char *own = json_text(arguments, "name"), *program = json_text(arguments, "program");
    struct agent *parent = turn_agent(turn);
    if (!sandbox_name_valid(own) || strlen(own) > CHILD_NAME_MAX)
        return error_set(err, EINVAL, "a name is 1 to %d letters, digits, '-', '_' and '.'",
                         CHILD_NAME_MAX);
    if (check_allowed(delegates, program, err) < 0)
        return error_code(err);

    char name[SANDBOX_NAME_MAX + 1];
    const char *family = agent_name(parent);
    if (!family || !*family || strlen(family) + 1 + CHILD_NAME_MAX > SANDBOX_NAME_MAX)
        family = agent_id(parent);
    text_format(name, sizeof(name), "%s.%s", family, own);
    cleanup(json_done) json_t *spec = child_spec(delegates, program);
    if (!spec || !inherit(turn_spec(turn), arguments, spec))
        return error_memory(err);
    const struct agent_order order = { turn_tenant(turn), name, &delegate_kind, spec, parent };
    cleanup(agent_done) struct agent *child = NULL;
    int made = agent_create(turn_agents(turn), &order, &child, err);
    if (made < 0 || (!made && check_same(child, program, err) < 0))
        return error_code(err);
    *ret = take_ptr(&child);
    return 0;
}

/* The child's own limits, within the call's share of the parent's tokens. */
static int set_limits(const struct tool_use *use, struct agent *child, struct error *err)
{
    const json_t *delegates = json_object_get(turn_spec(use->turn), "delegates");
    cleanup(json_done) json_t *changes = json_pack(
        "{s:o}", "limits", json_copy(json_object_get(delegates, "limits")) ?: json_object());
    json_int_t tokens = MIN(spec_limits(delegates).tokens ?: use->tokens, use->tokens);
    if (!changes || (tokens && json_object_set_new(json_object_get(changes, "limits"), "tokens",
                                                   json_integer(tokens)) < 0))
        return error_memory(err);
    return agent_configure(child, changes, err);
}

static int pass_over(maybe_unused const struct run_entry *entry, maybe_unused void *context,
                     maybe_unused struct error *err)
{
    return 0;
}

static int await_turn(struct turn *turn, struct agent *child, int64_t number, json_t **ret,
                      struct error *err)
{
    cleanup(trace_close) struct trace_reader reader = { 0 };
    if (trace_open(child, &reader, err) < 0)
        return error_code(err);
    for (;;) {
        int more = trace_read(&reader, pass_over, NULL, err);
        if (more < 0 || agent_outcome(child, number, ret, err) < 0)
            return error_code(err);
        if (*ret)
            return 0;
        if (!more)
            return error_set(err, ESRCH, "the delegate was cleared before it had finished");
        if (turn_wait(turn, reader.fd, NEVER, err) < 0)
            return error_code(err);
    }
}

/* Steps are left out, since the parent's limit is on its own. */
static struct agent_totals cost_of(const json_t *outcome)
{
    json_int_t input = 0, output = 0, cpu_ms = 0;
    double memory_mb_s = 0;
    json_unpack(json_object_get(outcome, "totals"), "{s:I, s:I, s:I, s:F}", "input_tokens", &input,
                "output_tokens", &output, "cpu_ms", &cpu_ms, "memory_mb_s", &memory_mb_s);
    return (struct agent_totals){ 0, input, output, cpu_ms, (int64_t)(memory_mb_s * 1000) };
}

/* A parent that is stopped or out of time takes the child with it. */
static int see_through(const struct tool_use *use, struct agent *child, int64_t number,
                       json_t **ret, struct error *err)
{
    int r = await_turn(use->turn, child, number, ret, err);
    struct error late;
    if (r == -ECANCELED && !turn_is_suspended(use->turn) &&
        (agent_stop(child, clock_ms() + STOP_WAIT_MS, &late) < 0 ||
         agent_outcome(child, number, ret, &late) < 0))
        log_warn("agent %s: %s", agent_id(child), late.message);
    *use->spent = cost_of(*ret);
    return r;
}

/* ---- The answer. */

static void add_section(struct buf *out, const char *title, const char *text, size_t max)
{
    if (!*text)
        return;
    cleanup(excerpt_done) struct excerpt excerpt = excerpt_of(max);
    excerpt_adds(&excerpt, text);
    buf_addf(out, "\n%s:\n", title);
    excerpt_write(&excerpt, out);
    if (!text_ends_with(text, "\n"))
        buf_addc(out, '\n');
}

static void tell(const char *name, const json_t *outcome, struct answer *answer)
{
    const json_t *result = json_object_get(outcome, "result");
    const json_t *changes = json_object_get(result, "changes");
    cleanup(buf_done) struct buf listed = { .limit = 16 * MIB };
    for (size_t i = 0; i < json_array_size(changes); i++)
        buf_addf(&listed, "%s %s\n", json_text(json_array_get(changes, i), "status"),
                 json_text(json_array_get(changes, i), "path"));

    answer->failed = !streq(json_text(outcome, "status"), "completed");
    buf_addf(&answer->text, "%s: %s\n", name, json_text(outcome, "status"));
    add_section(&answer->text, "Why", json_text(outcome, "error"), WORDS_SHOWN_MAX / 2);
    add_section(&answer->text, "What it says", json_text(result, "text"), WORDS_SHOWN_MAX);
    if (changes)
        add_section(&answer->text, "What it has changed, going by the files",
                    listed.len ? listed.data : "nothing", CHANGES_SHOWN_MAX);
    add_section(&answer->text, "Diff", json_text(result, "diff"), DIFF_SHOWN_MAX);
}

struct patch {
    char path[sizeof(PATCHES) + CHILD_NAME_MAX + 32];
    const json_t *text;
};

/* The sandbox goes back to sleep, since other children may be waiting for its place. */
static int write_patch(struct turn *turn, void *context, struct error *err)
{
    const struct patch *patch = context;
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (agent_sandbox(turn_agent(turn), &sandbox, err) < 0 ||
        sandbox_write_file(sandbox, patch->path, json_string_value(patch->text),
                           json_string_length(patch->text), 0, err) < 0 ||
        turn_secure_files(turn, sandbox, err) < 0)
        return error_code(err);
    struct error busy;
    maybe_unused int r = sandbox_nap(sandbox, &busy);
    return 0;
}

/* Whether it is applied is for the model to decide, with a tool that the policy governs. */
static int leave_patch(struct turn *turn, const char *name, const json_t *outcome,
                       struct answer *answer, struct error *err)
{
    const json_t *result = json_object_get(outcome, "result");
    struct patch patch = { .text = json_object_get(result, "diff") };
    if (!*json_text(result, "diff"))
        return 0;
    text_format(patch.path, sizeof(patch.path), PATCHES "/%s-%lld.diff", name,
                json_int(outcome, "turn"));
    int r = json_flag(result, "diff_truncated") ? error_set(err, EFBIG, "it is too large")
                                                : turn_await_room(turn, write_patch, &patch, err);
    if (r < 0)
        buf_addf(&answer->text, "\nThe diff could not be given to you as a file: %s\n",
                 err->message);
    else
        buf_addf(&answer->text,
                 "\nTo take these changes, run: git apply %s\nIt has all of this delegate's "
                 "turns, so first undo an earlier one that you took, with git apply -R.\n",
                 patch.path);
    return r == -ECANCELED ? r : 0;
}

static int run(const struct tool_use *use, struct answer *answer, struct error *err)
{
    const struct tool shape = { delegate_tool.name, .params = delegate_tool.params };
    cleanup(json_done) json_t *arguments = NULL, *message = NULL, *outcome = NULL;
    cleanup(agent_done) struct agent *child = NULL;
    if (tool_check(&shape, use->arguments, &arguments, err) < 0 ||
        open_child(use->turn, arguments, &child, err) < 0 || set_limits(use, child, err) < 0)
        return error_code(err);
    message = json_pack("{s:O, s:s}", "text", json_object_get(arguments, "task"), "id", use->key);
    if (!message)
        return error_memory(err);
    int64_t number;
    if (agent_send(child, message, &number, err) < 0 ||
        see_through(use, child, number, &outcome, err) < 0)
        return error_code(err);
    tell(json_text(arguments, "name"), outcome, answer);
    return leave_patch(use->turn, json_text(arguments, "name"), outcome, answer, err);
}

static const struct tool_param params[] = {
    { "name", PARAM_TEXT, PARAM_REQUIRED,
      "A short name for this delegate, such as fix-login. Use it again to follow up: the "
      "conversation and the files go on from where they were" },
    { "program", PARAM_CHOICE, PARAM_REQUIRED, "Claude Code, Codex or opencode",
      .choices = program_names },
    { "task", PARAM_TEXT, PARAM_REQUIRED, "All that it needs to know: it sees nothing of yours" },
    { "repo", PARAM_WORD, NULL, "A git URL for a new delegate to clone, if not your repository" },
    { "ref", PARAM_WORD, NULL, "The branch, tag or commit for a new delegate to start from" },
    { 0 },
};

const struct agent_tool delegate_tool = {
    .name = "delegate",
    .about = "Hands a task to a coding program, which works in a sandbox of its own on a fresh "
             "clone. Gives what it says and the diff of what it really changed, which you may then "
             "apply to your own files. Slow and costly, so use it for whole tasks. Several calls "
             "in one reply "
             "run at the same time.",
    .runtime = "none",
    .params = params,
    .offered = offered,
    .at_once = at_once,
    .run = run,
};
