/* The client's side of a WebSocket. wslay is loaded at first use, so no other command pays for it.
 */
#pragma once
#include "cli/client/client.h"

struct websocket;

typedef int message_sink(void *context, bool is_text, const char *data, size_t len,
                         struct error *err);

/* Over `call` (borrowed), which has been upgraded. */
must_check int websocket_open(struct call *call, message_sink *sink, void *context,
                              struct websocket **ret, struct error *err);

/* Reads once, which may block, and hands on each message that is then whole. -ECONNRESET once the
 * server has closed. */
must_check int websocket_receive(struct websocket *socket, struct error *err);

must_check int websocket_send(struct websocket *socket, bool is_text, const void *data, size_t len,
                              struct error *err);

void websocket_done(struct websocket **socket);
