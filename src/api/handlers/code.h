/* The code interpreter's routes. */
#pragma once
#include "api/route.h"

#define BODY_CODE (32 * MIB) /* the longest code, with JSON's escapes */

route_handler handle_code_run, handle_code_context_create, handle_code_context_list;
route_handler handle_code_context_restart, handle_code_context_delete;
route_handler handle_e2b_execute, handle_e2b_context_create, handle_e2b_context_list;

extern const struct failure code_failures[];
