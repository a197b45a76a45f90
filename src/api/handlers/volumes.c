#include "api/handlers/volumes.h"

#include "api/fields.h"
#include "api/handlers/transfers.h"
#include "http/url.h"

#define ID_MAX 65535
#define MODE_MAX 07777

const struct failure volume_failures[] = {
    { EEXIST, 409, "already_exists" },
    { EBUSY, 409, "volume_in_use" },
    { 0, 500, "internal_error" },
};

int call_find_volume(struct call *call, struct volume *ret, struct error *err)
{
    if (volume_find(call->engine, call->tenant, call_param(call, "volume"), ret, err) < 0)
        return error_code(err);
    call_note(call, "%s", sandbox_id(ret->keeper));
    return 0;
}

int call_create_volume(struct call *call, struct volume *ret, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    const char *name = "";
    if (call_read_object(call, &body, err) < 0 || field_text(body, "name", &name, err) < 0 ||
        volume_create(call->engine, call->tenant, name, ret, err) < 0)
        return error_code(err);
    call_note(call, "%s %s", sandbox_id(ret->keeper), name);
    return 0;
}

static int respond_with_volume(struct call *call, const struct volume *volume, struct error *err)
{
    json_t *description = NULL;
    if (volume_describe(volume, &description, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, description);
    return 0;
}

int handle_volume_create(struct call *call, struct error *err)
{
    cleanup(volume_done) struct volume volume = { 0 };
    return call_create_volume(call, &volume, err) < 0 ? error_code(err)
                                                      : respond_with_volume(call, &volume, err);
}

int handle_volume_get(struct call *call, struct error *err)
{
    cleanup(volume_done) struct volume volume = { 0 };
    return call_find_volume(call, &volume, err) < 0 ? error_code(err)
                                                    : respond_with_volume(call, &volume, err);
}

int handle_volume_list(struct call *call, struct error *err)
{
    json_t *list = NULL;
    if (volumes_describe(call->engine, call->tenant, &list, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{so}", "volumes", list));
    return 0;
}

int handle_volume_delete(struct call *call, struct error *err)
{
    cleanup(volume_done) struct volume volume = { 0 };
    if (call_find_volume(call, &volume, err) < 0 || volume_delete(&volume, err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

int handle_volume_mounts(struct call *call, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    json_t *list = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        volumes_mounted(call->engine, sandbox_id(sandbox), &list, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{so}", "volumes", list));
    return 0;
}

/* A call on a volume's files. */
struct visit {
    struct volume volume;
    struct buf path;
    struct volume_request request;
    struct transfer *transfer;
};

static void visit_done(struct visit *visit)
{
    transfer_done(&visit->transfer);
    buf_done(&visit->path);
    volume_done(&visit->volume);
}

static int visit_begin(struct call *call, struct visit *visit, struct error *err)
{
    struct volume_request *request = &visit->request;
    *request =
        (struct volume_request){ NULL, VOLUME_UNSET, VOLUME_UNSET, VOLUME_UNSET, .depth = 1 };
    visit->path.limit = HTTP_HEAD_MAX;
    if (call_find_volume(call, &visit->volume, err) < 0 ||
        url_query_get(call->request->query, "path", &visit->path, err) < 0 ||
        call_query_count(call, "uid", ID_MAX, &request->uid, err) < 0 ||
        call_query_count(call, "gid", ID_MAX, &request->gid, err) < 0 ||
        call_query_count(call, "mode", MODE_MAX, &request->mode, err) < 0 ||
        call_query_count(call, "depth", UINT32_MAX, &request->depth, err) < 0 ||
        call_query_flag(call, "force", &request->force, err) < 0)
        return error_code(err);
    request->path = buf_str(&visit->path);
    call_note(call, "%s %s", sandbox_id(visit->volume.keeper), request->path);
    return *request->path ? 0 : error_set(err, EINVAL, "path is missing");
}

static int respond_with_entry(struct call *call, const struct visit *visit, int status,
                              struct error *err)
{
    json_t *entry = NULL;
    if (volume_stat(&visit->volume, &visit->request, &entry, err) < 0)
        return error_code(err);
    http_respond_json(call->request, status, entry);
    return 0;
}

int handle_volume_stat(struct call *call, struct error *err)
{
    cleanup(visit_done) struct visit visit = { 0 };
    return visit_begin(call, &visit, err) < 0 ? error_code(err)
                                              : respond_with_entry(call, &visit, 200, err);
}

int handle_volume_entries(struct call *call, struct error *err)
{
    cleanup(visit_done) struct visit visit = { 0 };
    json_t *entries = NULL;
    if (visit_begin(call, &visit, err) < 0 ||
        volume_list(&visit.volume, &visit.request, &entries, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, entries);
    return 0;
}

int handle_volume_read(struct call *call, struct error *err)
{
    cleanup(visit_done) struct visit visit = { 0 };
    if (visit_begin(call, &visit, err) < 0 ||
        volume_read(&visit.volume, &visit.request, &visit.transfer, err) < 0)
        return error_code(err);
    return respond_with_transfer(call, visit.transfer, HTTP_LENGTH_UNKNOWN, err);
}

int handle_volume_write(struct call *call, struct error *err)
{
    cleanup(visit_done) struct visit visit = { 0 };
    if (visit_begin(call, &visit, err) < 0 ||
        volume_write(&visit.volume, &visit.request, &visit.transfer, err) < 0 ||
        transfer_pour(visit.transfer, body_source, call->request, err) < 0)
        return error_code(err);
    return respond_with_entry(call, &visit, 201, err);
}

int handle_volume_mkdir(struct call *call, struct error *err)
{
    cleanup(visit_done) struct visit visit = { 0 };
    if (visit_begin(call, &visit, err) < 0 || volume_mkdir(&visit.volume, &visit.request, err) < 0)
        return error_code(err);
    return respond_with_entry(call, &visit, 201, err);
}

int handle_volume_change(struct call *call, struct error *err)
{
    cleanup(visit_done) struct visit visit = { 0 };
    cleanup(json_done) json_t *body = NULL;
    if (visit_begin(call, &visit, err) < 0 || call_read_object(call, &body, err) < 0 ||
        field_count(body, "uid", ID_MAX, &visit.request.uid, err) < 0 ||
        field_count(body, "gid", ID_MAX, &visit.request.gid, err) < 0 ||
        field_count(body, "mode", MODE_MAX, &visit.request.mode, err) < 0 ||
        volume_change(&visit.volume, &visit.request, err) < 0)
        return error_code(err);
    return respond_with_entry(call, &visit, 200, err);
}

int handle_volume_remove(struct call *call, struct error *err)
{
    cleanup(visit_done) struct visit visit = { 0 };
    if (visit_begin(call, &visit, err) < 0 || volume_remove(&visit.volume, &visit.request, err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}
