/* The service manager's side of a start: systemd's protocol for Type=notify. */
#pragma once
#include "base/base.h"

/* Whether $NOTIFY_SOCKET names a socket. */
bool notify_is_awaited(void);

/* Says there that the server is ready. Does nothing if there is none. */
must_check int notify_ready(struct error *err);
