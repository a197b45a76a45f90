/* Sends all TCP that is not for loopback to WIRE_OUTBOUND_PORT, and all DNS to 127.0.0.1. */
#pragma once
#include "base/base.h"

/* In the caller's network namespace, whose loopback must be up. */
must_check int redirect_set_up(struct error *err);
