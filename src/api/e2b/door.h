/* For the dispatcher: which requests are E2B's, who may make them, and how they are refused. */
#pragma once
#include "api/bearer.h"
#include "api/e2b/e2b.h"

/* A port of a sandbox. The id is empty if what was given cannot be one. */
struct e2b_address {
    uint16_t port;
    char id[ID_SIZE];
};

/* Whether the label is "PORT-ID" and no more. */
bool e2b_label_parse(const char *label, struct e2b_address *ret);

/* Whether the request is for something in a sandbox: by its Host, by its headers, or as a signed
 * URL, which names no id. */
bool e2b_address_of(const struct api *api, const struct http_request *request,
                    struct e2b_address *ret);

/* The table for that port, or NULL if it is the sandbox's own. */
const struct route *e2b_routes_at(uint16_t port);

/* Whether the header holds the token. How long that takes says nothing of the token. */
bool e2b_token_given(const struct http_request *request, const char *header, const char *token);

/* For the in-sandbox kinds of access. `row` must outlive the call. */
must_check int e2b_admit(struct call *call, enum access access, struct bearer *bearer,
                         struct e2b_row *row, struct error *err);

/* Adds what every reply of these planes has; and answers a browser's preflight. */
void e2b_add_headers(struct http_request *request);
void e2b_respond_preflight(struct http_request *request);

/* Responds in the shape of the plane that `routes` is the table of. */
void e2b_respond_failure(const struct call *call, const struct route *routes,
                         const struct failure *failure, const struct error *err);

/* The reply for a sandbox that is unknown, killed or paused. */
void e2b_respond_absent(struct http_request *request, const struct e2b_address *address);

/* ports.c: passes a request on to a server in the sandbox. */
void e2b_serve_port(const struct api *api, struct http_request *request,
                    const struct e2b_address *address);
