/* The Connect protocol, with JSON, as envd speaks it.
 *
 * A unary call needs little from here: call_read_object(), http_respond_json(), and a returned
 * error, which the dispatcher words. A streaming call's handler is given to connect_serve(). */
#pragma once
#include "api/route.h"

#define CONNECT_MESSAGE_MAX (16 * MIB)
#define CONNECT_USER_SIZE 128

/* For a route's row: -EEXIST is `already_exists`, -ETIMEDOUT is `deadline_exceeded`. */
extern const struct failure connect_failures[];

/* Connect's name for an HTTP status of failure. */
const char *connect_code(int status);

/* The user that Basic authentication names; "" for the default. Whether the sandbox has that user
 * is for the caller to find out, and to report as -EKEYREJECTED. */
must_check int connect_user(const struct call *call, char ret[static CONNECT_USER_SIZE],
                            struct error *err);

/* Messages gather in a batch, which leaves when it is full, at a wait, and at the end. */
struct connect_stream {
    struct call *call;
    int64_t deadline;      /* the client's, or NEVER */
    const char *keepalive; /* the message for long silences; set it once the first has been added */

    struct buf received, batch;
    int64_t sent_at, silence_ms;
};

/* `request` is the client's first message. A returned error is sent in the last frame, even if it
 * comes before any message, except that -EIDRM cuts the connection: SDKs take only a cut for the
 * death of a sandbox. */
typedef int connect_handler(struct connect_stream *stream, const json_t *request,
                            struct error *err);
must_check int connect_serve(struct call *call, connect_handler *handle, struct error *err);

/* The same for a client that streams. The second returns 1 with its next message, 0 at the end. */
must_check int connect_serve_upload(struct call *call, connect_handler *handle, struct error *err);
must_check int connect_receive(struct connect_stream *stream, json_t **ret, struct error *err);

/* Takes over `message`; NULL, which is what a failed json_pack() gives, is an error. */
must_check int connect_send(struct connect_stream *stream, json_t *message, struct error *err);

/* A message that is `before`, `data` in base64, and `after`. */
must_check int connect_send_bytes(struct connect_stream *stream, const char *before,
                                  struct iovec data, const char *after, struct error *err);

/* Sends the batch and waits until `fd` is readable. This and both of the above fail with
 * -ETIMEDOUT once the deadline has passed. */
must_check int connect_wait(struct connect_stream *stream, int fd, struct error *err);
