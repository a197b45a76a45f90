/* POST /api/improve: JSON that names a repository, or a tar stream with `?options=JSON`. */
#include "agent/improve/improve.h"
#include "agent/changes.h"
#include "api/api.h"
#include "api/handlers/agents.h"
#include "api/handlers/repair_upload.h"
#include "api/handlers/transfers.h"
#include "api/route.h"

#define JSON_BODY_MAX (2 * MIB)

static int start(struct call *call, json_t *body, struct error *err)
{
    cleanup(json_done) json_t *message = json_pack("{s:O*}", "text", json_object_get(body, "goal"));
    const struct agent_request request = { &improve_kind, body, message, .waits = true,
                                           .must_be_new = true };
    return agents_handle_create(call, &request, err);
}

static int start_with_files(struct call *call, json_t *body, struct error *err)
{
    /* Once the files are read, it is too late to pass the request on. */
    cleanup(agent_done) struct agent *namesake = NULL;
    const char *name = json_text(body, "name");
    if (*name && agent_find(call->api->agents, call->tenant, name, &namesake, err) == -EREMOTE)
        return -EREMOTE;
    char id[ID_SIZE];
    if (improve_store_upload(call->engine, call->tenant, body_source, call->request, id, err) < 0)
        return error_code(err);
    int r = json_object_set_new(body, "upload", json_string(id)) < 0 ? error_memory(err)
                                                                     : start(call, body, err);
    if (r == -EINVAL || r == -EEXIST) /* there is no agent; after any other, it expires */
        changes_forget(call->engine, call->tenant, id);
    return r;
}

int handle_improve(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    bool has_files = upload_is_tar(call);
    if (has_files ? upload_read_options(call, &body, err) < 0
                  : http_body_limit(call->request, JSON_BODY_MAX, err) < 0 ||
                        call_read_object(call, &body, err) < 0)
        return error_code(err);
    if (json_object_get(body, "upload"))
        return error_set(err, EINVAL,
                         "upload is the server's to set: send the files as a tar archive");
    return has_files ? start_with_files(call, body, err) : start(call, body, err);
}
