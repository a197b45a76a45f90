#include "base/base64.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/git/run.h"
#include "sandbox/tools/runners.h"

/* Git shows only the files that its index knows, so new ones are added to a copy of it. */
struct scratch_index {
    const struct git *git;
    char path[64]; /* empty until there may be a file */
};

static int call_builtin(const struct git *git, const char *name, json_t *request, struct error *err)
{
    cleanup(json_done) json_t *owned = request;
    cleanup(json_done) json_t *reply = NULL;
    const char *user = git_text(git, "user");
    if (!owned || (user && json_object_set_new(owned, "user", json_string(user)) < 0))
        return error_memory(err);
    return tool_call(git->sandbox, tool_named(name), owned, &reply, err);
}

static void scratch_index_done(struct scratch_index *index)
{
    struct error ignored; /* at worst a file stays in the sandbox's /tmp */
    if (index->path[0])
        call_builtin(index->git, "delete", json_pack("{s:s}", "path", index->path), &ignored);
}

static int add_new_files(struct git *git, struct scratch_index *index, struct error *err)
{
    static const struct git_step locate = { { "rev-parse", "--absolute-git-dir" } };
    static const struct git_step add = { { "add", "--all", "--intent-to-add" } };
    cleanup(json_done) json_t *dir = NULL;
    if (git_ask(git, &locate, &dir, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *real = json_sprintf("%s/index", json_string_value(dir));
    int r = call_builtin(git, "stat", json_pack("{s:O}", "path", real), err);
    if (r < 0 && r != -ENOENT) /* a new repository has none */
        return r;

    char id[ID_SIZE];
    random_id(id);
    text_format(index->path, sizeof(index->path), "/tmp/bothy-index-%s", id);
    /* With its time, by which git knows the entries that are too fresh to be trusted. */
    const char *const copy[] = { "cp", "-p", "--", json_string_value(real), index->path, NULL };
    if ((r == 0 && git_run_other(git, copy, err) < 0) ||
        git_set(git, err, "GIT_INDEX_FILE=%s", index->path) < 0)
        return error_code(err);
    return git_run(git, &add, err);
}

/* Before the first commit, everything is new. */
static int find_base(struct git *git, json_t **ret, struct error *err)
{
    static const struct git_step head = {
        { "rev-parse", "--quiet", "--verify", "HEAD" },
        .may_say_no = true,
    };
    static const struct git_step empty_tree = { { "hash-object", "-t", "tree", "--stdin" } };
    if ((*ret = json_incref(json_object_get(git->request, "base"))))
        return 0;
    if (git_ask(git, &head, ret, err) < 0)
        return error_code(err);
    return json_is_null(*ret) ? git_ask(git, &empty_tree, ret, err) : 0;
}

/* Reads ":MODE MODE ID ID LETTER", then the path, or the old and the new. */
static json_t *describe_file(const struct git *git, const char *record, size_t *at)
{
    const char *letter = strrchr(record, ' '), *from = NULL, *path = git_next_field(git, at);
    if (letter && (letter[1] == 'R' || letter[1] == 'C')) {
        from = path;
        path = git_next_field(git, at);
    }
    if (!letter || !path)
        return NULL;
    return json_pack("{s:o, s:s, s:o*}", "path", json_lossy(path, strlen(path)), "change",
                     git_change_name(letter[1]), "from",
                     from ? json_lossy(from, strlen(from)) : NULL);
}

/* Reads "ADDED <tab> DELETED <tab> PATH", where a rename's two paths follow in place of the one. */
static json_t *describe_counts(const struct git *git, const char *record, size_t *at)
{
    const char *deleted = strchr(record, '\t'), *path = deleted ? strchr(deleted + 1, '\t') : NULL;
    for (int i = 0; i < 2 && path && !path[1]; i++)
        git_next_field(git, at);
    bool binary = *record == '-';
    return !path ? NULL
                 : json_pack("{s:I, s:I, s:b}", "additions", strtoll(record, NULL, 10), "deletions",
                             strtoll(deleted, NULL, 10), "binary", binary);
}

/* The output lists the files, then their counts, and ends that with an empty field. */
static int read_files(const struct git *git, json_t *files, size_t *at, bool *truncated,
                      struct error *err)
{
    size_t counted = 0;
    for (const char *record; (record = git_next_field(git, at)) && *record;) {
        bool listing = *record == ':';
        cleanup(json_done) json_t *part =
            (listing ? describe_file : describe_counts)(git, record, at);
        if (!part)
            return git->out.error ? 0 : error_set(err, EREMOTEIO, "git diff gave a malformed line");
        json_t *file = listing ? NULL : json_array_get(files, counted++);
        if (!file && json_array_size(files) == GIT_FILES_MAX)
            *truncated = true;
        else if ((listing ? json_array_append(files, part) : json_object_update(file, part)) < 0)
            return error_set(err, EREMOTEIO,
                             "git diff gave counts for a file that it did not list");
    }
    return 0;
}

static int describe_diff(const struct git *git, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *files = json_array();
    size_t at = 0;
    bool truncated = git->out.error;
    if (read_files(git, files, &at, &truncated, err) < 0)
        return error_code(err);
    const char *patch = buf_str(&git->out) + at;
    size_t len = git->out.len - at;
    while (git->out.error && len > 0 && patch[len - 1] != '\n')
        len--;

    /* A patch of Latin-1 text must still apply. */
    bool text = utf8_valid(patch, len);
    cleanup(buf_done) struct buf encoded = { .limit = BASE64_LEN(len) };
    if (!text)
        base64_encode(&encoded, patch, len);
    *ret = json_pack("{s:O, s:s%, s:s, s:b}", "files", files, "patch", text ? patch : encoded.data,
                     text ? len : encoded.len, "encoding", text ? "utf-8" : "base64", "truncated",
                     truncated);
    return *ret ? 0 : error_memory(err);
}

int git_diff(struct sandbox *sandbox, maybe_unused const struct tool *tool, const json_t *request,
             json_t **ret, struct error *err)
{
    cleanup(git_done) struct git git = git_begin(sandbox, request);
    cleanup(scratch_index_done) struct scratch_index index = { &git };
    cleanup(json_done) json_t *base = NULL;
    bool staged = git_flag(&git, "staged");
    if (find_base(&git, &base, err) < 0 || (!staged && add_new_files(&git, &index, err) < 0))
        return error_code(err);

    char context[32];
    text_format(context, sizeof(context), "--unified=%lld", json_int(request, "context"));
    /* Whatever the repository's settings, the patch is one that `git apply` takes. */
    struct git_step diff = {
        { "diff", "--raw", "--numstat", "-z", "--binary", context, "--find-renames", "--no-color",
          "--no-ext-diff", "--no-textconv", "--no-relative", "--submodule=short", "--src-prefix=a/",
          "--dst-prefix=b/", staged ? "--cached" : NULL, json_string_value(base), "--" },
        json_object_get(request, "paths"),
    };
    return git_run(&git, &diff, err) < 0 ? error_code(err) : describe_diff(&git, ret, err);
}
