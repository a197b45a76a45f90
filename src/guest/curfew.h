/* The last defence against a sandbox that runs on two nodes: see wire/curfew.h. */
#pragma once
#include "base/base.h"

/* Takes over GUEST_FD_CURFEW. Returns -1 with errno on failure. */
must_check int curfew_watch(void);
