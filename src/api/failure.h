/* How an errno becomes a response. */
#pragma once
#include "http/http.h"

struct failure {
    int error;
    int status;
    const char *code;
};

/* `own` is a route's list, or NULL. Its rows come before the common ones, except its last, whose
 * `error` is 0 and which covers what neither names. Returns the status. */
int failure_respond(struct http_request *request, const struct failure *own,
                    const struct error *err);
