/* The operator's services, and which of them a sandbox has. */
#include "api/access_fields.h"
#include "api/handlers/inventory.h"
#include "api/route.h"
#include "gateway/grant.h"
#include "sandbox/access.h"

int services_field_read(struct call *call, json_t *given, json_t **ret, struct error *err)
{
    if (grants_check(call->settings->services, call->tenant, given, err) < 0)
        return error_code(err);
    *ret = json_incref(given);
    return 0;
}

json_t *services_field_show(struct call *call, json_t *stored)
{
    return grants_list(call->settings->services, call->tenant, stored);
}

int handle_service_list(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *list = json_array();
    for (const struct service *service = call->settings->services; service; service = service->next)
        if (service_is_for(service, call->tenant) &&
            json_array_append_new(list, service_describe(service)) < 0)
            return error_memory(err);
    http_respond_json(call->request, 200, json_pack("{s:O}", "services", list));
    return 0;
}

int handle_services_grant(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (call_read_object(call, &body, err) < 0 || call_find_sandbox(call, &sandbox, err) < 0)
        return error_code(err);
    json_t *given = json_object_get(body, GRANTS_MEMBER);
    if (grants_check(call->settings->services, call->tenant, given, err) < 0 ||
        sandbox_set_access(sandbox, GRANTS_MEMBER, given, err) < 0)
        return error_code(err);
    cleanup(buf_done) struct buf names = { .limit = SANDBOX_ACCESS_MAX };
    json_write(&names, given, 0);
    call_note(call, "%s", buf_str(&names));
    return respond_with_sandbox(call, sandbox, err);
}
