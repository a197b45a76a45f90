/* What a project's copy has changed. A path counts unless both sides ignore it. */
#include "base/base64.h"
#include "base/project.h"
#include "base/random.h"
#include "base/task_limits.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/project/project.h"

#define WORKSPACE "/workspace"
#define SNAPSHOT_S 3600 /* in case this program is killed */
#define LISTED_MAX 100000
#define EXCLUDES_MAX (4 * KIB)

struct survey {
    struct changes *changes;
    json_t *wanted;      /* a set of paths, with the directories above them */
    struct buf excludes; /* ignored directories, one a line */
    size_t bytes;
};

static void survey_done(struct survey *survey)
{
    json_done(&survey->wanted);
    buf_done(&survey->excludes);
}

bool same_contents(const struct version *a, const struct version *b)
{
    return (a->mode & S_IFMT) == (b->mode & S_IFMT) && a->data.len == b->data.len &&
           memcmp(buf_str(&a->data), buf_str(&b->data), a->data.len) == 0;
}

/* Takes over `body`. */
static int ask(const struct remote *copy, const char *method, const char *path, json_t *body,
               json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *json = body;
    if (!json)
        return error_memory(err);
    return remote_json(copy, (struct call_request){ method, path, json, .patient = true }, ret,
                       err);
}

static int take_snapshot(struct changes *changes, struct error *err)
{
    cleanup(json_done) json_t *made = NULL;
    struct remote named; /* a checkpoint's id has the form of a sandbox's */
    if (ask(&changes->project->copy, "POST", "/checkpoints",
            json_pack("{s:i}", "expires_s", SNAPSHOT_S), &made, err) < 0 ||
        remote_from_json(&changes->project->server, made, &named, err) < 0)
        return error_code(err);
    text_copy(changes->snapshot, sizeof(changes->snapshot), named.id);
    return 0;
}

/* As the server spells it, which is lossy. */
static int want(struct survey *survey, const char *path, struct error *err)
{
    cleanup(buf_done) struct buf name = { .limit = (size_t)3 * PATH_MAX };
    utf8_add_lossy(&name, path, strlen(path));
    while (name.len && !name.error && !json_object_get(survey->wanted, name.data)) {
        if (json_object_set_new(survey->wanted, name.data, json_null()) < 0)
            return error_memory(err);
        const char *slash = strrchr(name.data, '/');
        buf_truncate(&name, slash ? (size_t)(slash - name.data) : 0);
    }
    return buf_check(&name, err);
}

static int list_wanted(struct survey *survey, struct error *err)
{
    const struct project *project = survey->changes->project;
    cleanup(json_done) json_t *found = NULL;
    json_t *request = json_pack("{s:s, s:i, s:[s,s,s]}", "path", WORKSPACE, "limit", LISTED_MAX,
                                "exclude", "__pycache__", ".venv", PACKAGES);
    if (ask(&project->copy, "POST", "/tools/find", request, &found, err) < 0)
        return error_code(err);
    if (json_flag(found, "truncated"))
        return error_set(err, EFBIG, "the copy has too many files that git does not ignore");
    const json_t *skipped = json_array_get(json_object_get(found, "skipped"), 0);
    if (skipped)
        return error_set(err, EIO, "%s cannot be listed in the copy: %s",
                         json_text(skipped, "path"), json_text(skipped, "reason"));
    size_t i;
    json_t *entry;
    json_array_foreach(json_object_get(found, "entries"), i, entry) {
        const char *path = text_after(json_text(entry, "path"), WORKSPACE "/");
        if (path && want(survey, path, err) < 0)
            return error_code(err);
    }
    for (i = 0; i < project->dir.count; i++)
        if (want(survey, project->dir.entries[i].path, err) < 0)
            return error_code(err);
    return 0;
}

/* Returns whether it found another ignored directory, such as may hold thousands of changes. */
static bool exclude_ignored(struct survey *survey, const json_t *list)
{
    size_t before = survey->excludes.len, i;
    char last[PATH_MAX] = "";
    json_t *item;
    json_array_foreach(list, i, item) {
        const char *path = text_after(json_text(item, "path"), WORKSPACE "/");
        if (!path || !streq(json_text(item, "type"), "directory") || strpbrk(path, "*?[\\\n") ||
            json_object_get(survey->wanted, path) || (*last && text_after(path, last)) ||
            survey->excludes.len + strlen(path) >= EXCLUDES_MAX)
            continue;
        text_format(last, sizeof(last), "%s/", path);
        buf_addf(&survey->excludes, "%s\n", path);
    }
    return survey->excludes.len > before;
}

static int list_changes(struct survey *survey, json_t **ret, struct error *err)
{
    for (;;) {
        cleanup(buf_done) struct buf url = { .limit = REMOTE_URL_MAX };
        buf_adds(&url, "/diff?names_only=true&from=" PROJECT_BASE "&path=" WORKSPACE);
        query_add(&url, "to", survey->changes->snapshot);
        query_add(&url, "exclude", survey->excludes.data);
        cleanup(json_done) json_t *diff = NULL;
        struct call_request request = { "GET", url.data, .patient = true };
        if (buf_check(&url, err) < 0 ||
            remote_json(&survey->changes->project->copy, request, &diff, err) < 0)
            return error_code(err);
        if (!json_flag(diff, "truncated")) {
            *ret = json_incref(json_object_get(diff, "changes"));
            return 0;
        }
        if (!exclude_ignored(survey, json_object_get(diff, "changes")))
            return error_set(err, EFBIG, "the copy has too many changes that git does not ignore");
    }
}

/* Returns 1 for a path that may be written, and 0 for one in a repository's own files. */
static int check_path(const char *path, struct error *err)
{
    for (const char *name = path, *end = name; *end || end == path; name = end + 1) {
        end = strchrnul(name, '/');
        size_t len = (size_t)(end - name);
        if (len <= 2 && strspn(name, ".") >= len)
            return error_set(err, EPROTO, "the copy names the path \"%s\", which is not plain",
                             path);
        if (len == strlen(".git") && strncasecmp(name, ".git", len) == 0)
            return 0;
    }
    return 1;
}

static int download(struct survey *survey, const char *checkpoint, const char *path,
                    struct buf *out, struct error *err)
{
    cleanup(buf_done) struct buf url = { .limit = REMOTE_URL_MAX };
    buf_addf(&url, "/v1/checkpoints/%s/file" WORKSPACE "/", checkpoint);
    text_add_percent_encoded(&url, path);
    cleanup(call_done) struct call *call = NULL;
    if (buf_check(&url, err) < 0 ||
        call_open(&survey->changes->project->server, &(struct call_request){ "GET", url.data },
                  &call, err) < 0 ||
        call_response(call, err) < 0)
        return error_wrap(err, "read %s", path);
    const char *piece;
    ssize_t len;
    while ((len = call_read(call, &piece, err)) > 0) {
        if ((survey->bytes += (size_t)len) > TASK_SIZE_MAX)
            return error_set(err, EFBIG, "%s takes the changes past %zu MiB", path,
                             TASK_SIZE_MAX / MIB);
        buf_add(out, piece, (size_t)len);
    }
    return len < 0 ? error_wrap(err, "read %s", path) : buf_check(out, err);
}

static int read_version(struct survey *survey, const char *checkpoint, const char *path,
                        const json_t *side, struct version *ret, struct error *err)
{
    ret->data.limit = TASK_SIZE_MAX;
    if (streq(json_text(side, "type"), "file")) {
        ret->mode = S_IFREG | (strtoul(json_text(side, "mode"), NULL, 8) & ACCESSPERMS);
        return download(survey, checkpoint, path, &ret->data, err);
    }
    if (!streq(json_text(side, "type"), "symlink"))
        return 0;
    if (!*json_text(side, "target"))
        return error_set(err, EILSEQ, "the target of the link %s is not UTF-8", path);
    ret->mode = S_IFLNK | ACCESSPERMS;
    buf_adds(&ret->data, json_text(side, "target"));
    return buf_check(&ret->data, err);
}

static void change_done(struct change *change)
{
    mem_done(&change->path);
    buf_done(&change->old.data);
    buf_done(&change->new.data);
}

/* Two checkpoints, and what paths start with in a list of their differences. */
struct ends {
    const char *old, *new, *prefix;
};

static int add_change(struct survey *survey, const struct ends *ends, const json_t *item,
                      struct error *err)
{
    const char *shown = json_text(item, "path"), *encoded = json_text(item, "path_base64");
    if (survey->wanted && !json_object_get(survey->wanted, text_after(shown, ends->prefix) ?: ""))
        return 0;
    cleanup(buf_done) struct buf exact = { .limit = PATH_MAX };
    if (base64_decode(&exact, encoded, strlen(encoded), err) < 0)
        return error_code(err);
    const char *path = text_after(*encoded ? buf_str(&exact) : shown, ends->prefix) ?: "";
    int r = check_path(path, err);
    if (r == 0)
        complain("leaving out %s: it is a repository's own", path);
    if (r <= 0)
        return r;

    struct changes *changes = survey->changes;
    struct change *change = &changes->items[changes->count++];
    *change = (struct change){ strdup(path) };
    if (!change->path)
        return error_memory(err);
    if (read_version(survey, ends->old, path, json_object_get(item, "old"), &change->old, err) <
            0 ||
        read_version(survey, ends->new, path, json_object_get(item, "new"), &change->new, err) < 0)
        return error_code(err);
    if (change->old.mode == change->new.mode && same_contents(&change->old, &change->new))
        change_done(&changes->items[--changes->count]);
    return 0;
}

static int add_all(struct survey *survey, const struct ends *ends, const json_t *list,
                   struct error *err)
{
    if (!(survey->changes->items = calloc(json_array_size(list) + 1, sizeof(struct change))))
        return error_memory(err);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (add_change(survey, ends, json_array_get(list, i), err) < 0)
            return error_code(err);
    return 0;
}

static int find_base(const struct project *project, struct remote *ret, struct error *err)
{
    if (!*project->copy.id)
        return error_set(err, ENOENT, "%s has no copy; `bothy mcp --dir` makes one", project->path);
    cleanup(json_done) json_t *base = NULL;
    struct call_request request = { "GET", "/checkpoints/" PROJECT_BASE };
    if (remote_json(&project->copy, request, &base, err) < 0)
        return error_wrap(err, "the copy %s", project->name);
    return remote_from_json(&project->server, base, ret, err);
}

int changes_read(const struct project *project, struct changes *changes, struct error *err)
{
    changes->project = project;
    cleanup(survey_done) struct survey survey = { changes, json_object(),
                                                  .excludes.limit = EXCLUDES_MAX };
    cleanup(json_done) json_t *list = NULL;
    struct remote base = { 0 };
    if (find_base(project, &base, err) < 0 || take_snapshot(changes, err) < 0 ||
        list_wanted(&survey, err) < 0 || list_changes(&survey, &list, err) < 0)
        return error_code(err);
    return add_all(&survey, &(struct ends){ base.id, changes->snapshot, WORKSPACE "/" }, list, err);
}

int changes_of_report(const struct project *project, const json_t *report, struct changes *changes,
                      struct error *err)
{
    changes->project = project;
    const json_t *checkpoints = json_object_get(report, "checkpoints");
    const struct ends ends = { json_text(checkpoints, "before"), json_text(checkpoints, "after"),
                               "" };
    if (!id_valid(ends.old) || !id_valid(ends.new))
        return error_set(err, EPROTO, "the report does not name its checkpoints");
    return add_all(&(struct survey){ changes }, &ends, json_object_get(report, "changes"), err);
}

int changes_settle(struct changes *changes, struct error *err)
{
    const struct remote *copy = &changes->project->copy;
    char path[REMOTE_PATH_SIZE];
    text_format(path, sizeof(path), "/checkpoints/%s", changes->snapshot);
    changes->snapshot[0] = '\0';
    /* The old base stays in the history, to go back to. */
    if (ask(copy, "PATCH", "/checkpoints/" PROJECT_BASE, json_pack("{s:s}", "name", ""), NULL,
            err) < 0)
        return error_code(err);
    return ask(copy, "PATCH", path, json_pack("{s:s, s:i}", "name", PROJECT_BASE, "expires_s", 0),
               NULL, err);
}

void changes_done(struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        change_done(&changes->items[i]);
    mem_done(&changes->items);
    if (!*changes->snapshot)
        return;
    char path[REMOTE_PATH_SIZE];
    text_format(path, sizeof(path), "/checkpoints/%s", changes->snapshot);
    struct error err;
    if (remote_json(&changes->project->copy, (struct call_request){ "DELETE", path }, NULL, &err) <
        0)
        complain("the checkpoint %s is left to expire: %s", changes->snapshot, err.message);
}
