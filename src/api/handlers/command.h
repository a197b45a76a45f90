/* What the routes that run commands share: reading one from a request, and describing a process. */
#pragma once
#include "api/call.h"
#include "sandbox/process.h"

#define TIMEOUT_MS_MAX (UINT64_C(365) * 24 * 60 * 60 * 1000)

/* Reads the body, and starts the command in the call's sandbox, which is started if need be.
 * `ret_timeout_ms` may be NULL. */
must_check int command_start(struct call *call, bool background, struct sandbox **ret_sandbox,
                             struct process **ret, uint64_t *ret_timeout_ms, struct error *err);

/* -EINVAL unless `id` is fit for a session or a process; `what` names it in the message. */
must_check int check_id(const char *what, const char *id, struct error *err);

/* The Session-Id header, checked; NULL if there is none. */
must_check int call_session(const struct call *call, const char **ret, struct error *err);

json_t *signal_name(int number);
json_t *describe_exit(const struct process_exit *exit);
json_t *describe_process(const struct process_record *record);
