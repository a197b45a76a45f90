/* One HTTP POST, through libcurl. Redirects are not followed: the headers hold a credential. */
#pragma once
#include "model/model.h"

#define CANCEL_POLL_MS 100

struct response {
    long status;
    int64_t retry_after_ms; /* 0 if the server did not say */
    struct buf body;
};

/* Whether `url` is an http or https address. */
bool url_valid(const char *url);

/* `headers` end in NULL. Takes the deadline and cancellation from `request`. Fills `response`,
 * whose body has its limit set, for any status. -ECONNRESET for a failure that may pass; otherwise
 * as model_complete(). */
must_check int http_post_json(const char *url, const char *const *headers, const struct buf *body,
                              const struct model_request *request, struct response *response,
                              struct error *err);
