#pragma once
#include "api/call.h"
#include "sandbox/transfer.h"

/* A tar_source whose context is the http_request. */
ssize_t body_source(void *request, const char **ret, struct error *err);

/* Responds with all that `transfer` yields. An error before the first piece still gets a status of
 * its own; a later one cuts the connection. */
must_check int respond_with_transfer(struct call *call, struct transfer *transfer, uint64_t size,
                                     struct error *err);

/* Makes the transfer fail once the client has gone, rather than wait on for the sandbox. */
void call_bind_transfer(const struct call *call, struct transfer *transfer);
