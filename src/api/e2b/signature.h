/* Signed URLs of /files. The dispatcher checks them, for rows with ACCESS_E2B_SIGNED. Both fail
 * with -EKEYREJECTED if the signature is missing, wrong or stale. */
#pragma once
#include "catalog/e2b.h"
#include "http/http.h"

must_check int signature_check(const struct http_request *request, const char *token,
                               struct error *err);

/* Such a URL names no sandbox, so this tries the token of each. */
must_check int signature_find_sandbox(struct db *db, const struct http_request *request,
                                      struct e2b_row *ret, struct error *err);
