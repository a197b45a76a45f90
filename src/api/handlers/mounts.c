/* Buckets: the bridge's mount and unmount, and the list. */
#include "api/api.h"
#include "api/fields.h"
#include "api/route.h"
#include "api/workspace_path.h"

static int read_request(struct call *call, json_t **ret, char ret_path[static PATH_MAX],
                        struct error *err)
{
    const char *path = "";
    if (call_read_object(call, ret, err) < 0 || field_text(*ret, "mountPath", &path, err) < 0 ||
        path_fold("/", path, ret_path, err) < 0)
        return error_code(err);
    if (*path != '/' || !ret_path[1])
        return error_set(err, EINVAL, "mountPath must be an absolute path, and not /");
    call_note(call, "%s", ret_path);
    return 0;
}

int handle_mount(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *request = NULL;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    char path[PATH_MAX];
    if (read_request(call, &request, path, err) < 0 ||
        call_ensure_sandbox(call, &sandbox, err) < 0 ||
        mounts_add(call->api->mounts, sandbox, path, request, err) < 0)
        return error_code(err);
    call_respond_ok(call);
    return 0;
}

int handle_unmount(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *request = NULL;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    char path[PATH_MAX];
    bool force = false;
    if (read_request(call, &request, path, err) < 0 ||
        field_bool(request, "force", &force, err) < 0 ||
        call_ensure_sandbox(call, &sandbox, err) < 0 ||
        mounts_remove(call->api->mounts, sandbox, path, force, err) < 0)
        return error_code(err);
    call_respond_ok(call);
    return 0;
}

int handle_mount_list(struct call *call, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    json_t *list;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        mounts_list(call->api->mounts, sandbox, &list, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{s:o}", "mounts", list));
    return 0;
}
