/* A delegate's turn: prepare a sandbox, run the program, and collect what it did.
 *
 * The sandbox lasts no longer than that. The memory names what does:
 *   "base"          the checkpoint that the diff starts from
 *   "kept"          the one that the next turn starts from, with the program's own files in it
 *   "superseded"    the one before that, until it has surely been deleted
 *   "conversation"  the id that "kept" can resume, if "program" is still the same */
#include "agent/changes.h"
#include "agent/checkout.h"
#include "agent/delegate/delegate.h"
#include "agent/delegate/reach.h"
#include "agent/delegate/run.h"
#include "base/text.h"
#include "gateway/budget.h"
#include "gateway/grant.h"
#include "sandbox/access.h"
#include "sandbox/image.h"

#define PROGRAMS_IMAGE "coding-clis" /* as packaging/ names it */

/* ---- The spec. */

int delegate_check_program(maybe_unused const struct agents_config *config,
                           maybe_unused const char *tenant, json_t *value, struct error *err)
{
    const char *name = json_string_value(value);
    if (name && strlen(name) == json_string_length(value) && program_named(name))
        return 0;
    cleanup(buf_done) struct buf known = { .limit = ERROR_MESSAGE_MAX };
    for (const char *const *each = program_names; *each; each++)
        buf_addf(&known, "%s%s", known.len ? ", " : "", *each);
    return error_set(err, EINVAL, "it must be one of %s", buf_str(&known));
}

static int check_checkpoint(const struct agents_config *config, const char *tenant, json_t *value,
                            struct error *err)
{
    if (spec_text(config, tenant, value, err) < 0)
        return error_code(err);
    return id_valid(json_string_value(value)) ? 0 : error_set(err, EINVAL, "it must be one's id");
}

static int check(const struct agents_config *config, const char *tenant, const json_t *given,
                 json_t **ret, struct error *err)
{
    static const struct spec_field own[] = {
        { "program", delegate_check_program, true },
        { "model", spec_text },
        { "service", spec_text },
        { "checkpoint", check_checkpoint },
        /* The program has a loop of its own. */
        { "system" },
        { "tools" },
        { "policy" },
        { "mcp_servers" },
        { "skills" },
        { "context_tokens" },
        { 0 },
    };
    cleanup(json_done) json_t *spec = NULL;
    struct provider provider;
    if (spec_check(config, tenant, given, own, false, &spec, err) < 0)
        return error_code(err);
    const json_t *sandbox = json_object_get(spec, "sandbox");
    if (json_is_string(sandbox))
        return error_set(err, EINVAL,
                         "sandbox: a delegate has its own; to start from another's files, give a "
                         "checkpoint of it");
    if (json_object_get(spec, "checkpoint") &&
        (json_object_get(spec, "repo") || json_object_get(sandbox, "image")))
        return error_set(err, EINVAL, "a checkpoint brings its own image and files");
    if (json_object_get(json_object_get(spec, "limits"), "steps"))
        return error_set(err, EINVAL, "limits: a delegate's are time_s and tokens");
    if (provider_choose(config->services, tenant, spec, &provider, err) < 0)
        return error_code(err);
    *ret = take_ptr(&spec);
    return 0;
}

/* ---- What outlasts a sandbox. */

struct job {
    struct turn *turn;
    struct engine *engine;
    struct run_order order;
    json_t *prepared; /* the first stage's result */
    bool attached;    /* the program needs no more seeing to */
    json_t *result;
};

static void job_done(struct job *job)
{
    json_done(&job->prepared);
    json_done(&job->result);
}

static const char *recalled(const struct job *job, const char *name)
{
    return json_text(turn_memory(job->turn), name);
}

static int remember(const struct job *job, const char *name, const char *value, struct error *err)
{
    return json_object_set_new(turn_memory(job->turn), name, json_string(value)) < 0
               ? error_memory(err)
               : 0;
}

static int find_checkpoint(const struct job *job, const char *id, struct checkpoint **ret,
                           struct error *err)
{
    int r = checkpoint_find(job->engine, turn_tenant(job->turn), NULL, id, ret, err);
    return r == -ESRCH ? error_set(err, ESRCH, "its checkpoint %s is gone", id) : r;
}

/* It has a name so that a stage which is run again finds it, and makes no second one. */
static int keep_files(const struct job *job, struct sandbox *sandbox, const char *when,
                      char ret[static ID_SIZE], struct error *err)
{
    char name[CHECKPOINT_NAME_SIZE];
    text_format(name, sizeof(name), "%s-turn-%lld", when, (long long)turn_number(job->turn));
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    int r = checkpoint_find(job->engine, turn_tenant(job->turn), sandbox_id(sandbox), name,
                            &checkpoint, err);
    const struct checkpoint_label label = turn_label(job->turn, name);
    if (r == -ESRCH)
        r = checkpoint_create(sandbox, &label, &checkpoint, err);
    if (r < 0)
        return error_wrap(err, "keep its files");
    text_copy(ret, ID_SIZE, checkpoint->row.id);
    return 0;
}

static void forget_superseded(const struct job *job)
{
    if (*recalled(job, "superseded"))
        changes_forget(job->engine, turn_tenant(job->turn), recalled(job, "superseded"));
}

/* ---- Preparing. */

static bool has_programs_image(const struct job *job)
{
    cleanup(json_done) json_t *image = NULL;
    struct error ignored;
    return image_describe(job->engine, turn_tenant(job->turn), PROGRAMS_IMAGE, &image, &ignored) ==
           0;
}

static int make_sandbox(const struct job *job, struct sandbox **ret, struct error *err)
{
    const json_t *spec = turn_spec(job->turn);
    const char *start = *recalled(job, "kept")   ? recalled(job, "kept")
                        : *recalled(job, "base") ? recalled(job, "base")
                                                 : json_text(spec, "checkpoint");
    cleanup(checkpoint_done) struct checkpoint *from = NULL;
    struct sandbox_spec wanted;
    if ((*start && find_checkpoint(job, start, &from, err) < 0) ||
        spec_sandbox(turn_config(job->turn), turn_tenant(job->turn), spec, &wanted, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *access = wanted.access;
    wanted.from = from;
    if (from)
        wanted.image = NULL;
    else if (!wanted.image && has_programs_image(job))
        wanted.image = PROGRAMS_IMAGE;
    if (turn_sandbox(job->turn, &wanted, ret, err) < 0)
        return error_code(err);
    return reach_inherit(job->turn, *ret, access, err);
}

/* Besides what it has already, which may come from the spec, a checkpoint or the defaults. */
static int grant_provider(const struct job *job, struct sandbox *sandbox, struct error *err)
{
    const char *name = job->order.provider.service->name;
    cleanup(json_done) json_t *stored = sandbox_access(sandbox, GRANTS_MEMBER);
    cleanup(json_done) json_t *names =
        grants_list(turn_config(job->turn)->services, turn_tenant(job->turn), stored);
    if (json_has_text(names, name))
        return 0;
    if (json_array_append_new(names, json_string(name)) < 0)
        return error_memory(err);
    return sandbox_set_access(sandbox, GRANTS_MEMBER, names, err);
}

/* A turn's budget comes to the next with the checkpoint. So it notes the one that it stands in for,
 * or null, and a turn with no limit goes back to that. */
static int set_budget(const struct job *job, struct sandbox *sandbox, struct error *err)
{
    int64_t tokens = spec_limits(turn_spec(job->turn)).tokens;
    cleanup(json_done) json_t *had = sandbox_access(sandbox, ACCESS_BUDGET);
    json_t *lasting = json_object_get(had, "instead_of") ? json_given(had, "instead_of") : had;
    if (!tokens)
        return lasting == had ? 0 : sandbox_set_access(sandbox, ACCESS_BUDGET, lasting, err);
    cleanup(json_done) json_t *budget = budget_for_access(tokens);
    if (json_object_set(budget, "instead_of", lasting ?: json_null()) < 0)
        return error_memory(err);
    return sandbox_set_access(sandbox, ACCESS_BUDGET, budget, err);
}

/* By the gateway's count, not the program's. The account may be older than this turn. */
static int count_tokens(const struct job *job, struct sandbox *sandbox, const json_t *before,
                        json_t **ret, struct error *err)
{
    struct budgets *budgets = turn_config(job->turn)->kit.budgets;
    const struct budget_scope scope = budget_scope_of(budgets, sandbox);
    struct budget_status status;
    if (budget_status(budgets, &scope, ACCOUNT_SANDBOX, &status, err) < 0)
        return error_code(err);
    const struct token_use *use = &status.row.use;
    const struct {
        const char *name;
        int64_t count;
    } counts[] = {
        { "calls", status.row.calls },
        { "input_tokens", use->input + use->cache_read + use->cache_write },
        { "cached_tokens", use->cache_read },
        { "output_tokens", use->output },
        { "unmetered_tokens", use->unmetered },
    };
    cleanup(json_done) json_t *usage = json_object();
    for (size_t i = 0; i < ARRAY_LEN(counts); i++) {
        int64_t count = counts[i].count - json_int(before, counts[i].name);
        if (json_object_set_new(usage, counts[i].name, json_integer(count)) < 0)
            return error_memory(err);
    }
    *ret = take_ptr(&usage);
    return 0;
}

static int lay_base(const struct job *job, struct sandbox *sandbox, bool again, struct error *err)
{
    struct checkout checkout = checkout_of(turn_spec(job->turn), again);
    cleanup(json_done) json_t *head = NULL;
    char base[ID_SIZE];
    if (reach_limit_loan(job->turn, sandbox, &checkout, err) < 0 ||
        (checkout.repo && checkout_run(job->turn, sandbox, &checkout, &head, err) < 0) ||
        keep_files(job, sandbox, "before", base, err) < 0)
        return error_code(err);
    return remember(job, "base", base, err);
}

static int prepare(maybe_unused struct turn *turn, void *context, bool again, json_t **ret,
                   struct error *err)
{
    const struct job *job = context;
    struct sandbox *sandbox;
    if (make_sandbox(job, &sandbox, err) < 0 ||
        (!*recalled(job, "base") && lay_base(job, sandbox, again, err) < 0) ||
        grant_provider(job, sandbox, err) < 0 || set_budget(job, sandbox, err) < 0)
        return error_code(err);
    return count_tokens(job, sandbox, NULL, ret, err);
}

/* ---- Running. */

static int run(struct turn *turn, void *context, bool again, json_t **ret, struct error *err)
{
    struct job *job = context;
    struct sandbox *sandbox = NULL;
    cleanup(json_done) json_t *verdict = NULL;
    int r = turn_sandbox(turn, NULL, &sandbox, err);
    if (r < 0 && r != -EIDRM)
        return r;
    job->attached = true;
    job->order.again = again;
    if (run_program(turn, sandbox, &job->order, &verdict, err) < 0)
        return error_code(err);
    if (json_object_set_new(verdict, "conversation", json_optional(job->order.conversation)) < 0)
        return error_memory(err);
    *ret = take_ptr(&verdict);
    return 0;
}

/* ---- Collecting. */

static int keep_turn(const struct job *job, struct sandbox *sandbox, struct error *err)
{
    char kept[ID_SIZE];
    if (keep_files(job, sandbox, "after", kept, err) < 0)
        return error_code(err);
    if (streq(kept, recalled(job, "kept")))
        return 0;
    forget_superseded(job);
    if (remember(job, "superseded", recalled(job, "kept"), err) < 0 ||
        remember(job, "kept", kept, err) < 0 ||
        remember(job, "program", job->order.program->name, err) < 0)
        return error_code(err);
    return remember(job, "conversation", job->order.conversation, err);
}

/* With the sandbox gone, this turn's work is lost, and the diff is that of the turns before. */
static int collect(struct turn *turn, void *context, maybe_unused bool again, json_t **ret,
                   struct error *err)
{
    const struct job *job = context;
    struct sandbox *sandbox;
    struct error lost = { 0 };
    cleanup(json_done) json_t *usage = NULL, *found = NULL;
    if (turn_sandbox(turn, NULL, &sandbox, &lost) == 0 &&
        count_tokens(job, sandbox, job->prepared, &usage, &lost) == 0 &&
        keep_turn(job, sandbox, &lost) == 0)
        lost.code = 0;
    if (lost.code == ECANCELED || turn_excuses(turn, &lost))
        return error_set(err, ECANCELED, "the turn was cut short");

    const struct agent_totals spent = { json_int(usage, "calls"),
                                        json_int(usage, "input_tokens") +
                                            json_int(usage, "unmetered_tokens"),
                                        json_int(usage, "output_tokens") };
    turn_spend(turn, &spent);

    const char *base = recalled(job, "base"), *kept = recalled(job, "kept");
    cleanup(checkpoint_done) struct checkpoint *from = NULL, *to = NULL;
    if (find_checkpoint(job, base, &from, err) < 0 ||
        find_checkpoint(job, *kept ? kept : base, &to, err) < 0 ||
        changes_between(from, to, &found, err) < 0)
        return error_wrap(err, "compare its files");
    if (json_object_update_new(
            found,
            json_pack("{s:O?, s:o, s:o*}", "usage", usage, "checkpoint", json_optional(kept),
                      "error", lost.code ? json_lossy(lost.message, strlen(lost.message)) : NULL)) <
        0)
        return error_memory(err);
    *ret = take_ptr(&found);
    return 0;
}

/* ---- The turn. */

/* The first failure is the cause. */
static int add_to_result(struct job *job, json_t *part, struct error *err)
{
    cleanup(json_done) json_t *cause = json_incref(json_object_get(job->result, "error"));
    if (json_object_update(job->result, part) < 0 ||
        (json_is_string(cause) && json_object_set(job->result, "error", cause) < 0))
        return error_memory(err);
    return 0;
}

/* What it had done by the time that it was stopped is kept too. No stage can begin now. */
static json_t *salvage(struct job *job)
{
    cleanup(json_done) json_t *verdict = NULL;
    json_t *found;
    struct error err;
    if (!job->attached && run(job->turn, job, true, &verdict, &err) < 0 && err.code != ECANCELED)
        return NULL;
    return collect(job->turn, job, false, &found, &err) < 0 ? NULL : found;
}

static int work(struct job *job, struct error *err)
{
    const struct stage preparing = { "prepare", "linux", prepare, job };
    const struct stage running = { "run", "linux", run, job };
    const struct stage collecting = { "collect", "builtin", collect, job };
    cleanup(json_done) json_t *verdict = NULL, *found = NULL;
    if (turn_stage(job->turn, &preparing, &job->prepared, err) < 0)
        return error_code(err);

    if (streq(recalled(job, "program"), job->order.program->name))
        text_copy(job->order.conversation, CONVERSATION_ID_SIZE, recalled(job, "conversation"));
    int r = turn_stage(job->turn, &running, &verdict, err);
    if (r == 0) {
        job->attached = true;
        text_copy(job->order.conversation, CONVERSATION_ID_SIZE,
                  json_text(verdict, "conversation"));
        if (add_to_result(job, verdict, err) < 0)
            return error_code(err);
        r = turn_stage(job->turn, &collecting, &found, err);
    }
    if (r == -ECANCELED && !turn_is_suspended(job->turn))
        found = salvage(job);
    if (found && add_to_result(job, found, err) < 0)
        return error_code(err);
    if (r == 0)
        forget_superseded(job);
    return r;
}

static int take_turn(struct turn *turn, struct error *err)
{
    const json_t *message = turn_message(turn);
    cleanup(json_done) json_t *spec = json_copy((json_t *)turn_spec(turn));
    cleanup(job_done) struct job job = {
        .turn = turn,
        .engine = turn_config(turn)->kit.engine,
        .order.program = program_named(json_text(turn_spec(turn), "program")),
        .order.task = json_text(message, "text"),
    };
    if (json_array_size(json_object_get(message, "attachments")) > 0)
        return error_set(err, EINVAL, "a delegate takes no attachments");
    if (!spec || json_object_set_new(spec, "model", json_string(turn_model(turn))) < 0)
        return error_memory(err);
    if (provider_choose(turn_config(turn)->services, turn_tenant(turn), spec, &job.order.provider,
                        err) < 0)
        return error_code(err);
    job.result = json_pack("{s:s, s:s?}", "program", job.order.program->name, "model",
                           job.order.provider.model);
    if (!job.result)
        return error_memory(err);

    int r = work(&job, err);
    bool good = !json_is_string(json_object_get(job.result, "error"));
    turn_conclude(turn, good, take_ptr(&job.result));
    return r;
}

const struct agent_kind delegate_kind = {
    .name = "delegate",
    .check = check,
    .turn = take_turn,
    .names_own_models = true,
    .lends_sandbox = true,
};
