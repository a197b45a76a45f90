/* How an errno becomes a response. */
#pragma once
#include "http/http.h"

struct failure {
    int error;
    int status;
    const char *code;
};

/* `own` is a route's list, or NULL. Its rows come before the common ones, except its last, whose
 * `error` is 0 and which covers what neither names. */
const struct failure *failure_of(const struct failure *own, int error);

void failure_respond(struct http_request *request, const struct failure *row, const char *message);
