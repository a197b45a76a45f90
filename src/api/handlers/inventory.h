#pragma once
#include "api/route.h"

/* 200, with all that may be said of the sandbox. */
must_check int respond_with_sandbox(struct call *call, struct sandbox *sandbox, struct error *err);

extern const char *const on_timeout_names[]; /* by enum on_timeout */
