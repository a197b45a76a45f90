/* A small HTTP client for a bothy server. Each call has a connection of its own, and bodies stream
 * both ways. A call is for one thread.
 *
 * An answer other than 2xx is an error with the server's own sentence, and an errno for its status:
 * -EINVAL (400, 422), -EACCES (401, 403), -ENOENT (404), -EBUSY (409), -EFBIG (413), -EAGAIN (429,
 * 503) or -EREMOTEIO. Failing to reach or hear the server is never one of those. */
#pragma once
#include "base/json.h"
#include "cli/client/endpoint.h"

#include <sys/types.h>

struct call;

struct call_request {
    const char *method;
    const char *path;    /* "/v1/sandbox", already percent-encoded */
    const json_t *json;  /* the whole body; or */
    const char *streams; /* the content type of a body that call_write() will send; or neither */
    const char *accept;  /* optional */
    const char *session; /* optional */
    const char *headers; /* optional: more of them, each ending in CRLF */
    bool upgrades;       /* to a WebSocket */
    bool to_tcp;         /* with `upgrades`: to a port's plain bytes instead */
    bool keeps_open;     /* the server is not asked to close it after the answer */
    bool patient;        /* waits without limit, rather than two minutes for each read or write */
};

/* Connects, and sends the request. */
must_check int call_open(const struct endpoint *server, const struct call_request *request,
                         struct call **ret, struct error *err);

/* Sends a piece of the body. `call` is a struct call: this fits tar_sink. If the server has stopped
 * listening because it refuses the request, the error is that refusal. */
must_check int call_write(void *call, const void *data, size_t len, struct error *err);

/* Ends the body, if it streams, and waits for the head of the answer. */
must_check int call_response(struct call *call, struct error *err);

/* A header of the answer, or NULL. */
const char *call_header(const struct call *call, const char *name);

/* Returns the length of the body's next piece, which is valid until the next call; 0 at the end. */
must_check ssize_t call_read(struct call *call, const char **ret, struct error *err);

/* After an upgrade, call_read() gives the connection's own bytes, and this sends them. */
must_check int call_send(struct call *call, const void *data, size_t len, struct error *err);

/* For a socket that has been made non-blocking, on which call_read() gives -ETIMEDOUT and an errno
 * of EAGAIN in place of waiting. The first returns how much it sent; after 0, offer the same again.
 * The second ends this direction only, or returns false if that has to be tried again. */
must_check ssize_t call_send_some(struct call *call, const void *data, size_t len,
                                  struct error *err);
must_check bool call_end_sending(struct call *call);

/* The socket, to poll or to shut down. First take what call_has_unread() says has come. */
int call_fd(const struct call *call);
bool call_has_unread(const struct call *call);

/* The whole body, as JSON. */
must_check int call_read_json(struct call *call, json_t **ret, struct error *err);

void call_done(struct call **call);

/* All of the above in one. With `ret` NULL the answer's body is not read. */
must_check int call_json(const struct endpoint *server, const struct call_request *request,
                         json_t **ret, struct error *err);
