/* E2B's specifications give these routes' shapes, so a row's summary is its entry in OpenAPI. */
#include "api/code.h"
#include "api/e2b/e2b.h"
#include "api/e2b/files.h"
#include "api/e2b/process.h"

/* Room for a sandbox's variables and metadata, with JSON's escapes. */
#define BODY_CREATE (2 * MIB)

/* clang-format off */
const struct route e2b_control_routes[] = {
    { "POST", "/sandboxes", "e2b.sandbox.create_v1", RUNTIME_NONE,
      ACCESS_E2B_KEY, BODY_CREATE, handle_e2b_create, .summary = "Create a sandbox" },
    { "POST", "/v2/sandboxes", "e2b.sandbox.create", RUNTIME_NONE,
      ACCESS_E2B_KEY, BODY_CREATE, handle_e2b_create, .summary = "Create a sandbox" },
    { "DELETE", "/sandboxes/:sandbox", "e2b.sandbox.kill", RUNTIME_NONE,
      ACCESS_E2B_KEY, BODY_SMALL, handle_e2b_kill, .summary = "Kill a sandbox" },

    /* Templates and volumes. */
    { 0 },
};

const struct route e2b_envd_routes[] = {
    { "GET", "/health", "e2b.health", RUNTIME_NONE,
      ACCESS_E2B_ID, BODY_SMALL, handle_e2b_health, .summary = "Whether a sandbox runs" },

    /* Processes. */
    { "POST", "/process.Process/Start", "e2b.process.start", RUNTIME_LINUX,
      ACCESS_E2B_TOKEN, CONNECT_MESSAGE_MAX, handle_e2b_process_start, connect_failures,
      .summary = "Run a command or a terminal" },
    { "POST", "/process.Process/Connect", "e2b.process.connect", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_process_connect, connect_failures,
      .summary = "Follow a process" },
    { "POST", "/process.Process/List", "e2b.process.list", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_process_list, connect_failures,
      .summary = "List running processes" },
    { "POST", "/process.Process/SendInput", "e2b.process.input", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, CONNECT_MESSAGE_MAX, handle_e2b_process_input, connect_failures,
      .summary = "Send input to a process" },
    { "POST", "/process.Process/StreamInput", "e2b.process.stream_input", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_ENDLESS, handle_e2b_process_stream_input, connect_failures,
      .summary = "Stream input to a process" },
    { "POST", "/process.Process/CloseStdin", "e2b.process.close_stdin", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_process_close_stdin, connect_failures,
      .summary = "End a process's input" },
    { "POST", "/process.Process/SendSignal", "e2b.process.signal", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_process_signal, connect_failures,
      .summary = "Signal a process" },
    { "POST", "/process.Process/Update", "e2b.process.update", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_process_update, connect_failures,
      .summary = "Resize a terminal" },
    { "GET", "/envs", "e2b.envs", RUNTIME_NONE,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_envs, .summary = "A sandbox's variables" },

    /* Files. */
    { "GET", "/files", "e2b.file.read", RUNTIME_BUILTIN,
      ACCESS_E2B_SIGNED, BODY_SMALL, handle_e2b_download, file_failures,
      "Download a file, or a range of it" },
    { "POST", "/files", "e2b.file.write", RUNTIME_BUILTIN,
      ACCESS_E2B_SIGNED, BODY_UPLOAD, handle_e2b_upload, file_failures,
      "Upload files" },
    { "POST", "/filesystem.Filesystem/Stat", "e2b.file.stat", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_stat, file_failures,
      "Describe a file" },
    { "POST", "/filesystem.Filesystem/MakeDir", "e2b.file.mkdir", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_make_dir, file_failures,
      "Make a directory" },
    { "POST", "/filesystem.Filesystem/Move", "e2b.file.move", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_move, file_failures,
      "Move a file or directory" },
    { "POST", "/filesystem.Filesystem/Remove", "e2b.file.remove", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_remove, file_failures,
      "Delete a file or directory" },
    { "POST", "/filesystem.Filesystem/ListDir", "e2b.file.list", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_list_dir, file_failures,
      "List a directory" },
    { "POST", "/filesystem.Filesystem/WatchDir", "e2b.file.watch", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_watch_dir, file_failures,
      "Stream a directory's changes" },
    { "POST", "/filesystem.Filesystem/CreateWatcher", "e2b.watcher.create", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_watcher_create, file_failures,
      "Start to collect a directory's changes" },
    { "POST", "/filesystem.Filesystem/GetWatcherEvents", "e2b.watcher.events", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_watcher_events, file_failures,
      "Take a watcher's changes" },
    { "POST", "/filesystem.Filesystem/RemoveWatcher", "e2b.watcher.remove", RUNTIME_BUILTIN,
      ACCESS_E2B_TOKEN, BODY_SMALL, handle_e2b_watcher_remove, file_failures,
      "Stop a watcher" },
    { 0 },
};

const struct route e2b_code_routes[] = {
    { "POST", "/execute", "e2b.code.run", RUNTIME_LINUX,
      ACCESS_E2B_EITHER_TOKEN, BODY_CODE, handle_e2b_execute, code_failures,
      .summary = "Run code" },
    { "POST", "/contexts", "e2b.code.context.create", RUNTIME_LINUX,
      ACCESS_E2B_EITHER_TOKEN, BODY_SMALL, handle_e2b_context_create, code_failures,
      .summary = "Create a context for code" },
    { "GET", "/contexts", "e2b.code.context.list", RUNTIME_BUILTIN,
      ACCESS_E2B_EITHER_TOKEN, BODY_SMALL, handle_e2b_context_list, code_failures,
      .summary = "List the contexts" },
    { "POST", "/contexts/:context/restart", "e2b.code.context.restart", RUNTIME_LINUX,
      ACCESS_E2B_EITHER_TOKEN, BODY_SMALL, handle_code_context_restart, code_failures,
      .summary = "Restart a context" },
    { "DELETE", "/contexts/:context", "e2b.code.context.delete", RUNTIME_LINUX,
      ACCESS_E2B_EITHER_TOKEN, BODY_SMALL, handle_code_context_delete, code_failures,
      .summary = "Delete a context" },
    { 0 },
};
/* clang-format on */
