#include "api/fields.h"
#include "api/handlers/command.h"
#include "api/route.h"
#include "base/text.h"
#include "sandbox/session.h"

#include <inttypes.h>
#include <limits.h>

#define NAMING_TRIES 256 /* as many as there can be sessions */

int handle_session_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(mem_done) const char **env = NULL;
    const char *id = NULL, *cwd = NULL;
    if (call_read_object(call, &body, err) < 0 || field_text(body, "id", &id, err) < 0 ||
        field_text(body, "cwd", &cwd, err) < 0 || field_environment(body, "env", &env, err) < 0 ||
        (id && check_id("id", id, err) < 0))
        return error_code(err);
    char path[PATH_MAX], generated[32];
    if (cwd &&
        !text_format(path, sizeof(path), "%s%s", *cwd == '/' ? "" : SANDBOX_WORKSPACE "/", cwd))
        return error_set(err, ENAMETOOLONG, "cwd is longer than %d bytes", PATH_MAX - 1);
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (call_ensure_sandbox(call, &sandbox, err) < 0)
        return error_code(err);

    int r, tries = 0;
    do {
        text_format(generated, sizeof(generated), "session-%" PRId64, clock_wall_ms() + tries);
        r = session_create(sandbox, id ? id : generated, cwd ? path : NULL, env, err);
    } while (r == -EEXIST && !id && ++tries < NAMING_TRIES);
    if (r < 0)
        return r;
    call_note(call, "%s", id ? id : generated);
    http_respond_json(call->request, 200, json_pack("{s:s}", "id", id ? id : generated));
    return 0;
}

int handle_session_delete(struct call *call, struct error *err)
{
    const char *id = call_param(call, "session");
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (check_id("a session's id", id, err) < 0 || call_find_sandbox(call, &sandbox, err) < 0 ||
        session_delete(sandbox, id, err) < 0)
        return error_code(err);
    call_note(call, "%s", id);
    char now[TIMESTAMP_SIZE];
    timestamp_format(clock_wall_ms(), now);
    http_respond_json(
        call->request, 200,
        json_pack("{s:b, s:s, s:s}", "success", true, "sessionId", id, "timestamp", now));
    return 0;
}
