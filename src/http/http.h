/* One HTTP/1.1 exchange, as its handler sees it: read the body if it is wanted, then respond once.
 * A request belongs to its connection's thread, and all that it lends is valid until the handler
 * returns.
 *
 * The client's faults have errnos of their own, so that they cannot be taken for a sandbox's:
 *   -EMSGSIZE      the body is over its limit
 *   -EBADMSG       its framing is broken
 *   -ETIME         it stalled
 *   -ECONNABORTED  the client has gone, or stopped reading */
#pragma once
#include "base/clock.h"
#include "base/json.h"

#include <sys/types.h>
#include <sys/uio.h>

#define HTTP_HEAD_MAX (64 * KIB)
#define HTTP_HEADERS_MAX 100
#define HTTP_KEPT_MAX (64 * MIB)
#define HTTP_LENGTH_UNKNOWN UINT64_MAX

struct http_request {
    const char *method;
    const char *path;  /* still percent-encoded */
    const char *query; /* likewise, without the '?'; "" if there is none */
    uint64_t length;   /* of the body; HTTP_LENGTH_UNKNOWN if it is chunked */
    /* Of a target such as a proxy is sent: "http" and "host:80". CONNECT has only the second, and
     * an ordinary request has "" for both. */
    const char *scheme, *authority;
};

/* The first header of that name, in any case, or NULL. */
const char *http_header(const struct http_request *request, const char *name);

/* Every header, in order: `for (struct http_field f = { 0 }; http_next_header(request, &f);)`. */
struct http_field {
    const char *name, *value;
};
bool http_next_header(const struct http_request *request, struct http_field *field);

/* The client's numeric address, or "unknown". */
const char *http_peer(struct http_request *request);

/* For what another server has passed on: whose it was, and taking out a header of that hop's. The
 * second voids what http_header() has given. */
void http_set_peer(struct http_request *request, const char *peer);
void http_remove_header(struct http_request *request, const char *name);

/* The handler's own memory, which lasts as long as the connection and is zero at first. */
#define HTTP_MEMO_SIZE 256
void *http_memo(struct http_request *request);

/* In place of reading the body and responding: lends the blocking socket, which is closed when the
 * handler returns. `ret_early` is what has been received beyond the head, still in its framing.
 * `status` is only for http_status(). */
int http_take_over(struct http_request *request, int status, struct iovec *ret_early);

/* ---- The body. A client that sent `Expect: 100-continue` is asked for it at the first read. */

/* Fails at once if the declared length is over `limit`; otherwise reading past it will. */
must_check int http_body_limit(struct http_request *request, uint64_t limit, struct error *err);

/* For a body that comes as somebody types it: allows the long silences of a stream. */
void http_body_expect_pauses(struct http_request *request);

/* Returns the length of the next piece, which is valid until the next call; 0 at the end. */
must_check ssize_t http_body_read(struct http_request *request, const char **ret,
                                  struct error *err);

/* Appends the rest of the body to `out`. */
must_check int http_body_read_all(struct http_request *request, struct buf *out, struct error *err);

/* From the first call on, what http_body_read_all() reads is kept, up to HTTP_KEPT_MAX. The second
 * returns whether the request can be handled anew: no response is begun, and all that was read of
 * the body was kept. If so, the body is back at its start, with no limit. */
void http_body_keep(struct http_request *request);
must_check bool http_rewind(struct http_request *request);

/* ---- The response. */

/* Adds a header to the response to come. A name or value that could break out of its line turns
 * that response into a 500. */
void http_add_header(struct http_request *request, const char *name, const char *value);
void http_forget_added_headers(struct http_request *request);

/* A whole response in one send. `type` may be NULL. A failure just closes the connection, since
 * nobody is left to tell. */
void http_respond(struct http_request *request, int status, const char *type, const void *body,
                  size_t len);

/* Takes over `value`. NULL, which is what a failed json_pack() gives, makes a 500. */
void http_respond_json(struct http_request *request, int status, json_t *value);

/* {"error": message, "code": code} */
void http_respond_error(struct http_request *request, int status, const char *code,
                        const char *message);

/* Whether a response has been begun, so that it is too late for another. */
bool http_responded(const struct http_request *request);

/* Of the response that has been begun; 0 before that. */
int http_status(const struct http_request *request);

/* For other threads, while the handler runs. The first tells whether the client may have the whole
 * response by now. The second cuts the connection, so that the handler finds the client gone. */
bool http_answered(const struct http_request *request);
void http_cut(struct http_request *request);

/* A response in pieces, of `length` bytes or HTTP_LENGTH_UNKNOWN. The head leaves with the first
 * piece, which may be empty. Sending waits for a slow client. If the handler returns without
 * http_stream_end(), the connection is cut, so the client can tell that the body is not whole. */
void http_stream_begin(struct http_request *request, int status, const char *type, uint64_t length);
must_check int http_stream_send(struct http_request *request, const void *data, size_t len,
                                struct error *err);
must_check int http_stream_end(struct http_request *request, const void *data, size_t len,
                               struct error *err);

/* Waits until `fd` is readable. -ECONNABORTED as soon as the client hangs up, -ETIMEDOUT at the
 * deadline. With an `fd` of -1 it only watches the client. */
must_check int http_wait(struct http_request *request, int fd, int64_t deadline, struct error *err);

/* Before any request. Whenever `fd` is readable, every wait ends in -ECOMM, with `why`. */
void http_interrupt_waits(int fd, const char *why);
