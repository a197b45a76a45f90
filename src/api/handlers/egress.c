/* What a sandbox may reach, and what it has reached. */
#include "api/access_fields.h"
#include "api/api.h"
#include "api/route.h"
#include "sandbox/access.h"

int read_network_field(struct call *call, json_t *given, json_t **ret, struct error *err)
{
    if (net_check_policy(call->api->net, call->tenant, given, err) < 0)
        return error_code(err);
    *ret = json_incref(given);
    return 0;
}

json_t *show_network_field(maybe_unused struct call *call, json_t *stored)
{
    return stored ? json_incref(stored) : json_string("none");
}

static int respond_with_network(struct call *call, struct sandbox *sandbox, struct error *err)
{
    json_t *description = NULL;
    if (net_describe(call->api->net, sandbox, &description, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, description);
    return 0;
}

int handle_network_get(struct call *call, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0)
        return error_code(err);
    return respond_with_network(call, sandbox, err);
}

/* The body is the policy, bare or as the `network` of an object. */
int handle_network_set(struct call *call, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = MIB };
    cleanup(json_done) json_t *body = NULL;
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        http_body_read_all(call->request, &text, err) < 0)
        return error_code(err);
    if (json_parse(buf_str(&text), text.len, &body, err) < 0)
        return error_wrap(err, "the request's body");
    json_t *policy = json_object_get(body, POLICY_MEMBER);
    /* Neither an empty body nor a list in the wrong place may leave it open. */
    if (json_is_object(body) && (policy ? json_object_size(body) > 1 : json_object_size(body) == 0))
        return error_set(err, EINVAL, "the body must have network, and nothing else");
    policy = policy ? policy : body;
    if (net_check_policy(call->api->net, call->tenant, policy, err) < 0 ||
        sandbox_set_access(sandbox, POLICY_MEMBER, policy, err) < 0)
        return error_code(err);
    buf_clear(&text);
    json_write(&text, policy, 0);
    call_note(call, "%s", buf_str(&text));
    return respond_with_network(call, sandbox, err);
}
