#include "agent/turn.h"
#include "api/fields.h"
#include "api/handlers/agents.h"
#include "api/route.h"

int handle_delegation_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL, *message = NULL;
    const char *task = NULL;
    if (call_read_object(call, &body, err) < 0 || field_text(body, "task", &task, err) < 0)
        return error_code(err);
    if (!task || !*task)
        return error_set(err, EINVAL, "task is required");
    if (!(message = json_pack("{s:s}", "text", task)))
        return error_memory(err);
    json_object_del(body, "task");
    const struct agent_request request = { &delegate_kind, body, message, .must_be_new = true };
    return agents_handle_create(call, &request, err);
}
