/* clone, commit and push. */
#include "base/text.h"
#include "sandbox/git/run.h"
#include "sandbox/tools/runners.h"

#include <limits.h>

#define URL_MAX (8 * KIB)

/* Adds `branch` and `commit`, either of which may be null, to `reply`, which it takes over. */
static int reply_with_head(struct git *git, json_t *reply, json_t **ret, struct error *err)
{
    static const struct git_step branch_step = {
        { "symbolic-ref", "--quiet", "--short", "HEAD" },
        .may_say_no = true,
    };
    static const struct git_step commit_step = {
        { "rev-parse", "--quiet", "--verify", "HEAD" },
        .may_say_no = true,
    };
    cleanup(json_done) json_t *owned = reply;
    cleanup(json_done) json_t *branch = NULL;
    cleanup(json_done) json_t *commit = NULL;
    if (git_ask(git, &branch_step, &branch, err) < 0 ||
        git_ask(git, &commit_step, &commit, err) < 0)
        return error_code(err);
    if (json_object_set(owned, "branch", branch) < 0 ||
        json_object_set(owned, "commit", commit) < 0)
        return error_memory(err);
    *ret = take_ptr(&owned);
    return 0;
}

/* The directory that git itself would choose. */
static int name_from_url(const char *url, char ret[static NAME_MAX + 1], struct error *err)
{
    static const char *const endings[] = { "/", ".git", "/" };
    size_t end = strlen(url);
    for (size_t i = 0; i < ARRAY_LEN(endings); i++) {
        size_t len = strlen(endings[i]);
        end -= end >= len && memcmp(url + end - len, endings[i], len) == 0 ? len : 0;
    }
    size_t start = end;
    while (start > 0 && !strchr("/:", url[start - 1]))
        start--;
    if (!text_format(ret, NAME_MAX + 1, "%.*s", (int)(end - start), url + start) ||
        ret[strspn(ret, ".")] == '\0')
        return error_set(err, EINVAL, "path is required: url does not end in a name");
    return 0;
}

int git_clone(struct sandbox *sandbox, maybe_unused const struct tool *tool, const json_t *request,
              json_t **ret, struct error *err)
{
    cleanup(git_done) struct git git = git_begin(sandbox, request);
    cleanup(buf_done) struct buf url = { .limit = URL_MAX };
    const char *path = take_ptr(&git.dir), *branch = git_text(&git, "branch");
    char name[NAME_MAX + 1], depth[32];
    if (git_use_url(&git, git_text(&git, "url"), &url, err) < 0 ||
        (!path && name_from_url(url.data, name, err) < 0))
        return error_code(err);
    path = path ? path : name;
    json_int_t commits = json_int(request, "depth");
    text_format(depth, sizeof(depth), "--depth=%lld", commits);

    /* Without --no-local, a clone of a path would ignore the depth. */
    struct git_step clone = { { "clone", "--quiet", commits ? depth : NULL,
                                commits ? "--no-local" : NULL, branch ? "--branch" : NULL, branch,
                                "--", url.data, path } };
    if (git_run(&git, &clone, err) < 0)
        return error_code(err);
    git.dir = path;
    return reply_with_head(&git, json_pack("{s:s}", "path", path), ret, err);
}

/* The request's value comes first, then git's own setting, then ours. */
static int set_identity(struct git *git, struct error *err)
{
    static const struct {
        const char *field, *setting, *variable, *fallback;
    } parts[] = {
        { "author_name", "user.name", "NAME", "bothy" },
        { "author_email", "user.email", "EMAIL", "bothy@localhost" },
    };
    /* Where git has an identity from anywhere, also from the sandbox's variables, it stands. */
    static const struct git_step known = { { "-c", "user.useConfigOnly=true", "var",
                                             "GIT_AUTHOR_IDENT" } };
    int r = git_run(git, &known, err);
    if (r < 0 && r != -EREMOTEIO)
        return r;
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        const char *value = git_text(git, parts[i].field);
        struct git_step look_up = { { "config", parts[i].setting }, .may_say_no = true };
        int unset = value || r == 0 ? 0 : git_run(git, &look_up, err);
        if (unset < 0)
            return unset;
        value = unset ? parts[i].fallback : value;
        if (value && (git_set(git, err, "GIT_AUTHOR_%s=%s", parts[i].variable, value) < 0 ||
                      git_set(git, err, "GIT_COMMITTER_%s=%s", parts[i].variable, value) < 0))
            return error_code(err);
    }
    return 0;
}

int git_commit(struct sandbox *sandbox, maybe_unused const struct tool *tool, const json_t *request,
               json_t **ret, struct error *err)
{
    cleanup(git_done) struct git git = git_begin(sandbox, request);
    const json_t *paths = json_object_get(request, "paths");
    bool staged = git_flag(&git, "staged");
    if (paths && (staged || json_array_size(paths) == 0))
        return error_set(err, EINVAL, "paths must not %s",
                         staged ? "come with staged" : "be empty");

    struct git_step add = { { "add", "--all", "--" }, paths };
    struct git_step commit = {
        { "commit", "--quiet", "--file=-", git_flag(&git, "allow_empty") ? "--allow-empty" : NULL,
          "--" },
        paths,
        .input = git_text(&git, "message"),
        .explains = true,
    };
    if ((!staged && git_run(&git, &add, err) < 0) || set_identity(&git, err) < 0 ||
        git_run(&git, &commit, err) < 0)
        return error_code(err);
    return reply_with_head(&git, json_object(), ret, err);
}

/* Finds the line "FLAG <tab> FROM:TO <tab> SUMMARY". NULL if there is none. */
static json_t *describe_push(const char *report)
{
    static const char flags[] = " +*=";
    static const char *const results[] = { "updated", "forced", "created", "up_to_date" };
    for (const char *line = report, *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        const char *flag = strchr(flags, *line), *to = text_after(line + 1, "\tHEAD:");
        if (flag && to)
            return json_pack("{s:o, s:s}", "ref", json_lossy(to, strcspn(to, "\t\n")), "result",
                             results[flag - flags]);
    }
    return NULL;
}

int git_push(struct sandbox *sandbox, maybe_unused const struct tool *tool, const json_t *request,
             json_t **ret, struct error *err)
{
    cleanup(git_done) struct git git = git_begin(sandbox, request);
    cleanup(buf_done) struct buf remote = { .limit = URL_MAX };
    const char *branch = git_text(&git, "branch");
    char refspec[PATH_MAX] = "HEAD";
    if (branch && (strpbrk(branch, ":*") ||
                   !text_format(refspec, sizeof(refspec), "HEAD:refs/heads/%s", branch)))
        return error_set(err, EINVAL, "branch must be the name of a branch");
    if (git_use_url(&git, git_text(&git, "remote"), &remote, err) < 0)
        return error_code(err);

    struct git_step push = {
        { "push", "--porcelain", git_flag(&git, "force") ? "--force" : NULL,
          git_flag(&git, "set_upstream") ? "--set-upstream" : NULL, "--", remote.data, refspec },
        .explains = true,
    };
    if (git_run(&git, &push, err) < 0)
        return error_code(err);
    json_t *reply = describe_push(buf_str(&git.out));
    if (!reply)
        return error_set(err, EREMOTEIO, "git push did not say what it had done");
    return reply_with_head(&git, reply, ret, err);
}
