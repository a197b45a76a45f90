#include "api/handlers/repair_upload.h"

#include "api/fields.h"
#include "archive/tar.h"
#include "base/base64.h"
#include "base/text.h"

#define JSON_BODY_MAX (64 * MIB)
#define JSON_COPIES 3     /* its text, its tree and the parser's own buffer */
#define FILE_OVERHEAD 128 /* the memory for a file, beyond its path and contents */

struct upload {
    struct call *call;
    struct files files;
    struct task_room room;
    size_t bytes;
};

static void upload_done(struct upload *upload)
{
    files_done(&upload->files);
    task_room_done(&upload->room);
}

static int take_room(const struct call *call, struct task_room *room, size_t bytes,
                     struct error *err)
{
    return task_room_take(room, bytes, call->settings->repair.max_memory_mb * MIB, err);
}

/* Returns a file with room for `len` bytes; or NULL, with `err` filled. */
static struct file *add_file(struct upload *upload, const char *name, size_t len, struct error *err)
{
    char path[PATH_MAX];
    if (!path_tidy(name, path)) {
        error_format(err, EINVAL, "\"%.200s\" is not a relative path without \"..\"", name);
        return NULL;
    }
    if (len > TASK_SIZE_MAX - upload->bytes || upload->files.count == TASK_FILES_MAX) {
        error_format(err, EMSGSIZE, TASK_TOO_LARGE, path, TASK_FILES_MAX, TASK_SIZE_MAX / MIB);
        return NULL;
    }
    upload->bytes += len;
    if (take_room(upload->call, &upload->room, len + strlen(path) + FILE_OVERHEAD, err) < 0)
        return NULL;
    return files_append(&upload->files, path, len, err);
}

static int read_item(struct upload *upload, const json_t *item, struct error *err)
{
    const char *name = NULL, *encoding = "utf-8";
    const void *content = NULL;
    size_t len = 0;
    bool executable = false, link = false;
    if (field_text(item, "path", &name, err) < 0 ||
        field_text(item, "encoding", &encoding, err) < 0 ||
        field_bytes(item, "content", &content, &len, err) < 0 ||
        field_bool(item, "executable", &executable, err) < 0 ||
        field_bool(item, "symlink", &link, err) < 0)
        return error_code(err);
    if (!name || !content)
        return error_set(err, EINVAL, "a file needs a path and content");

    cleanup(buf_done) struct buf decoded = { .limit = len + 3 };
    if (streq(encoding, "base64")) {
        if (base64_decode(&decoded, content, len, err) < 0)
            return error_code(err);
        content = buf_str(&decoded);
        len = decoded.len;
    } else if (!streq(encoding, "utf-8")) {
        return error_set(err, EINVAL, "encoding must be utf-8 or base64");
    }
    struct file *file = add_file(upload, name, len, err);
    if (!file)
        return error_code(err);
    memcpy(file->data, content, len);
    file->executable = executable;
    file->link = link;
    return 0;
}

static int read_list(struct upload *upload, const json_t *list, struct error *err)
{
    if (!json_is_array(list) || json_array_size(list) > TASK_FILES_MAX)
        return error_set(err, EINVAL, "files must be a list of at most %d files", TASK_FILES_MAX);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (read_item(upload, json_array_get(list, i), err) < 0)
            return error_wrap(err, "files[%zu]", i);
    return 0;
}

int repair_upload_files(struct call *call, const json_t *list, struct files *ret, struct error *err)
{
    cleanup(upload_done) struct upload upload = { .call = call };
    if (read_list(&upload, list, err) < 0)
        return error_code(err);
    *ret = upload.files;
    upload.files = (struct files){ 0 };
    return 0;
}

static int read_json(struct upload *upload, json_t **ret, struct error *err)
{
    struct call *call = upload->call;
    cleanup(task_room_done) struct task_room room = { 0 };
    cleanup(json_done) json_t *body = NULL;
    if (http_body_limit(call->request, JSON_BODY_MAX, err) < 0 ||
        take_room(call, &room, JSON_COPIES * MIN(call->request->length, JSON_BODY_MAX), err) < 0 ||
        call_read_object(call, &body, err) < 0 ||
        read_list(upload, json_object_get(body, "files"), err) < 0)
        return error_code(err);
    json_object_del(body, "files");
    *ret = take_ptr(&body);
    return 0;
}

static ssize_t next_piece(void *context, const char **ret, struct error *err)
{
    const struct upload *upload = context;
    return http_body_read(upload->call->request, ret, err);
}

static char *place_member(void *context, const struct tar_file *member, struct error *err)
{
    struct file *file = add_file(context, member->path, member->len, err);
    if (!file)
        return NULL;
    file->link = S_ISLNK(member->mode);
    file->executable = !file->link && (member->mode & S_IXUSR);
    return file->data;
}

bool upload_is_tar(const struct call *call)
{
    const char *type = http_header(call->request, "Content-Type");
    return type && strcasestr(type, TASK_TAR_TYPE) == type;
}

int upload_read_options(struct call *call, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *query = NULL, *options = NULL;
    if (call_read_query(call, (const char *[]){ "options", NULL }, &query, err) < 0)
        return error_code(err);
    const char *text = json_string_value(json_object_get(query, "options")) ?: "{}";
    if (json_parse(text, strlen(text), &options, err) < 0)
        return error_wrap(err, "options");
    if (!json_is_object(options))
        return error_set(err, EINVAL, "options must be a JSON object");
    *ret = take_ptr(&options);
    return 0;
}

static int read_tar(struct upload *upload, json_t **ret, struct error *err)
{
    if (upload_read_options(upload->call, ret, err) < 0)
        return error_code(err);
    return tar_read(next_piece, place_member, upload, err);
}

int repair_upload_read(struct call *call, json_t **ret_options, struct full_task **ret,
                       struct error *err)
{
    cleanup(upload_done) struct upload upload = { .call = call };
    cleanup(json_done) json_t *options = NULL;
    if ((upload_is_tar(call) ? read_tar : read_json)(&upload, &options, err) < 0 ||
        task_load_with(&upload.files, options, ret, err) < 0)
        return error_code(err);
    (*ret)->room = upload.room;
    upload.room = (struct task_room){ 0 };
    *ret_options = take_ptr(&options);
    return 0;
}
