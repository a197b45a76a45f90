/* What is in checkpoints: diffs, single files, exports, imports and images. */
#include "api/fields.h"
#include "api/handlers/checkpoints.h"
#include "api/handlers/transfers.h"
#include "api/workspace_path.h"
#include "base/text.h"
#include "image/image.h"

#define EXCLUDES_MAX 1024

static const char *parameter(const json_t *query, const char *name, const char *otherwise)
{
    return *json_text(query, name) ? json_text(query, name) : otherwise;
}

static int find_side(struct call *call, struct sandbox *sandbox, const char *wanted,
                     struct checkpoint **ret, struct error *err)
{
    if (streq(wanted, CHECKPOINT_NOW))
        return checkpoint_create_hidden(sandbox, false, ret, err);
    return checkpoint_find(call->engine, call->tenant, sandbox_id(sandbox), wanted, ret, err);
}

static int find_old_side(struct call *call, struct sandbox *sandbox, const char *wanted,
                         struct checkpoint **ret, struct error *err)
{
    if (!wanted)
        return checkpoint_find_last(sandbox, ret, err);
    return streq(wanted, CHECKPOINT_IMAGE) ? 0 : find_side(call, sandbox, wanted, ret, err);
}

/* Cuts `lines` up in place. */
static int split_globs(char *lines, const char *ret[static EXCLUDES_MAX + 1], struct error *err)
{
    size_t count = 0;
    for (char *rest = NULL; (ret[count] = strtok_r(count ? NULL : lines, "\n", &rest));)
        if (count++ == EXCLUDES_MAX)
            return error_set(err, EINVAL, "exclude has more than %d globs", EXCLUDES_MAX);
    return 0;
}

int handle_diff(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *query = NULL, *diff = NULL;
    char path[PATH_MAX];
    const char *exclude[EXCLUDES_MAX + 1];
    struct diff_scope scope = { path, exclude };
    static const char *const names[] = { "from", "to", "path", "exclude", "names_only", NULL };
    if (call_read_query(call, names, &query, err) < 0 ||
        call_query_flag(call, "names_only", &scope.names_only, err) < 0 ||
        path_fold(SANDBOX_WORKSPACE, parameter(query, "path", "/"), path, err) < 0)
        return error_code(err);
    cleanup(mem_done) char *globs = strdup(json_text(query, "exclude"));
    if (!globs)
        return error_memory(err);
    if (split_globs(globs, exclude, err) < 0)
        return error_code(err);
    call_note(call, "%s", path);
    const char *old = parameter(query, "from", NULL), *new = parameter(query, "to", CHECKPOINT_NOW);
    if (streq(new, CHECKPOINT_IMAGE))
        return error_set(err, EINVAL, "only from can be " CHECKPOINT_IMAGE);
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(checkpoint_done) struct checkpoint *from = NULL, *to = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        find_old_side(call, sandbox, old, &from, err) < 0 ||
        find_side(call, sandbox, new, &to, err) < 0 ||
        checkpoint_diff(from, to, &scope, &diff, err) < 0)
        return error_code(err);
    old = !from ? CHECKPOINT_IMAGE : old && streq(old, CHECKPOINT_NOW) ? old : from->row.id;
    new = streq(new, CHECKPOINT_NOW) ? new : to->row.id;
    if (json_object_update_new(diff, json_pack("{s:s, s:s}", "from", old, "to", new)) < 0)
        return error_memory(err);
    http_respond_json(call->request, 200, take_ptr(&diff));
    return 0;
}

static void begin_download(void *request, uint64_t size)
{
    /* A browser must never run a sandbox's file as a page of this origin. */
    http_add_header(request, "X-Content-Type-Options", "nosniff");
    http_stream_begin(request, 200, "application/octet-stream", size);
}

static int send_piece(void *request, const char *data, size_t len, struct error *err)
{
    return http_stream_send(request, data, len, err);
}

static int send_file(struct call *call, const struct checkpoint *checkpoint, const char *path,
                     struct error *err)
{
    const struct checkpoint_sink sink = { begin_download, send_piece, call->request };
    if (checkpoint_read(checkpoint, path, &sink, err) < 0)
        return error_code(err);
    return http_stream_end(call->request, NULL, 0, err);
}

int respond_with_old_file(struct call *call, const char *id_or_name, const char *path,
                          struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        checkpoint_find(call->engine, call->tenant, sandbox_id(sandbox), id_or_name, &checkpoint,
                        err) < 0)
        return error_code(err);
    return send_file(call, checkpoint, path, err);
}

int handle_checkpoint_file(struct call *call, struct error *err)
{
    char path[PATH_MAX];
    if (!text_format(path, sizeof(path), "/%s", call_param(call, "path")))
        return error_set(err, ENAMETOOLONG, "a path may be %d bytes at most", PATH_MAX - 1);
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (call_find_checkpoint(call, &checkpoint, err) < 0)
        return error_code(err);
    call_note(call, "%s %s", checkpoint->row.id, path);
    return send_file(call, checkpoint, path, err);
}

int handle_checkpoint_export(struct call *call, struct error *err)
{
    const struct checkpoint_sink sink = { begin_download, send_piece, call->request };
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (call_find_checkpoint(call, &checkpoint, err) < 0 ||
        checkpoint_export(checkpoint, &sink, err) < 0)
        return error_code(err);
    return http_stream_end(call->request, NULL, 0, err);
}

int handle_checkpoint_import(struct call *call, struct error *err)
{
    uint64_t expires_s = 0;
    if (call_query_count(call, "expires_s", SECONDS_MAX, &expires_s, err) < 0)
        return error_code(err);
    const struct checkpoint_upload upload = {
        .tenant = call->tenant,
        .source = body_source,
        .context = call->request,
        .allowed = { (uint64_t)call->settings->max_upload_mb * MIB, IMAGE_ENTRIES_MAX },
        .expires_s = (uint32_t)expires_s,
    };
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (checkpoint_import(call->engine, &upload, &checkpoint, err) < 0)
        return error_code(err);
    call_note(call, "%s", checkpoint->row.id);
    http_respond_json(call->request, 200, checkpoint_describe(&checkpoint->row));
    return 0;
}

int handle_checkpoint_image(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    const char *wanted = NULL;
    if (call_read_object(call, &body, err) < 0 || field_text(body, "name", &wanted, err) < 0)
        return error_code(err);
    if (!wanted)
        return error_set(err, EINVAL, "name is required: what to call the image");
    char name[IMAGE_NAME_SIZE];
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    json_t *image = NULL;
    if (image_name_parse(wanted, true, name, err) < 0 ||
        call_find_checkpoint(call, &checkpoint, err) < 0 ||
        checkpoint_to_image(checkpoint, name, err) < 0 ||
        image_describe(call->engine, call->tenant, name, &image, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, image);
    return 0;
}
