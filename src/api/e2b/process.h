/* envd's process.Process service. The guest holds all its state, so a restart of the server loses
 * none: a process that Start made is a rejoinable one, whose memo is its entry in List. */
#pragma once
#include "api/e2b/connect.h"
#include "sandbox/process.h"

/* The latest process that the request's `process` selects, by pid or tag. -ESRCH if there is none,
 * or with `live` if it has ended. */
must_check int e2b_process_find(struct call *call, const json_t *request, bool live,
                                struct process_record *ret, struct error *err);

/* The request's `pty.size`. A side that is absent or 0 gets the usual length. */
must_check int e2b_terminal_size(const json_t *request, struct terminal_size *ret,
                                 struct error *err);

route_handler handle_e2b_process_start, handle_e2b_process_connect, handle_e2b_envs;
route_handler handle_e2b_process_list, handle_e2b_process_input, handle_e2b_process_stream_input;
route_handler handle_e2b_process_close_stdin, handle_e2b_process_signal, handle_e2b_process_update;
