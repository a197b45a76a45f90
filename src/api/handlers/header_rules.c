/* The headers that are added to a sandbox's HTTPS requests. */
#include "gateway/header_rules.h"
#include "api/access_fields.h"
#include "api/route.h"
#include "sandbox/access.h"

int header_rules_read(maybe_unused struct call *call, json_t *given, json_t **ret,
                      struct error *err)
{
    return header_rules_check(given, ret, err);
}

json_t *header_rules_show(maybe_unused struct call *call, json_t *stored)
{
    return header_rules_describe(stored);
}

int handle_header_rules_set(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(json_done) json_t *body = NULL, *rules = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 || call_read_object(call, &body, err) < 0 ||
        header_rules_check(json_object_get(body, HEADER_RULES_MEMBER), &rules, err) < 0 ||
        sandbox_set_access(sandbox, HEADER_RULES_MEMBER, rules, err) < 0)
        return error_code(err);
    call_note(call, "%zu hosts", json_object_size(rules));
    http_respond_json(call->request, 200,
                      json_pack("{so}", HEADER_RULES_MEMBER, header_rules_describe(rules)));
    return 0;
}
