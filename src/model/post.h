/* One HTTP POST, through libcurl. Redirects are not followed: the headers hold a credential. */
#pragma once
#include "model/model.h"

#define CANCEL_POLL_MS 100

/* Those that a caller keeps open between its requests, to save handshakes. It starts zeroed. */
struct connections {
    void *multi;
};

void connections_done(struct connections *connections);

struct response {
    long status;
    int64_t retry_after_ms; /* 0 if the server did not say */
    struct buf body;

    struct connections *connections; /* optional */
    /* Optional: takes the body of a 2xx as it comes. Its error ends the exchange. */
    int (*stream)(void *context, const char *data, size_t len, struct error *err);
    void *context;
};

/* Whether `url` is an http or https address. */
bool url_valid(const char *url);

/* `headers` end in NULL. Takes the deadline and cancellation from `request`. Fills `response`,
 * whose body has its limit set, for any status. -ECONNRESET for a failure that may pass; otherwise
 * as model_complete(). */
must_check int http_post_json(const char *url, const char *const *headers, const struct buf *body,
                              const struct model_request *request, struct response *response,
                              struct error *err);
