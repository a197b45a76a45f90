/* How nodes speak to each other: HTTP, on the port that clients use. A node *passes* a client's
 * request on as it came, to be checked and answered by the receiver; or it *asks* for itself.
 *
 * Each request bears a *seal*, made with the operator's key, that is good for one place in one
 * connection to one run of one node. Nothing is encrypted.
 *
 * All is safe from any thread, and only for a cluster that is shared, unless it says otherwise. */
#pragma once
#include "catalog/nodes.h"
#include "cluster/cluster.h"
#include "http/http.h"

#define LINK_HOPS_MAX 6
#define LINK_MESSAGE_MAX (4 * MIB) /* a question or an answer */

/* Before the first request, once the node has its lease. */
must_check int link_start(const char *operator_key, struct error *err);

/* This run of this node. Its load is as it was at the start. */
const struct node *link_self(void);

/* Comes first for each request at the server's port. Returns true if that was all: it was a node's
 * own, or its seal was false. Otherwise it is a client's, as the first node saw it. */
bool link_receive(struct http_request *request);

/* In place of that, for a request from anywhere else that may have to be passed on. */
void link_begin(struct http_request *request);

/* ---- Passing. */

struct link_passage {
    /* Optional: the receiver gives it to this service, with `path`, and checks no credential. */
    const char *service, *path;
    /* Optional: ends a stream of events whose node is lost. Without it, the connection is cut. */
    const char *last_event;
};

/* Passes the request to cluster_referral(), and its reply back. `how` may be NULL.
 *
 * Returns 0 if nothing is left to do: the node has answered, and recorded that. Or else nothing was
 * sent, and link_again() now says so. Beyond the client's errors of http.h:
 *   -ECOMM      nothing was sent, and it is too late to try again
 *   -ENETRESET  the node was lost meanwhile, and may have done any part of it */
must_check int link_pass(struct http_request *request, const struct link_passage *how,
                         struct error *err);

/* Whether to handle the request anew, since another may have what it needs by now. */
must_check bool link_again(struct http_request *request);

/* How often it has been passed on; whether by that node; and whether this one could not reach it.
 */
unsigned link_hops(struct http_request *request);
bool link_has_left(struct http_request *request, const struct node *node);
bool link_has_missed(struct http_request *request, const struct node *node);

/* Names what the request is about, to save asking the catalog who has that: -EREMOTE if a request
 * about the same was passed on a moment ago. The receiver knows better if that is stale. Returns 0
 * on one machine. */
must_check int link_recall(struct http_request *request, const char *scope, const char *subject,
                           struct error *err);

/* ---- Asking. What is asked comes from a node, and so is trusted. */

struct link_service {
    const char *name;
    void *context;
    /* One of these. The first may leave `ret` NULL, and its error reaches the node that asked. */
    int (*answer)(void *context, const json_t *question, json_t **ret, struct error *err);
    void (*serve)(void *context, struct http_request *request, const char *path);

    struct link_service *next; /* this layer's */
};

/* Before the first request. `service` is borrowed for the process's life. */
void link_offer(struct link_service *service);

/* `ret` is optional. -ECOMM if no answer came, whether or not the question did. */
must_check int link_ask(const char *node, const char *service, const json_t *question,
                        int64_t deadline, json_t **ret, struct error *err);

/* Asks all others that have a lease, at once, and gives an array of their answers if `ret` is not
 * NULL. Returns how many gave none. On one machine there are no others. */
must_check int link_ask_all(const char *service, const json_t *question, json_t **ret,
                            struct error *err);
