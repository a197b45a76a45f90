/* Sleep, pause and resume. Each answers with the sandbox as it is afterwards. */
#include "sandbox/rest.h"
#include "api/fields.h"
#include "api/handlers/inventory.h"

int handle_sandbox_sleep(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    bool force = false;
    if (call_read_object(call, &body, err) < 0 || field_bool(body, "force", &force, err) < 0 ||
        call_find_sandbox(call, &sandbox, err) < 0 || sandbox_sleep(sandbox, force, err) < 0)
        return error_code(err);
    return respond_with_sandbox(call, sandbox, err);
}

int handle_sandbox_pause(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 || sandbox_pause(sandbox, err) < 0)
        return error_code(err);
    return respond_with_sandbox(call, sandbox, err);
}

int handle_sandbox_resume(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        sandbox_resume(sandbox, (struct resumption){ 0 }, err) < 0 ||
        sandbox_ping(sandbox, err) < 0)
        return error_code(err);
    return respond_with_sandbox(call, sandbox, err);
}
