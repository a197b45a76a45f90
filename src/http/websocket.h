/* The server's side of a WebSocket, on wslay. No extension is accepted. It belongs to the
 * connection's thread, and its errors are those of http.h. */
#pragma once
#include "http/http.h"

#define WEBSOCKET_MESSAGE_MAX (8 * MIB)

enum {
    WEBSOCKET_NORMAL = 1000,
    WEBSOCKET_FAILED = 1011,
};

struct websocket;

struct websocket_message {
    bool text;
    const char *data; /* valid until the next call */
    size_t len;
};

/* -EINVAL unless the request asks for an upgrade that can be given. */
must_check int websocket_check(const struct http_request *request, struct error *err);

/* Responds with 101. */
must_check int websocket_accept(struct http_request *request, struct websocket **ret,
                                struct error *err);

/* Returns 1 with the next message, or 0 if none has come. -ECONNABORTED once the client has closed,
 * or broken the protocol. */
must_check int websocket_receive(struct websocket *socket, struct websocket_message *ret,
                                 struct error *err);

/* Waits until there may be a message, `fd` is readable, or the deadline. Pings a silent client. */
must_check int websocket_wait(struct websocket *socket, int fd, int64_t deadline,
                              struct error *err);

/* These wait for a slow client. The second takes over `value`. */
must_check int websocket_send(struct websocket *socket, const void *data, size_t len,
                              struct error *err);
must_check int websocket_send_json(struct websocket *socket, json_t *value, struct error *err);

/* Says goodbye, and waits briefly for the client to. */
void websocket_close(struct websocket *socket, uint16_t status);

void websocket_done(struct websocket **socket);
