/* Builds. Their events, and all else that any agent has, are under /v1/agents. */
#include "agent/build/build.h"
#include "agent/spec.h"
#include "api/api.h"
#include "api/handlers/agents.h"
#include "api/route.h"

int handle_build_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    if (call_read_object(call, &body, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *message =
        json_pack("{s:O?, s:O*}", "text", json_object_get(body, "description"), "attachments",
                  json_object_get(body, "attachments"));
    if (!message)
        return error_memory(err);
    json_object_del(body, "attachments");
    const struct agent_request request = { &build_kind, body, message, .must_be_new = true };
    return agents_handle_create(call, &request, err);
}

int handle_build_list(struct call *call, struct error *err)
{
    return agents_handle_list(call, &build_kind, "builds", err);
}

int handle_build_get(struct call *call, struct error *err)
{
    cleanup(agent_done) struct agent *build = NULL;
    cleanup(json_done) json_t *description = NULL;
    if (agents_open(call, &build_kind, &build, err) < 0 ||
        build_describe(build, &description, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, take_ptr(&description));
    return 0;
}

int handle_build_send(struct call *call, struct error *err)
{
    return agents_handle_send(call, &build_kind, err);
}

int handle_build_deploy(struct call *call, struct error *err)
{
    static const struct spec_field fields[] = { { "name", spec_text, true }, { 0 } };
    cleanup(agent_done) struct agent *build = NULL;
    cleanup(json_done) json_t *body = NULL, *deploy = NULL;
    if (agents_open(call, &build_kind, &build, err) < 0 || call_read_object(call, &body, err) < 0 ||
        spec_check_object(NULL, call->tenant, body, fields, err) < 0)
        return error_code(err);
    const char *name = json_text(body, "name");
    call_note(call, "%s", name);
    if (build_deploy(build, name, err) < 0 ||
        deploy_describe(call->api->deploys, call->tenant, name, &deploy, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, take_ptr(&deploy));
    return 0;
}
