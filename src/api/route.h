/* The route table. The dispatcher checks all that a row declares before its handler runs.
 * Each row has an entry in one of the files of openapi/. */
#pragma once
#include "api/call.h"
#include "api/failure.h"

/* No value is 0: a row that leaves its credential out admits nobody. */
enum access {
    ACCESS_PUBLIC = 1,
    ACCESS_KEY,             /* any tenant's */
    ACCESS_KEY_OR_TOKEN,    /* the same, which a browser may give as `?token=` */
    ACCESS_KEY_OR_PASSWORD, /* the same, which git may give by Basic authentication */
    ACCESS_KEY_OR_LINK,     /* the same, or a sign-in link's token, which is used up */
    ACCESS_OPERATOR,        /* the operator's key */
    ACCESS_LAB_DOOR,        /* anybody, but from no other origin */
    ACCESS_LAB_COOKIE,      /* the same, with a participant's cookie */
    ACCESS_E2B_KEY,         /* any tenant's key, which may come as X-API-Key */
    /* Inside a sandbox; see e2b/e2b.h. */
    ACCESS_E2B_ID,           /* whoever knows its id */
    ACCESS_E2B_TOKEN,        /* its access token */
    ACCESS_E2B_SIGNED,       /* that, or a URL signed with it */
    ACCESS_E2B_EITHER_TOKEN, /* that, or its traffic token */

    ACCESS_VOLUME_TOKEN, /* the token of the volume that `:volume` names */
    ACCESS_UPLOAD_LINK,  /* a URL that the server signed, for a template's files */
};

/* What does a call's work. Its reply and its audit entry say so. */
enum runtime {
    RUNTIME_NONE,    /* the server alone */
    RUNTIME_BUILTIN, /* the guest, with no program started */
    RUNTIME_LINUX,   /* a process in the sandbox */
};

const char *runtime_name(enum runtime runtime);

/* Body limits, besides any number of bytes. */
#define BODY_SMALL (64 * KIB)        /* a few fields, or a body that is ignored */
#define BODY_UPLOAD (UINT64_MAX - 1) /* the setting max_upload_mb */
#define BODY_ENDLESS UINT64_MAX      /* passed on, and never kept */

struct route {
    const char *method;
    const char *pattern;   /* `:name` takes one segment; `*name` takes all the rest, even nothing */
    const char *operation; /* unique, and for ever: the audit log's name, and OpenAPI's */
    enum runtime runtime;
    enum access access;
    uint64_t body_limit;
    route_handler *handle;
    const struct failure *failures; /* optional */
    const char *summary; /* in place of an entry in openapi/, if another's document has it */
};

extern const struct route api_routes[]; /* ends in a row of zeros */

route_handler handle_health, handle_openapi_json, handle_openapi_page;
route_handler handle_lab_page, handle_console_page, handle_page_asset;
route_handler handle_identity, handle_signin, handle_signin_link, handle_signout;
route_handler handle_sandbox_create, handle_sandbox_running, handle_sandbox_delete;
route_handler handle_sandbox_list, handle_sandbox_get, handle_sandbox_extend,
    handle_sandbox_metrics;
route_handler handle_sandbox_sleep, handle_sandbox_pause, handle_sandbox_resume;
route_handler handle_pool_stats, handle_pool_prime, handle_pool_shutdown;
route_handler handle_key_create, handle_key_list, handle_key_revoke, handle_audit_list;
route_handler handle_exec, handle_terminal, handle_session_create, handle_session_delete;
route_handler handle_process_start, handle_process_list, handle_process_get, handle_process_kill;
route_handler handle_process_logs, handle_process_signal, handle_process_wait;
route_handler handle_remote_create, handle_remote_list, handle_remote_get, handle_remote_delete;
route_handler handle_remote_git, handle_remote_attach, handle_remote_detach;
route_handler handle_lab_enter, handle_lab_recover, handle_lab_leave, handle_lab_workspace;
route_handler handle_lab_workspace_save, handle_lab_settings_save, handle_lab_run, handle_lab_stop;
route_handler handle_lab_pass_issue, handle_lab_pass_revoke, handle_lab_download_results;
route_handler handle_lab_download_settings, handle_lab_download_service, handle_lab_create;
route_handler handle_lab_list, handle_lab_get, handle_lab_change, handle_lab_delete;
route_handler handle_lab_participants, handle_lab_top_up, handle_lab_results;
route_handler handle_repair_create, handle_repair_list, handle_repair_get, handle_repair_events,
    handle_repair_stop, handle_repair_delete, handle_improve;
route_handler handle_model_list;
route_handler handle_agent_create, handle_agent_list, handle_agent_get, handle_agent_configure;
route_handler handle_agent_delete, handle_agent_send, handle_agent_messages, handle_agent_events;
route_handler handle_agent_diff, handle_agent_decide, handle_agent_stop, handle_agent_clear;
route_handler handle_agent_rewind, handle_agent_branch;
route_handler handle_delegation_create;
route_handler handle_service_list, handle_services_grant;
route_handler handle_file_read, handle_file_write, handle_hydrate, handle_persist, handle_stdin;
route_handler handle_tool, handle_watch;
route_handler handle_network_get, handle_network_set;
route_handler handle_checkpoint_create, handle_checkpoint_list, handle_checkpoint_history;
route_handler handle_checkpoint_get, handle_checkpoint_update, handle_checkpoint_delete;
route_handler handle_checkpoint_file, handle_checkpoint_export, handle_checkpoint_import;
route_handler handle_checkpoint_image, handle_restore, handle_sandbox_fork, handle_diff;
route_handler handle_header_rules_set;
route_handler handle_app_create, handle_app_list, handle_app_get, handle_app_delete;
route_handler handle_app_restart, handle_app_stop, handle_app_logs, handle_app_errors;
route_handler handle_app_errors_clear, handle_deploy_create, handle_deploy_list, handle_deploy_get;
route_handler handle_deploy_rollback, handle_deploy_delete;
route_handler handle_build_create, handle_build_list, handle_build_get, handle_build_send;
route_handler handle_build_deploy;
route_handler handle_ready, handle_prometheus, handle_metrics, handle_usage, handle_prices;
route_handler handle_drain, handle_node_list, handle_node_drain;
route_handler handle_gc, handle_fsck, handle_backup;
route_handler handle_sandbox_budget, handle_sandbox_top_up, handle_tenant_budget;
route_handler handle_tenant_top_up, handle_run_budget, handle_run_budget_set, handle_run_top_up;
route_handler handle_run_budget_list, handle_run_budget_delete;
route_handler handle_port_expose, handle_port_list, handle_port_revoke, handle_port_connect;
route_handler handle_tunnel_create, handle_tunnel_delete;
route_handler handle_mount, handle_unmount, handle_mount_list;

extern const struct failure tool_failures[], lab_failures[], agent_failures[], node_failures[];

/* The tool that a path or pattern ending in /tools/NAME or /git/NAME stands for, or NULL. */
const struct tool *route_tool(const char *path);
route_handler handle_image_import, handle_image_build, handle_image_list, handle_image_get;
route_handler handle_image_delete;
