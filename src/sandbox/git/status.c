/* Reads `git status --porcelain=v2`. */
#include "base/text.h"
#include "sandbox/git/run.h"
#include "sandbox/tools/runners.h"

static json_t *text_unless(const char *text, const char *none)
{
    return streq(text, none) ? json_null() : json_lossy(text, strlen(text));
}

static int read_header(const char *line, json_t *reply)
{
    const char *value;
    if ((value = text_after(line, "# branch.oid ")))
        return json_object_set_new(reply, "commit", text_unless(value, "(initial)"));
    if ((value = text_after(line, "# branch.head ")))
        return json_object_set_new(reply, "branch", text_unless(value, "(detached)"));
    if ((value = text_after(line, "# branch.upstream ")))
        return json_object_set_new(reply, "upstream", text_unless(value, ""));
    if (!(value = text_after(line, "# branch.ab +")))
        return 0;
    char *rest;
    json_int_t ahead = strtoll(value, &rest, 10);
    json_int_t behind = (value = text_after(rest, " -")) ? strtoll(value, NULL, 10) : 0;
    return json_object_set_new(reply, "ahead", json_integer(ahead)) |
           json_object_set_new(reply, "behind", json_integer(behind));
}

/* What follows the columns of a record of this kind. NULL if it is malformed. */
static const char *path_of(const char *record)
{
    int columns = *record == '?'   ? 1
                  : *record == '1' ? 8
                  : *record == '2' ? 9
                  : *record == 'u' ? 10
                                   : 0;
    const char *at = columns ? record : NULL;
    while (columns-- > 0 && (at = strchr(at, ' ')))
        at++;
    return at;
}

static json_t *describe_file(const char *record, const char *path, const char *from)
{
    const char *letters = *record == '?' ? ".?" : *record == 'u' ? "UU" : record + 2;
    return json_pack("{s:o, s:s, s:s, s:o*}", "path", json_lossy(path, strlen(path)), "staged",
                     git_change_name(letters[0]), "unstaged", git_change_name(letters[1]), "from",
                     from ? json_lossy(from, strlen(from)) : NULL);
}

int git_status(struct sandbox *sandbox, maybe_unused const struct tool *tool, const json_t *request,
               json_t **ret, struct error *err)
{
    static const struct git_step status = {
        { "status", "--porcelain=v2", "--branch", "--untracked-files=all", "-z" },
    };
    cleanup(git_done) struct git git = git_begin(sandbox, request);
    if (git_run(&git, &status, err) < 0)
        return error_code(err);

    cleanup(json_done) json_t *files = json_array();
    cleanup(json_done) json_t *reply = json_pack("{s:n, s:n, s:n, s:i, s:i}", "branch", "commit",
                                                 "upstream", "ahead", 0, "behind", 0);
    size_t at = 0;
    const char *record;
    while ((record = git_next_field(&git, &at)) && json_array_size(files) < GIT_FILES_MAX) {
        const char *path = path_of(record),
                   *from = *record == '2' ? git_next_field(&git, &at) : NULL;
        if (!path && *record != '#')
            return error_set(err, EREMOTEIO, "git status gave a malformed line");
        if ((path ? json_array_append_new(files, describe_file(record, path, from))
                  : read_header(record, reply)) < 0)
            return error_memory(err);
    }
    bool truncated = record || git.out.error;
    if (json_object_update_new(reply, json_pack("{s:b, s:O, s:b}", "clean",
                                                !truncated && json_array_size(files) == 0, "files",
                                                files, "truncated", truncated)) < 0)
        return error_memory(err);
    *ret = take_ptr(&reply);
    return 0;
}
