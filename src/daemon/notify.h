/* The service manager's side of a start: systemd's protocol for Type=notify. */
#pragma once
#include "base/base.h"

/* Says that the server is ready, to the socket in $NOTIFY_SOCKET. Does nothing if there is none. */
must_check int notify_ready(struct error *err);
