#include "api/route.h"

/* Room for a sandbox's variables and metadata, with JSON's escapes. */
#define BODY_CREATE (2 * MIB)
/* Room for a command's largest input and arguments, with JSON's escapes. */
#define BODY_EXEC (32 * MIB)
/* Likewise for a task's files. */
#define BODY_REPAIR (64 * MIB)

static const struct failure lifecycle_failures[] = {
    { 0, 502, "pool_error" },
};
static const struct failure key_failures[] = {
    { EDQUOT, 409, "too_many_keys" },
    { 0, 500, "internal_error" },
};
static const struct failure exec_failures[] = {
    { 0, 502, "exec_transport_error" },
};
static const struct failure stdin_failures[] = {
    { EPIPE, 409, "stdin_closed" },
    { 0, 502, "exec_transport_error" },
};
static const struct failure read_failures[] = {
    { ENOENT, 404, "workspace_read_not_found" },
    { ENOTDIR, 404, "workspace_read_not_found" },
    { 0, 502, "exec_transport_error" },
};
static const struct failure write_failures[] = {
    { 0, 502, "workspace_archive_write_error" },
};
static const struct failure persist_failures[] = {
    { 0, 502, "workspace_archive_read_error" },
};
static const struct failure hydrate_failures[] = {
    { EMSGSIZE, 400, "invalid_request" }, /* as the bridge has it */
    { 0, 502, "workspace_archive_write_error" },
};

#define SANDBOX "/v1/sandbox/:sandbox"

/* clang-format off */
const struct route api_routes[] = {
    { "GET", "/health", "health", RUNTIME_NONE,
      ACCESS_PUBLIC, BODY_SMALL, handle_health },
    { "GET", "/v1/openapi.json", "openapi.json", RUNTIME_NONE,
      ACCESS_KEY_OR_TOKEN, BODY_SMALL, handle_openapi_json },
    { "GET", "/v1/openapi.html", "openapi.html", RUNTIME_NONE,
      ACCESS_KEY_OR_TOKEN, BODY_SMALL, handle_openapi_page },
    { "GET", "/v1/openapi", "openapi", RUNTIME_NONE,
      ACCESS_KEY_OR_TOKEN, BODY_SMALL, handle_openapi_page },
    { "POST", "/v1/sandbox", "sandbox.create", RUNTIME_NONE,
      ACCESS_KEY, BODY_CREATE, handle_sandbox_create, lifecycle_failures },
    { "GET", "/v1/sandbox", "sandbox.list", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_sandbox_list },
    { "GET", SANDBOX, "sandbox.get", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_sandbox_get },
    { "POST", SANDBOX "/extend", "sandbox.extend", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_sandbox_extend },
    { "DELETE", SANDBOX, "sandbox.delete", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_sandbox_delete, lifecycle_failures },
    { "GET", SANDBOX "/running", "sandbox.running", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_SMALL, handle_sandbox_running, lifecycle_failures },
    { "POST", SANDBOX "/exec", "exec", RUNTIME_LINUX,
      ACCESS_KEY, BODY_EXEC, handle_exec, exec_failures },
    { "POST", SANDBOX "/processes/:process/stdin", "process.stdin", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_ENDLESS, handle_stdin, stdin_failures },
    { "GET", SANDBOX "/file/*path", "file.read", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_SMALL, handle_file_read, read_failures },
    { "PUT", SANDBOX "/file/*path", "file.write", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_UPLOAD, handle_file_write, write_failures },
    { "POST", SANDBOX "/persist", "persist", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_SMALL, handle_persist, persist_failures },
    { "POST", SANDBOX "/hydrate", "hydrate", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_UPLOAD, handle_hydrate, hydrate_failures },
    { "GET", "/v1/pool/stats", "pool.stats", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_pool_stats },
    { "POST", "/v1/pool/prime", "pool.prime", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_pool_prime },
    { "POST", "/v1/pool/shutdown-prewarmed", "pool.shutdown", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_pool_shutdown },
    { "POST", "/v1/keys", "key.create", RUNTIME_NONE,
      ACCESS_OPERATOR, BODY_SMALL, handle_key_create, key_failures },
    { "GET", "/v1/keys", "key.list", RUNTIME_NONE,
      ACCESS_OPERATOR, BODY_SMALL, handle_key_list },
    { "DELETE", "/v1/keys/:key", "key.revoke", RUNTIME_NONE,
      ACCESS_OPERATOR, BODY_SMALL, handle_key_revoke },
    { "GET", "/v1/audit", "audit.list", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_audit_list },
    { "POST", "/v1/repairs", "repair.create", RUNTIME_LINUX,
      ACCESS_KEY, BODY_REPAIR, handle_repair_create },
    { 0 },
};
/* clang-format on */

const char *runtime_name(enum runtime runtime)
{
    static const char *const names[] = {
        [RUNTIME_NONE] = "none",
        [RUNTIME_BUILTIN] = "builtin",
        [RUNTIME_LINUX] = "linux",
    };
    return names[runtime];
}
