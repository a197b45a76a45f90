/* What the guest does with a connection's frames. */
#pragma once
#include "guest/client.h"

/* A failure is sent to the client, and ends the connection. */
must_check int request_handle(struct client *client, const struct frame *request,
                              struct error *err);

/* A later frame, from a client that feeds a process. */
must_check int input_handle(struct client *client, const struct frame *frame, struct error *err);
