/* What an errno means on each kind of route: the tables that the rows of routes.c name. */
#pragma once
#include "api/route.h"

extern const struct failure app_failures[], backup_failures[], checkpoint_failures[],
    deploy_failures[], exec_failures[], hydrate_failures[], image_failures[], key_failures[],
    lifecycle_failures[], mount_failures[], old_file_failures[], persist_failures[],
    port_failures[], process_failures[], read_failures[], remote_failures[], rest_failures[],
    run_budget_failures[], session_failures[], stdin_failures[], tunnel_failures[],
    unmount_failures[], write_failures[];
