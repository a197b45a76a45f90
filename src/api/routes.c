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
static const struct failure rest_failures[] = {
    { EBUSY, 409, "sandbox_busy" },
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
static const struct failure process_failures[] = {
    { EEXIST, 409, "process_exists" },
    { ECHILD, 409, "process_exited" },
    { ETIMEDOUT, 408, "wait_timeout" },
    { 0, 502, "exec_transport_error" },
};
static const struct failure session_failures[] = {
    { ESRCH, 502, "session_error" }, /* as the bridge has it */
    { 0, 502, "session_error" },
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
static const struct failure image_failures[] = {
    { EFBIG, 413, "payload_too_large" },
    { EDQUOT, 409, "quota_exceeded" },
    { 0, 502, "image_error" },
};
static const struct failure checkpoint_failures[] = {
    { EEXIST, 409, "already_exists" },
    { EMLINK, 409, "too_many_checkpoints" },
    { EFBIG, 413, "payload_too_large" },
    { 0, 502, "checkpoint_error" },
};
static const struct failure old_file_failures[] = {
    { ENOENT, 404, "file_not_found" },
    { ENOTDIR, 404, "file_not_found" },
    { 0, 502, "checkpoint_error" },
};
static const struct failure hydrate_failures[] = {
    { EMSGSIZE, 400, "invalid_request" }, /* as the bridge has it */
    { 0, 502, "workspace_archive_write_error" },
};
const struct failure tool_failures[] = {
    { EISDIR, 400, "is_a_directory" },
    { ENOTDIR, 400, "not_a_directory" },
    { ENODEV, 400, "not_a_regular_file" },
    { ELOOP, 400, "symlink_loop" },
    { EACCES, 403, "permission_denied" },
    { EPERM, 403, "permission_denied" },
    { EROFS, 403, "permission_denied" },
    { ENOENT, 404, "file_not_found" },
    { EEXIST, 409, "already_exists" },
    { ENOTEMPTY, 409, "directory_not_empty" },
    { EBUSY, 409, "busy" },
    { ETXTBSY, 409, "busy" },
    { EXDEV, 409, "cross_device" },
    { ENODATA, 409, "no_match" },
    { ENOTUNIQ, 409, "ambiguous_match" },
    { EILSEQ, 409, "binary_file" },
    { EREMOTEIO, 409, "git_failed" },
    { ENOPKG, 409, "git_missing" },
    { EFBIG, 413, "file_too_large" },
    { ECANCELED, 504, "timeout" },
    { 0, 502, "tool_error" },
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
    { "POST", SANDBOX "/sleep", "sandbox.sleep", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_sandbox_sleep, rest_failures },
    { "POST", SANDBOX "/pause", "sandbox.pause", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_sandbox_pause, rest_failures },
    { "POST", SANDBOX "/resume", "sandbox.resume", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_sandbox_resume, rest_failures },
    { "DELETE", SANDBOX, "sandbox.delete", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_sandbox_delete, lifecycle_failures },
    { "GET", SANDBOX "/running", "sandbox.running", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_SMALL, handle_sandbox_running, lifecycle_failures },
    { "POST", SANDBOX "/exec", "exec", RUNTIME_LINUX,
      ACCESS_KEY, BODY_EXEC, handle_exec, exec_failures },
    { "GET", SANDBOX "/pty", "terminal", RUNTIME_LINUX,
      ACCESS_KEY, BODY_SMALL, handle_terminal, exec_failures },
    { "POST", SANDBOX "/session", "session.create", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_EXEC, handle_session_create, session_failures },
    { "DELETE", SANDBOX "/session/:session", "session.delete", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_SMALL, handle_session_delete, session_failures },
    { "POST", SANDBOX "/processes", "process.start", RUNTIME_LINUX,
      ACCESS_KEY, BODY_EXEC, handle_process_start, process_failures },
    { "GET", SANDBOX "/processes", "process.list", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_SMALL, handle_process_list, process_failures },
    { "GET", SANDBOX "/processes/:process", "process.get", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_SMALL, handle_process_get, process_failures },
    { "DELETE", SANDBOX "/processes/:process", "process.kill", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_SMALL, handle_process_kill, process_failures },
    { "GET", SANDBOX "/processes/:process/logs", "process.logs", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_SMALL, handle_process_logs, process_failures },
    { "POST", SANDBOX "/processes/:process/signal", "process.signal", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_SMALL, handle_process_signal, process_failures },
    { "POST", SANDBOX "/processes/:process/wait", "process.wait", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_SMALL, handle_process_wait, process_failures },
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
    { "POST", SANDBOX "/tools/read", "tool.read", RUNTIME_BUILTIN,
      ACCESS_KEY, MIB, handle_tool, tool_failures },
    { "POST", SANDBOX "/tools/write", "tool.write", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_EXEC, handle_tool, tool_failures },
    { "POST", SANDBOX "/tools/edit", "tool.edit", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_EXEC, handle_tool, tool_failures },
    { "POST", SANDBOX "/tools/grep", "tool.grep", RUNTIME_BUILTIN,
      ACCESS_KEY, MIB, handle_tool, tool_failures },
    { "POST", SANDBOX "/tools/find", "tool.find", RUNTIME_BUILTIN,
      ACCESS_KEY, MIB, handle_tool, tool_failures },
    { "POST", SANDBOX "/tools/ls", "tool.ls", RUNTIME_BUILTIN,
      ACCESS_KEY, MIB, handle_tool, tool_failures },
    { "POST", SANDBOX "/tools/stat", "tool.stat", RUNTIME_BUILTIN,
      ACCESS_KEY, MIB, handle_tool, tool_failures },
    { "POST", SANDBOX "/tools/mkdir", "tool.mkdir", RUNTIME_BUILTIN,
      ACCESS_KEY, MIB, handle_tool, tool_failures },
    { "POST", SANDBOX "/tools/move", "tool.move", RUNTIME_BUILTIN,
      ACCESS_KEY, MIB, handle_tool, tool_failures },
    { "POST", SANDBOX "/tools/delete", "tool.delete", RUNTIME_BUILTIN,
      ACCESS_KEY, MIB, handle_tool, tool_failures },
    { "POST", SANDBOX "/tools/watch", "tool.watch", RUNTIME_BUILTIN,
      ACCESS_KEY, MIB, handle_watch, tool_failures },
    { "POST", SANDBOX "/git/clone", "git.clone", RUNTIME_LINUX,
      ACCESS_KEY, MIB, handle_tool, tool_failures },
    { "POST", SANDBOX "/git/status", "git.status", RUNTIME_LINUX,
      ACCESS_KEY, MIB, handle_tool, tool_failures },
    { "POST", SANDBOX "/git/diff", "git.diff", RUNTIME_LINUX,
      ACCESS_KEY, MIB, handle_tool, tool_failures },
    { "POST", SANDBOX "/git/commit", "git.commit", RUNTIME_LINUX,
      ACCESS_KEY, MIB, handle_tool, tool_failures },
    { "POST", SANDBOX "/git/push", "git.push", RUNTIME_LINUX,
      ACCESS_KEY, MIB, handle_tool, tool_failures },
    { "POST", SANDBOX "/tunnel/:port", "tunnel.create", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_tunnel },
    { "DELETE", SANDBOX "/tunnel/:port", "tunnel.delete", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_tunnel },
    { "POST", SANDBOX "/mount", "mount", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_mount },
    { "POST", SANDBOX "/unmount", "unmount", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_mount },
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
    { "GET", "/v1/images", "image.list", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_image_list },
    { "GET", "/v1/images/:image", "image.get", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_image_get },
    { "PUT", "/v1/images/:image", "image.import", RUNTIME_BUILTIN,
      ACCESS_KEY, BODY_UPLOAD, handle_image_import, image_failures },
    { "POST", "/v1/images/:image/build", "image.build", RUNTIME_LINUX,
      ACCESS_KEY, BODY_UPLOAD, handle_image_build, image_failures },
    { "DELETE", "/v1/images/:image", "image.delete", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_image_delete },
    { "POST", SANDBOX "/checkpoints", "checkpoint.create", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_checkpoint_create, checkpoint_failures },
    { "GET", SANDBOX "/checkpoints", "checkpoint.history", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_checkpoint_history, checkpoint_failures },
    { "GET", SANDBOX "/checkpoints/:checkpoint", "sandbox.checkpoint.get", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_checkpoint_get, checkpoint_failures },
    { "PATCH", SANDBOX "/checkpoints/:checkpoint", "sandbox.checkpoint.update", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_checkpoint_update, checkpoint_failures },
    { "DELETE", SANDBOX "/checkpoints/:checkpoint", "sandbox.checkpoint.delete", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_checkpoint_delete, checkpoint_failures },
    { "POST", SANDBOX "/restore", "sandbox.restore", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_restore, checkpoint_failures },
    { "POST", SANDBOX "/fork", "sandbox.fork", RUNTIME_NONE,
      ACCESS_KEY, BODY_CREATE, handle_sandbox_fork, checkpoint_failures },
    { "GET", SANDBOX "/diff", "sandbox.diff", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_diff, checkpoint_failures },
    { "GET", "/v1/checkpoints", "checkpoint.list", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_checkpoint_list, checkpoint_failures },
    { "POST", "/v1/checkpoints/import", "checkpoint.import", RUNTIME_NONE,
      ACCESS_KEY, BODY_UPLOAD, handle_checkpoint_import, checkpoint_failures },
    { "GET", "/v1/checkpoints/:checkpoint", "checkpoint.get", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_checkpoint_get, checkpoint_failures },
    { "PATCH", "/v1/checkpoints/:checkpoint", "checkpoint.update", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_checkpoint_update, checkpoint_failures },
    { "DELETE", "/v1/checkpoints/:checkpoint", "checkpoint.delete", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_checkpoint_delete, checkpoint_failures },
    { "GET", "/v1/checkpoints/:checkpoint/file/*path", "checkpoint.file", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_checkpoint_file, old_file_failures },
    { "GET", "/v1/checkpoints/:checkpoint/export", "checkpoint.export", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_checkpoint_export, checkpoint_failures },
    { "POST", "/v1/checkpoints/:checkpoint/image", "checkpoint.image", RUNTIME_NONE,
      ACCESS_KEY, BODY_SMALL, handle_checkpoint_image, image_failures },
    { "POST", "/v1/gc", "gc", RUNTIME_NONE,
      ACCESS_OPERATOR, BODY_SMALL, handle_gc, checkpoint_failures },
    { "POST", "/v1/fsck", "fsck", RUNTIME_NONE,
      ACCESS_OPERATOR, BODY_SMALL, handle_fsck, checkpoint_failures },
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
