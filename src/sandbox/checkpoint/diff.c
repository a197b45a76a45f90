/* The jail's list of changes, as JSON and as a patch. */
#include "base/diff.h"
#include "base/base64.h"
#include "base/glob.h"
#include "base/text.h"
#include "sandbox/cache/cache.h"
#include "sandbox/checkpoint/internal.h"
#include "wire/checkpoint.h"
#include "wire/fields.h"

#include <limits.h>
#include <sys/stat.h>

#define PATHS_MAX (8 * MIB) /* in all: a few very deep ones can be as large as many */

struct report {
    const struct diff_scope *scope;
    json_t *changes;
    size_t path_bytes;
    struct buf notes; /* these go first, where `git apply` takes them for a commit's message */
    struct buf patch;
    bool truncated;
};

static void report_done(struct report *report)
{
    json_done(&report->changes);
    buf_done(&report->notes);
    buf_done(&report->patch);
}

struct side {
    uint32_t mode; /* 0 if there is nothing on this side */
    json_int_t owner, group, size;
    struct field content; /* `data` is NULL if it was not sent */
};

/* `first` is the tag of its mode, which the others follow in one order. */
static struct side read_side(const struct frame *frame, uint32_t first)
{
    struct side side = {
        .mode = (uint32_t)field_get_number(frame, first),
        .owner = (json_int_t)field_get_number(frame, first + CHANGE_OLD_OWNER - CHANGE_OLD_MODE),
        .group = (json_int_t)field_get_number(frame, first + CHANGE_OLD_GROUP - CHANGE_OLD_MODE),
        .size = (json_int_t)field_get_number(frame, first + CHANGE_OLD_SIZE - CHANGE_OLD_MODE),
    };
    if (!field_next(frame, first + CHANGE_OLD_CONTENT - CHANGE_OLD_MODE, &side.content))
        side.content = (struct field){ 0 };
    return side;
}

static const char *type_name(uint32_t mode)
{
    return S_ISREG(mode)   ? "file"
           : S_ISDIR(mode) ? "directory"
           : S_ISLNK(mode) ? "symlink"
                           : "other";
}

static json_t *describe_side(const struct side *side)
{
    if (!side->mode)
        return json_null();
    char mode[8];
    text_format(mode, sizeof(mode), "%04o", side->mode & ALLPERMS);
    json_t *target = S_ISLNK(side->mode) ? json_string(side->content.data) : NULL;
    return json_pack("{s:s, s:s, s:I, s:I, s:I, s:o*}", "type", type_name(side->mode), "mode", mode,
                     "uid", side->owner, "gid", side->group, "size", side->size, "target", target);
}

static bool git_tracks(const struct side *side)
{
    return S_ISREG(side->mode) || S_ISLNK(side->mode);
}

static struct diff_side for_git(const struct side *side)
{
    return (struct diff_side){ git_tracks(side) ? side->mode : 0,
                               side->content.data ? side->content.data : "" };
}

/* Why a patch cannot show this side, or NULL. */
static const char *obstacle(const struct side *side)
{
    const struct field *content = &side->content;
    if (!git_tracks(side))
        return NULL;
    if (!content->data)
        return side->size > 0 ? "too_large" : NULL;
    bool is_text = strlen(content->data) == content->len && utf8_valid(content->data, content->len);
    return is_text ? NULL : "binary";
}

/* git refuses a whole patch that touches a repository's own files. */
static bool in_repository(const char *name)
{
    for (const char *at = name; (at = strcasestr(at, ".git")); at++)
        if ((at == name || at[-1] == '/') && (at[4] == '/' || at[4] == '\0'))
            return true;
    return false;
}

/* From the directory that was asked for or, if that was a file, from the one that holds it. */
static const char *name_in_patch(const struct report *report, const char *path)
{
    const char *rest = text_after(path, report->scope->path);
    return rest && *rest ? rest + strspn(rest, "/") : strrchr(path, '/') + 1;
}

static void add_note(struct report *report, const char *name, const char *why)
{
    bool binary = streq(why, "binary");
    size_t before = report->notes.len;
    buf_adds(&report->notes, binary ? "Binary file " : "File ");
    diff_write_name(&report->notes, "", name);
    buf_adds(&report->notes, binary ? " differs\n" : " differs, and is too large to show\n");
    if (report->notes.error == EFBIG) { /* the list of changes still has it */
        buf_truncate(&report->notes, before);
        report->notes.error = 0;
    }
}

/* Returns why the patch lacks the change, or NULL. */
static const char *add_to_patch(struct report *report, const char *path, const struct side *old,
                                const struct side *new, bool same_content)
{
    const char *name = name_in_patch(report, path);
    if (report->scope->names_only || (!git_tracks(old) && !git_tracks(new)))
        return NULL;
    if (in_repository(name))
        return "git_directory";
    const char *why = same_content ? NULL : obstacle(old) ? obstacle(old) : obstacle(new);
    if (why) {
        add_note(report, name, why);
        return why;
    }
    size_t before = report->patch.len;
    diff_write_git(&report->patch, name, for_git(old), for_git(new));
    if (report->patch.error != EFBIG)
        return NULL;
    buf_truncate(&report->patch, before);
    report->patch.error = 0;
    report->truncated = true;
    return "diff_full";
}

/* NULL for a path that JSON can carry as it is. */
static json_t *exact_path(const char *path)
{
    if (utf8_valid(path, strlen(path)))
        return NULL;
    cleanup(buf_done) struct buf text = { .limit = BASE64_LEN(PATHS_MAX) };
    base64_encode(&text, path, strlen(path));
    return json_string(buf_str(&text));
}

static int add_change(struct report *report, const char *path, const struct frame *frame,
                      struct error *err)
{
    struct side old = read_side(frame, CHANGE_OLD_MODE), new = read_side(frame, CHANGE_NEW_MODE);
    const char *omitted =
        add_to_patch(report, path, &old, &new, field_get_number(frame, CHANGE_SAME_CONTENT));
    /* clang-format off */
    json_t *change = json_pack("{s:o, s:o*, s:s, s:s, s:o, s:o, s:s*}",
                               "path", json_lossy(path, strlen(path)),
                               "path_base64", exact_path(path),
                               "status", !old.mode ? "added" : !new.mode ? "deleted" : "modified",
                               "type", type_name(new.mode ? new.mode : old.mode),
                               "old", describe_side(&old),
                               "new", describe_side(&new),
                               "omitted", omitted);
    /* clang-format on */
    return json_array_append_new(report->changes, change) < 0 ? error_memory(err) : 0;
}

static bool is_excluded(const struct report *report, const char *path)
{
    for (const char *const *glob = report->scope->exclude; glob && *glob; glob++)
        if (glob_covers(*glob, name_in_patch(report, path)))
            return true;
    return false;
}

/* Returns 0 at the end. */
static int next_change(struct jail_stream *stream, struct frame *ret, const char **ret_path,
                       struct error *err)
{
    int r = jail_stream_next(stream, ret, NULL, err);
    if (r <= 0)
        return r;
    *ret_path = field_get_text(ret, CHANGE_PATH);
    if (ret->type != CHECKPOINT_CHANGE || !*ret_path || **ret_path != '/')
        return error_set(err, EPROTO, "bothy-jail sent a malformed change");
    return 1;
}

static int read_changes(struct jail_stream *stream, struct report *report, struct error *err)
{
    struct frame frame;
    const char *path = NULL;
    int r;
    while ((r = next_change(stream, &frame, &path, err)) > 0) {
        if (is_excluded(report, path))
            continue;
        report->path_bytes += strlen(path);
        if (json_array_size(report->changes) == DIFF_CHANGES_MAX ||
            report->path_bytes > PATHS_MAX) {
            report->truncated = true;
            return 0;
        }
        if (add_change(report, path, &frame, err) < 0)
            return error_code(err);
    }
    return r;
}

static bool same_image(const struct checkpoint_row *a, const struct checkpoint_row *b)
{
    return streq(a->layer, b->layer) && (*a->layer || streq(a->image, b->image));
}

static int ask(const struct checkpoint *from, const struct checkpoint *to,
               const struct diff_scope *scope, struct jail_stream *ret, struct error *err)
{
    if (from && !same_image(&from->row, &to->row))
        return error_set(err, EINVAL, "the two sides lie on different images (%s and %s)",
                         from->row.image, to->row.image);
    struct jail_request request;
    if (checkpoint_request(to, JAIL_CHANGES, &request, err) < 0 ||
        (from && cache_fill(to->engine, "", from->row.id, err) < 0))
        return error_code(err);
    text_copy(request.base, sizeof(request.base), from ? from->row.id : "");
    cleanup(buf_done) struct buf question = { .limit = (size_t)2 * PATH_MAX };
    field_add_text(&question, CHANGE_PATH, scope->path);
    field_add_number(&question, CHANGE_CONTENT_MAX, scope->names_only ? 0 : DIFF_FILE_MAX);
    return jail_stream_open(to->engine, &request, &question, ret, err);
}

static struct checkpoint_side in_brief(const struct frame *frame, uint32_t first)
{
    struct side side = read_side(frame, first);
    return (struct checkpoint_side){ side.mode, (uint64_t)side.size,
                                     S_ISLNK(side.mode) ? side.content.data : NULL };
}

int checkpoint_compare(const struct checkpoint *from, const struct checkpoint *to, const char *path,
                       checkpoint_visitor *visit, void *context, struct error *err)
{
    cleanup(jail_stream_done) struct jail_stream stream = JAIL_STREAM_NONE;
    if (ask(from, to, &(struct diff_scope){ path, .names_only = true }, &stream, err) < 0)
        return error_code(err);
    struct frame frame;
    struct checkpoint_change change = { 0 };
    int r;
    while ((r = next_change(&stream, &frame, &change.path, err)) > 0) {
        change.old = in_brief(&frame, CHANGE_OLD_MODE);
        change.new = in_brief(&frame, CHANGE_NEW_MODE);
        change.same_content = field_get_number(&frame, CHANGE_SAME_CONTENT);
        if (visit(&change, context, err) < 0)
            return error_code(err);
    }
    return checkpoint_expected(r, err);
}

int checkpoint_diff(const struct checkpoint *from, const struct checkpoint *to,
                    const struct diff_scope *scope, json_t **ret, struct error *err)
{
    cleanup(jail_stream_done) struct jail_stream stream = JAIL_STREAM_NONE;
    cleanup(report_done) struct report report = { scope, json_array(), .notes.limit = DIFF_TEXT_MAX,
                                                  .patch.limit = DIFF_TEXT_MAX };
    if (ask(from, to, scope, &stream, err) < 0 ||
        checkpoint_expected(read_changes(&stream, &report, err), err) < 0 ||
        buf_check(&report.notes, err) < 0 || buf_check(&report.patch, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:O, s:s+, s:b}", "changes", report.changes, "diff", buf_str(&report.notes),
                     buf_str(&report.patch), "truncated", report.truncated);
    return *ret ? 0 : error_memory(err);
}
