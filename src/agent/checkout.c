#include "agent/checkout.h"

#include "base/text.h"
#include "gateway/grant.h"
#include "sandbox/access.h"

#define URL_MAX (8 * KIB)
#define DRAFT ".bothy-clone" /* so that a clone that was cut short is not taken for a whole one */

/* Prints what is in the way. */
static const char clear_draft[] = "rm -rf " DRAFT " && ls -A";
static const char adopt_draft[] =
    "find " DRAFT " -mindepth 1 -maxdepth 1 -exec sh -c 'mv -- \"$@\" .' sh {} + && rmdir " DRAFT;

static void keep_end(struct buf *out, const char *data, size_t len)
{
    size_t kept = MIN(len, out->limit), excess = out->len + kept - MIN(out->len + kept, out->limit);
    int error = excess || kept < len ? EFBIG : out->error;
    out->error = 0;
    buf_drop(out, excess);
    buf_add(out, data + len - kept, kept);
    out->error = out->error ?: error;
}

int turn_run(struct turn *turn, struct sandbox *sandbox, const struct process_spec *spec,
             struct buf *out, struct buf *errors, struct process_exit *ret, struct error *err)
{
    struct process_spec tied = *spec;
    tied.kill_on_close = true;
    cleanup(process_done) struct process *process = NULL;
    if (process_start(sandbox, &tied, &process, err) < 0)
        return error_code(err);
    for (;;) {
        struct process_event event;
        int r = process_next(process, 0, &event, err);
        if (r == 0 && event.kind == PROCESS_EXIT) {
            *ret = event.exit;
            return 0;
        }
        if (r < 0 && r != -ETIMEDOUT)
            return r;
        if (r == 0)
            keep_end(event.kind == PROCESS_STDOUT ? out : errors, event.data, event.len);
        /* Also between pieces, since output may never pause. */
        r = turn_wait(turn, process_fd(process), r == 0 ? 0 : NEVER, err);
        if (r < 0 && r != -ETIMEDOUT)
            return r;
    }
}

static int run_in_turn(const struct git *git, const struct process_spec *spec, struct buf *out,
                       struct buf *errors, struct process_exit *ret, struct error *err)
{
    if (turn_run(git->context, git->sandbox, spec, out, errors, ret, err) < 0)
        return error_code(err);
    if (ret->how == PROCESS_TIMED_OUT)
        return error_set(err, EREMOTEIO, "git did not finish within %d minutes",
                         (int)(CHECKOUT_TIMEOUT_MS / 60000));
    return 0;
}

struct git checkout_git(struct turn *turn, struct sandbox *sandbox)
{
    struct git git = git_begin(sandbox, NULL);
    git.deadline = clock_ms() + CHECKOUT_TIMEOUT_MS;
    git.runner = run_in_turn;
    git.context = turn;
    return git;
}

/* Returns 1 if the clone has no commit of that name. */
static int lacks(struct git *git, const char *prefix, const char *ref, struct error *err)
{
    cleanup(json_done) json_t *name = json_sprintf("%s%s^{commit}", prefix, ref);
    if (!name)
        return error_memory(err);
    struct git_step verify = { { "rev-parse", "--quiet", "--verify", json_string_value(name) },
                               .may_say_no = true };
    return git_run(git, &verify, err);
}

static int switch_to(struct git *git, const char *ref, struct error *err)
{
    int missing = lacks(git, "", ref, err);
    if (missing > 0)
        missing = lacks(git, "origin/", ref, err);
    struct git_step fetch = { { "fetch", "--quiet", "origin", ref } };
    struct git_step checkout = { { "checkout", "--quiet", missing ? "FETCH_HEAD" : ref, "--" } };
    if (missing < 0 || (missing && git_run(git, &fetch, err) < 0))
        return error_code(err);
    return git_run(git, &checkout, err);
}

static int clone_here(struct git *git, const struct checkout *checkout, struct error *err)
{
    static const struct git_step submodules = { { "submodule", "--quiet", "update", "--init",
                                                  "--recursive" } };
    cleanup(buf_done) struct buf url = { .limit = URL_MAX };
    if (git_use_url(git, checkout->repo, &url, err) < 0 ||
        git_run(git, &(struct git_step){ { "clone", "--quiet", "--", url.data, DRAFT } }, err) < 0)
        return error_code(err);
    git->dir = DRAFT;
    if ((checkout->ref && switch_to(git, checkout->ref, err) < 0) ||
        git_run(git, &submodules, err) < 0)
        return error_code(err);
    git->dir = NULL;
    git->runner = NULL; /* this must not stop half way, even if the server does */
    return git_run_other(git, (const char *[]){ "sh", "-c", adopt_draft, NULL }, err);
}

static int check_out(struct turn *turn, struct sandbox *sandbox, const struct checkout *checkout,
                     json_t **ret, struct error *err)
{
    static const struct git_step head = { { "rev-parse", "--quiet", "--verify", "HEAD" },
                                          .may_say_no = true };
    static const struct git_step branch_name = { { "symbolic-ref", "--quiet", "--short", "HEAD" },
                                                 .may_say_no = true };
    const char *ref = checkout->ref;
    if (ref && (!*ref || strchr("-+", *ref) || strpbrk(ref, ":* \t\n")))
        return error_set(err, EINVAL, "ref must name a branch, a tag or a commit");
    cleanup(git_done) struct git git = checkout_git(turn, sandbox);
    if (git_run_other(&git, (const char *[]){ "sh", "-c", clear_draft, NULL }, err) < 0)
        return error_code(err);
    if (git.out.len && !(checkout->again && strstr(git.out.data, ".git\n")))
        return error_set(err, ENOTEMPTY,
                         "cannot clone into " SANDBOX_WORKSPACE ", which is not empty");
    if (!git.out.len && clone_here(&git, checkout, err) < 0)
        return error_code(err);

    cleanup(json_done) json_t *commit = NULL, *branch = NULL;
    if (git_ask(&git, &head, &commit, err) < 0 || git_ask(&git, &branch_name, &branch, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:O, s:O}", "commit", commit, "branch", branch);
    return *ret ? 0 : error_memory(err);
}

struct checkout checkout_of(const json_t *spec, bool again)
{
    const json_t *sandbox = json_object_get(spec, "sandbox");
    return (struct checkout){ json_string_value(json_object_get(spec, "repo")),
                              json_string_value(json_object_get(spec, "ref")), again,
                              !json_is_string(sandbox) &&
                                  !json_object_get(sandbox, GRANTS_MEMBER) };
}

bool checkout_served_by(const struct service *service, const char *tenant, const char *repo)
{
    if (service->kind != &service_kind_git || !service_is_for(service, tenant))
        return false;
    const char *path = text_after(repo, service->upstream), *name;
    json_t *right;
    if (!path || *path++ != '/')
        return false;
    json_object_foreach(json_object_get(service->rules, "repositories"), name, right) {
        size_t len = strcspn(name, "*");
        if (strncasecmp(path, name, len) == 0 && (name[len] || strchr("./", path[len])))
            return true;
    }
    return false;
}

/* Returns whether there was any to lend. */
static int lend_services(struct turn *turn, struct sandbox *sandbox, const char *repo,
                         struct error *err)
{
    const struct service *all = turn_config(turn)->services;
    cleanup(json_done) json_t *names = grants_list(all, turn_tenant(turn), NULL);
    size_t had = json_array_size(names);
    for (const struct service *service = all; service; service = service->next)
        if (checkout_served_by(service, turn_tenant(turn), repo) &&
            !json_has_text(names, service->name) &&
            json_array_append_new(names, json_string(service->name)) < 0)
            return error_memory(err);
    if (json_array_size(names) == had)
        return 0;
    return sandbox_set_access(sandbox, GRANTS_MEMBER, names, err) ?: 1;
}

/* A loan that a crash leaves is taken back when the stage is run again, before any model is asked.
 */
int checkout_run(struct turn *turn, struct sandbox *sandbox, const struct checkout *checkout,
                 json_t **ret, struct error *err)
{
    int lent = checkout->lends_services ? lend_services(turn, sandbox, checkout->repo, err) : 0;
    if (lent < 0)
        return lent;
    cleanup(json_done) json_t *head = NULL;
    struct error second;
    int r = check_out(turn, sandbox, checkout, &head, err);
    if ((lent && sandbox_set_access(sandbox, GRANTS_MEMBER, NULL, r < 0 ? &second : err) < 0) ||
        r < 0)
        return error_code(err);
    *ret = take_ptr(&head);
    return 0;
}
