/* The way in to what listens inside a sandbox. */
#pragma once
#include "sandbox/sandbox.h"

/* Wakes it if need be, and returns a blocking TCP socket that is connected to `port` on 127.0.0.1
 * or else ::1. -ECONNREFUSED if nothing listens, -ETIMEDOUT if it does not accept in 5 s. The
 * socket does not count as activity: hold the handle while it is in use. */
must_check int sandbox_connect(struct sandbox *sandbox, uint16_t port, struct error *err);

/* Whether it has processes that run, so that a socket from earlier may still be answered. */
bool sandbox_is_awake(struct sandbox *sandbox);
