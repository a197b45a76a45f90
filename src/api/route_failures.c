#include "api/route_failures.h"

const struct failure lifecycle_failures[] = {
    { 0, 502, "pool_error" },
};
const struct failure rest_failures[] = {
    { EBUSY, 409, "sandbox_busy" },
    { 0, 502, "pool_error" },
};
const struct failure key_failures[] = {
    { EDQUOT, 409, "too_many_keys" },
    { 0, 500, "internal_error" },
};
const struct failure run_budget_failures[] = {
    { EMLINK, 409, "too_many_runs" },
    { 0, 500, "internal_error" },
};
const struct failure remote_failures[] = {
    { 0, 502, "remote_error" },
};
const struct failure exec_failures[] = {
    { 0, 502, "exec_transport_error" },
};
const struct failure stdin_failures[] = {
    { EPIPE, 409, "stdin_closed" },
    { 0, 502, "exec_transport_error" },
};
const struct failure process_failures[] = {
    { EEXIST, 409, "process_exists" },
    { ECHILD, 409, "process_exited" },
    { ETIMEDOUT, 408, "wait_timeout" },
    { 0, 502, "exec_transport_error" },
};
const struct failure session_failures[] = {
    { ESRCH, 502, "session_error" }, /* as the bridge has it */
    { 0, 502, "session_error" },
};
const struct failure port_failures[] = {
    { EEXIST, 409, "already_exists" },
    { EMLINK, 409, "too_many_previews" },
    { ECONNREFUSED, 502, "port_closed" },
    { 0, 502, "port_error" },
};
const struct failure tunnel_failures[] = {
    { 0, 502, "tunnel_error" },
};
const struct failure read_failures[] = {
    { ENOENT, 404, "workspace_read_not_found" },
    { ENOTDIR, 404, "workspace_read_not_found" },
    { 0, 502, "exec_transport_error" },
};
const struct failure write_failures[] = {
    { 0, 502, "workspace_archive_write_error" },
};
const struct failure persist_failures[] = {
    { 0, 502, "workspace_archive_read_error" },
};
const struct failure mount_failures[] = {
    { 0, 502, "mount_error" },
};
const struct failure unmount_failures[] = {
    { 0, 502, "unmount_error" },
};
const struct failure image_failures[] = {
    { EFBIG, 413, "payload_too_large" },
    { EDQUOT, 409, "quota_exceeded" },
    { 0, 502, "image_error" },
};
const struct failure checkpoint_failures[] = {
    { EEXIST, 409, "already_exists" },
    { EMLINK, 409, "too_many_checkpoints" },
    { EFBIG, 413, "payload_too_large" },
    { 0, 502, "checkpoint_error" },
};
const struct failure backup_failures[] = {
    { EBUSY, 409, "backup_in_progress" },
    { 0, 502, "backup_error" },
};
const struct failure app_failures[] = {
    { EEXIST, 409, "already_exists" },
    { EMLINK, 409, "too_many_apps" },
    { 0, 502, "app_error" },
};
const struct failure deploy_failures[] = {
    { EEXIST, 409, "already_exists" },   { EBUSY, 409, "deploy_in_progress" },
    { EMLINK, 409, "too_many_deploys" }, { ENOEXEC, 422, "deploy_failed" },
    { EDOM, 409, "build_not_healthy" },  { 0, 502, "deploy_error" },
};
const struct failure old_file_failures[] = {
    { ENOENT, 404, "file_not_found" },
    { ENOTDIR, 404, "file_not_found" },
    { 0, 502, "checkpoint_error" },
};
const struct failure hydrate_failures[] = {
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
