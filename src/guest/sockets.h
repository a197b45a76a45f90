/* Hands sockets of the sandbox's network to the daemon. */
#pragma once
#include "guest/client.h"

must_check int sockets_give_wires(struct client *client, const struct frame *request,
                                  struct error *err);
must_check int sockets_give_new(struct client *client, const struct frame *request,
                                struct error *err);
