/* Git remotes: their owner's routes, and giving one to a sandbox. */
#include "api/access_fields.h"
#include "api/api.h"
#include "api/fields.h"
#include "api/paging.h"
#include "api/route.h"
#include "sandbox/access.h"
#include "sandbox/usage/disk.h"

#include <string.h>

static json_t *describe(const struct sandbox_row *row)
{
    return json_pack("{s:s, s:s, s:o, s:I, s:o}", "id", row->id, "name", row->name, "path",
                     json_sprintf("/v1/remotes/%s" REMOTE_SUFFIX, row->name), "size",
                     (json_int_t)row->used.bytes, "created_at", json_timestamp(row->created_ms));
}

static int respond_with_remote(struct call *call, struct sandbox *remote, struct error *err)
{
    cleanup(inventory_done) struct inventory inventory = { 0 };
    disk_freshen(remote);
    if (inventory_of(remote, &inventory, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, describe(&inventory.items->row));
    return 0;
}

static int find(struct call *call, struct sandbox **ret, struct error *err)
{
    return remote_find(call->api->remotes, call->tenant, call_param(call, "remote"), ret, err);
}

int handle_remote_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(sandbox_leave) struct sandbox *remote = NULL;
    const char *name = "";
    if (call_read_object(call, &body, err) < 0 || field_text(body, "name", &name, err) < 0 ||
        remote_ensure(call->api->remotes, call->tenant, name, &call->made_remote, &remote, err) < 0)
        return error_code(err);
    call_note(call, "%s", name);
    return respond_with_remote(call, remote, err);
}

int handle_remote_list(struct call *call, struct error *err)
{
    cleanup(paging_done) struct paging paging = { 0 };
    struct paging_place after = { 0 };
    if (paging_read(call, (const char *[]){ PAGING_NAMES }, &paging, err) < 0 ||
        paging_read_place(&paging, &after, err) < 0)
        return error_code(err);
    const struct sandbox_selection selection = { call->tenant, paging.limit + 1,
                                                 .before_ms = after.created_ms,
                                                 .before_id = *after.id ? after.id : NULL };
    cleanup(inventory_done) struct inventory found = { 0 };
    if (remote_list(call->api->remotes, selection, &found, err) < 0)
        return error_code(err);

    cleanup(json_done) json_t *items = json_array();
    char cursor[PAGING_PLACE_SIZE] = "";
    for (size_t i = 0; i < MIN(found.count, paging.limit); i++) {
        const struct sandbox_row *row = &found.items[i].row;
        if (json_array_append_new(items, describe(row)) < 0)
            return error_memory(err);
        if (found.count > paging.limit)
            paging_write_place(row->id, row->created_ms, cursor);
    }
    paging_respond(call, "remotes", items, cursor);
    return 0;
}

int handle_remote_get(struct call *call, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *remote = NULL;
    return find(call, &remote, err) < 0 ? error_code(err) : respond_with_remote(call, remote, err);
}

int handle_remote_delete(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *remote = NULL;
    if (find(call, &remote, err) < 0 || sandbox_delete(remote, err) < 0 ||
        db_sync(engine_catalog(call->engine), err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

int handle_remote_git(struct call *call, struct error *err)
{
    const char *endpoint = strchr(call->request->path + strlen("/v1/remotes/"), '/');
    const struct remote_request request = { call->request, call->tenant, call_param(call, "remote"),
                                            endpoint };
    return remote_serve(call->api->remotes, &request, &call->failure, err);
}

int remote_field_read(struct call *call, json_t *given, json_t **ret, struct error *err)
{
    if (json_is_false(given)) {
        *ret = json_false();
        return 0;
    }
    cleanup(json_done) json_t *fields =
        json_is_string(given) ? json_pack("{s:O}", "name", given) : json_incref(given);
    const char *name = NULL;
    bool read_only = false;
    if (field_text(fields, "name", &name, err) < 0 ||
        field_bool(fields, "read_only", &read_only, err) < 0)
        return error_wrap(err, REMOTE_ACCESS);
    /* A misspelt read_only must not let it push. */
    if (!name || json_object_size(fields) > (json_object_get(fields, "read_only") ? 2 : 1))
        return error_set(err, EINVAL,
                         "a sandbox's " REMOTE_ACCESS
                         " has a name, may have read_only, and has nothing else");
    return remote_grant(call->api->remotes, call->tenant, name, read_only, &call->made_remote, ret,
                        err);
}

json_t *remote_field_show(maybe_unused struct call *call, json_t *stored)
{
    return remote_grant_describe(stored);
}

int handle_remote_attach(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL, *grant = NULL;
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (call_read_object(call, &body, err) < 0 || call_find_sandbox(call, &sandbox, err) < 0 ||
        remote_field_read(call, body, &grant, err) < 0 ||
        sandbox_set_access(sandbox, REMOTE_ACCESS, grant, err) < 0)
        return error_code(err);
    call_note(call, "%s", json_text(grant, "name"));
    http_respond_json(call->request, 200, remote_grant_describe(grant));
    return 0;
}

int handle_remote_detach(struct call *call, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        sandbox_set_access(sandbox, REMOTE_ACCESS, NULL, err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}
