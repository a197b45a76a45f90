/* The OpenAPI document: the files of openapi/ merged, and completed from the route table. */
#pragma once
#include "api/route.h"

/* Fails, naming it, if a route has no entry or an entry has no route. */
must_check int openapi_document(const struct route *routes, json_t **ret, struct error *err);

/* Appends the document as one HTML page that loads nothing and runs nothing. */
void openapi_page(struct buf *out, json_t *document);
