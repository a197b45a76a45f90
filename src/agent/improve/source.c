/* The repository itself: fetching it, patching a copy, and pushing that. */
#include "agent/checkout.h"
#include "agent/improve/internal.h"
#include "agent/spec.h"
#include "base/text.h"
#include "gateway/grant.h"
#include "sandbox/transfer.h"

#define UNCLAIMED_S (24 * 60 * 60) /* for which a source waits for its agent to keep it */
#define SUBJECT_MAX 72

static bool is_cancelled(void *turn)
{
    struct error err;
    return turn_wait(turn, -1, 0, &err) == -ECANCELED;
}

static void tell(void *turn, const char *message)
{
    struct error err; /* the stage will meet it too */
    json_t *data = json_pack("{s:o}", "message", json_lossy(message, strlen(message)));
    maybe_unused int r = turn_report(turn, "progress", "linux", data, &err);
}

struct run improve_run(struct turn *turn)
{
    const struct agents_config *config = turn_config(turn);
    return (struct run){
        .engine = config->kit.engine,
        .tenant = turn_tenant(turn),
        .deadline = NEVER, /* the turn has one */
        .context = turn,
        .cancelled = is_cancelled,
        .progress = tell,
    };
}

int improve_sandbox_spec(struct turn *turn, bool fetches, struct sandbox_spec *ret,
                         struct error *err)
{
    const struct service *all = turn_config(turn)->services;
    const char *tenant = turn_tenant(turn), *repo = json_text(turn_spec(turn), "repo");
    struct sandbox_spec spec;
    if (spec_sandbox(turn_config(turn), tenant, turn_spec(turn), &spec, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *access = spec.access, *names = json_array();
    const json_t *given = json_object_get(access, GRANTS_MEMBER);
    cleanup(json_done) json_t *granted = grants_list(all, tenant, given);
    for (const struct service *service = all; service; service = service->next) {
        bool wanted = json_has_text(granted, service->name);
        if (service->kind == &service_kind_git)
            wanted = fetches && (given ? wanted : checkout_served_by(service, tenant, repo));
        if (wanted && json_array_append_new(names, json_string(service->name)) < 0)
            return error_memory(err);
    }
    if (!granted || json_object_set(access, GRANTS_MEMBER, names) < 0)
        return error_memory(err);
    *ret = spec;
    take_ptr(&access);
    return 0;
}

struct order {
    struct sandbox_spec spec;
    struct sandbox **ret;
};

static int take_room(struct turn *turn, void *context, struct error *err)
{
    struct order *order = context;
    return sandbox_create(turn_config(turn)->kit.engine, &order->spec, order->ret, err);
}

int improve_create(struct turn *turn, struct sandbox_spec spec, struct sandbox **ret,
                   struct error *err)
{
    char tie[TIE_SIZE];
    agent_tie(turn_agent(turn), tie);
    spec.tie = tie;
    spec.tenant = turn_tenant(turn);
    spec.ephemeral = true;
    return turn_await_room(turn, take_room, &(struct order){ spec, ret }, err);
}

/* On the host's image, since the user's need not have git. */
static int make_sandbox(struct turn *turn, const struct checkpoint *from, struct sandbox **ret,
                        struct error *err)
{
    struct sandbox_spec spec;
    if (improve_sandbox_spec(turn, true, &spec, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *access = spec.access;
    return improve_create(turn,
                          (struct sandbox_spec){
                              .from = from, .access = access, .instance_type = spec.instance_type },
                          ret, err);
}

static int set_all(struct git *git, const char *const *variables, struct error *err)
{
    for (; *variables; variables++)
        if (git_set(git, err, "%s", *variables) < 0)
            return error_code(err);
    return 0;
}

static int keep(struct sandbox *sandbox, char ret_id[static ID_SIZE], struct error *err)
{
    cleanup(checkpoint_done) struct checkpoint *kept = NULL;
    if (checkpoint_create(sandbox, &(struct checkpoint_label){ "source", UNCLAIMED_S }, &kept,
                          err) < 0)
        return error_code(err);
    text_copy(ret_id, ID_SIZE, kept->row.id);
    return 0;
}

static int unpack(struct sandbox *sandbox, tar_source *source, void *context, struct error *err)
{
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (transfer_to_tree(sandbox, NULL, SANDBOX_WORKSPACE, &transfer, err) < 0)
        return error_code(err);
    return transfer_pour(transfer, source, context, err);
}

int improve_store_upload(struct engine *engine, const char *tenant, tar_source *source,
                         void *context, char ret_id[static ID_SIZE], struct error *err)
{
    static const char *const forget_history[] = { "find", ".",   "-name", ".git", "-prune", "-exec",
                                                  "rm",   "-rf", "{}",    "+",    NULL };
    static const struct git_step steps[] = {
        { { "init", "--quiet", "--initial-branch=main" } },
        { { "add", "--all", "--force" } },
        { { "commit", "--quiet", "--allow-empty", "--message=The files as they were given" } },
    };
    const struct sandbox_spec spec = { .tenant = tenant, .ephemeral = true, .offline = true };
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (sandbox_create(engine, &spec, &sandbox, err) < 0 ||
        unpack(sandbox, source, context, err) < 0)
        return error_code(err);
    cleanup(git_done) struct git git = git_begin(sandbox, NULL);
    git.deadline = clock_ms() + CHECKOUT_TIMEOUT_MS;
    if (set_all(&git, (const char *[]){ GIT_IDENTITY, NULL }, err) < 0 ||
        git_run_other(&git, forget_history, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < ARRAY_LEN(steps); i++)
        if (git_run(&git, &steps[i], err) < 0)
            return error_code(err);
    return keep(sandbox, ret_id, err);
}

int source_find(struct turn *turn, struct checkpoint **ret, struct error *err)
{
    if (checkpoint_find(turn_config(turn)->kit.engine, turn_tenant(turn), NULL,
                        json_text(turn_memory(turn), "source"), ret, err) < 0)
        return error_wrap(err, "find the repository as it was given");
    return 0;
}

static int clone_source(struct turn *turn, json_t **ret, struct error *err)
{
    const json_t *spec = turn_spec(turn);
    const struct checkout checkout = { json_text(spec, "repo"),
                                       json_string_value(json_object_get(spec, "ref")) };
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    char id[ID_SIZE];
    if (make_sandbox(turn, NULL, &sandbox, err) < 0 ||
        checkout_run(turn, sandbox, &checkout, ret, err) < 0 || keep(sandbox, id, err) < 0)
        return error_code(err);
    return json_object_set_new(*ret, "source", json_string(id)) < 0 ? error_memory(err) : 0;
}

int source_fetch(struct turn *turn, maybe_unused void *context, maybe_unused bool again,
                 json_t **ret, struct error *err)
{
    json_t *upload = json_object_get(turn_spec(turn), "upload");
    cleanup(json_done) json_t *found = upload ? json_pack("{s:O}", "source", upload) : NULL;
    cleanup(checkpoint_done) struct checkpoint *source = NULL;
    if (!upload && clone_source(turn, &found, err) < 0)
        return error_code(err);
    if (json_object_update(turn_memory(turn), found) < 0)
        return error_memory(err);
    if (source_find(turn, &source, err) < 0 ||
        turn_keep_checkpoint(turn, source->row.id, err) < 0 ||
        checkpoint_relabel(source, NULL, &(const uint32_t){ 0 }, err) < 0)
        return error_code(err);
    *ret = take_ptr(&found);
    return 0;
}

/* `option` may be NULL. */
static int fork_and_apply(struct turn *turn, const char *diff, const char *option,
                          struct sandbox **ret, struct error *err)
{
    /* A fork's files have other times than those that the index knows. */
    static const struct git_step refresh = { { "update-index", "-q", "--refresh" },
                                             .may_say_no = true };
    const struct git_step apply = { { "apply", "--whitespace=nowarn", option }, .input = diff };
    cleanup(checkpoint_done) struct checkpoint *source = NULL;
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (source_find(turn, &source, err) < 0 || make_sandbox(turn, source, &sandbox, err) < 0)
        return error_code(err);
    cleanup(git_done) struct git git = checkout_git(turn, sandbox);
    if ((option && git_run(&git, &refresh, err) < 0) || (*diff && git_run(&git, &apply, err) < 0))
        return error_wrap(err, "apply the diff to the repository");
    *ret = take_ptr(&sandbox);
    return 0;
}

int source_fork(struct turn *turn, const char *diff, struct sandbox **ret, struct error *err)
{
    return fork_and_apply(turn, diff, NULL, ret, err);
}

static void write_message(const char *goal, struct buf *out)
{
    size_t len = MIN(strcspn(goal, "\n"), SUBJECT_MAX);
    len -= utf8_unfinished(goal, len);
    buf_addf(out, "%.*s\n\n%s\n", (int)len, goal, goal[len] ? goal : "");
}

/* The commit is the same on every try, so a push that a restart repeats finds nothing to do. */
static int commit_all(struct turn *turn, struct git *git, json_t **ret, struct error *err)
{
    json_int_t time = json_int(turn_memory(turn), "changed_at");
    cleanup(buf_done) struct buf message = { .limit = 2 * SPEC_TEXT_MAX };
    write_message(json_text(turn_spec(turn), "goal"), &message);
    const struct git_step commit = { { "commit", "--quiet", "--cleanup=whitespace", "--file=-" },
                                     .input = message.data,
                                     .explains = true };
    if (buf_check(&message, err) < 0 ||
        set_all(git, (const char *[]){ GIT_IDENTITY, NULL }, err) < 0 ||
        git_set(git, err, "GIT_AUTHOR_DATE=@%lld +0000", time) < 0 ||
        git_set(git, err, "GIT_COMMITTER_DATE=@%lld +0000", time) < 0 ||
        git_run(git, &commit, err) < 0)
        return error_code(err);
    return git_ask(git, &(struct git_step){ { "rev-parse", "HEAD" } }, ret, err);
}

static int push_new(struct turn *turn, struct sandbox *sandbox, const char *branch,
                    struct error *err)
{
    cleanup(git_done) struct git git = checkout_git(turn, sandbox);
    cleanup(buf_done) struct buf url = { .limit = SPEC_TEXT_MAX };
    /* A lease on no value holds only while there is no such branch. */
    cleanup(json_done) json_t *lease = json_sprintf("--force-with-lease=refs/heads/%s:", branch);
    cleanup(json_done) json_t *refspec = json_sprintf("HEAD:refs/heads/%s", branch);
    if (!lease || !refspec)
        return error_memory(err);
    if (git_use_url(&git, json_text(turn_spec(turn), "repo"), &url, err) < 0)
        return error_code(err);
    const struct git_step push = { { "push", "--porcelain", json_string_value(lease), "--",
                                     url.data, json_string_value(refspec) },
                                   .explains = true };
    int r = git_run(&git, &push, err);
    if (r == -EREMOTEIO && strstr(buf_str(&git.out), "(stale info)"))
        return error_set(err, EEXIST, "the branch %s is there already, and is left as it is",
                         branch);
    return r;
}

int source_push(struct turn *turn, void *report, maybe_unused bool again, json_t **ret,
                struct error *err)
{
    const char *given = json_string_value(json_object_get(turn_spec(turn), "push"));
    cleanup(buf_done) struct buf branch = { .limit = SPEC_TEXT_MAX };
    buf_addf(&branch, "%s%s", given ?: "bothy/", given ? "" : agent_id(turn_agent(turn)));
    if (turn_number(turn) > 1)
        buf_addf(&branch, "-%lld", (long long)turn_number(turn));
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (buf_check(&branch, err) < 0 ||
        fork_and_apply(turn, json_text(report, "diff"), "--index", &sandbox, err) < 0)
        return error_code(err);
    cleanup(git_done) struct git git = checkout_git(turn, sandbox);
    cleanup(json_done) json_t *commit = NULL;
    if (commit_all(turn, &git, &commit, err) < 0 || push_new(turn, sandbox, branch.data, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:s, s:O}", "branch", branch.data, "commit", commit);
    return *ret ? 0 : error_memory(err);
}
