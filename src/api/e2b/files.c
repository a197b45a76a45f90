/* Stat, MakeDir, Move, Remove and ListDir. */
#include "api/e2b/files.h"

#include "api/e2b/e2b.h"
#include "api/fields.h"

#define TREE_MS 600000 /* to move or remove one */

const struct failure file_failures[] = {
    { EOPNOTSUPP, 400, "invalid_request" },  { ERANGE, 400, "invalid_request" },
    { EXDEV, 400, "cross_device" },          { EROFS, 403, "permission_denied" },
    { EEXIST, 409, "already_exists" },       { ENOTEMPTY, 409, "directory_not_empty" },
    { EFBIG, 413, "payload_too_large" },     { EOVERFLOW, 429, "limit_exceeded" },
    { EAGAIN, 429, "capacity_exceeded" },    { ECANCELED, 504, "deadline_exceeded" },
    { ETIMEDOUT, 504, "deadline_exceeded" }, { 0, 500, "internal_error" },
};

int actor_read(const struct call *call, struct actor *ret, struct error *err)
{
    ret->who = (struct behalf){ call->sandbox, ret->user };
    return connect_user(call, ret->user, err);
}

int message_path(struct call *call, const json_t *message, const char *field, const char **ret,
                 struct error *err)
{
    const char *path = "", *workdir = e2b_workdir(call);
    if (field_text(message, field, &path, err) < 0)
        return error_code(err);
    if (!*call->detail)
        call_note(call, "%s", path);
    *ret = *path ? path : workdir ? workdir : "~";
    return 0;
}

struct buf list_begin(const char *name)
{
    struct buf list = { .limit = FILES_REPLY_MAX };
    buf_addf(&list, "{\"%s\":[", name);
    return list;
}

int list_add(struct buf *list, json_t *item, struct error *err)
{
    cleanup(json_done) json_t *owned = item;
    buf_add(list, ",", list->len > 0 && list->data[list->len - 1] != '[');
    json_write(list, owned, 0);
    return buf_check(list, err) < 0 ? error_wrap(err, "the reply") : 0;
}

int list_respond(struct call *call, struct buf *list, struct error *err)
{
    buf_adds(list, "]}");
    if (buf_check(list, err) < 0)
        return error_wrap(err, "the reply");
    http_respond(call->request, 200, "application/json", list->data, list->len);
    return 0;
}

/* A unary call, and what the tool that serves it said. */
struct exchange {
    struct actor actor;
    json_t *message, *reply;
    const char *path;
};

static void exchange_done(struct exchange *x)
{
    json_decref(x->message);
    json_decref(x->reply);
}

static int exchange_begin(struct call *call, const char *field, struct exchange *x,
                          struct error *err)
{
    if (actor_read(call, &x->actor, err) < 0 || call_read_object(call, &x->message, err) < 0)
        return error_code(err);
    return message_path(call, x->message, field, &x->path, err);
}

static int run(struct exchange *x, const char *tool, json_t *request, struct error *err)
{
    return files_call(&x->actor.who, tool, request, &x->reply, err);
}

static int respond_entry(struct call *call, const struct exchange *x)
{
    json_t *entry = e2b_entry(json_object_get(x->reply, "entry"));
    http_respond_json(call->request, 200, json_pack("{s:o}", "entry", entry));
    return 0;
}

int handle_e2b_stat(struct call *call, struct error *err)
{
    cleanup(exchange_done) struct exchange x = { 0 };
    if (exchange_begin(call, "path", &x, err) < 0)
        return error_code(err);
    if (run(&x, "stat", json_pack("{s:s, s:b}", "path", x.path, "details", true), err) == 0)
        return respond_entry(call, &x);
    err->code = err->code == ENOTDIR ? ENOENT : err->code; /* nothing lies below a file */
    return error_code(err);
}

int handle_e2b_make_dir(struct call *call, struct error *err)
{
    cleanup(exchange_done) struct exchange x = { 0 };
    if (exchange_begin(call, "path", &x, err) < 0)
        return error_code(err);
    if (run(&x, "mkdir", json_pack("{s:s, s:b}", "path", x.path, "details", true), err) < 0) {
        err->code = err->code == EEXIST ? ENOTDIR : err->code;
        return error_code(err);
    }
    if (!json_flag(x.reply, "created"))
        return error_set(err, EEXIST, "directory already exists: %s", x.path);
    return respond_entry(call, &x);
}

int handle_e2b_move(struct call *call, struct error *err)
{
    const char *destination;
    cleanup(exchange_done) struct exchange x = { 0 };
    if (exchange_begin(call, "source", &x, err) < 0 ||
        message_path(call, x.message, "destination", &destination, err) < 0)
        return error_code(err);
    json_t *request =
        json_pack("{s:s, s:s, s:b, s:b, s:i}", "source", x.path, "destination", destination,
                  "overwrite", true, "details", true, "timeout_ms", TREE_MS);
    return run(&x, "move", request, err) < 0 ? error_code(err) : respond_entry(call, &x);
}

int handle_e2b_remove(struct call *call, struct error *err)
{
    cleanup(exchange_done) struct exchange x = { 0 };
    if (exchange_begin(call, "path", &x, err) < 0)
        return error_code(err);
    json_t *request = json_pack("{s:s, s:b, s:b, s:i}", "path", x.path, "recursive", true,
                                "missing_ok", true, "timeout_ms", TREE_MS);
    if (run(&x, "delete", request, err) < 0 && err->code != ENOTDIR)
        return error_code(err);
    http_respond_json(call->request, 200, json_object());
    return 0;
}

static int add_entry(void *list, const json_t *entry, struct error *err)
{
    return list_add(list, e2b_entry(entry), err);
}

int handle_e2b_list_dir(struct call *call, struct error *err)
{
    uint64_t depth = 0;
    cleanup(exchange_done) struct exchange x = { 0 };
    cleanup(buf_done) struct buf list = list_begin("entries");
    if (exchange_begin(call, "path", &x, err) < 0 ||
        field_count(x.message, "depth", UINT32_MAX, &depth, err) < 0 ||
        files_list(&x.actor.who, x.path, MAX(depth, 1), add_entry, &list, err) < 0)
        return error_code(err);
    return list_respond(call, &list, err);
}
