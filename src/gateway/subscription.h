/* A ChatGPT subscription in place of an API key: the login that Codex keeps in auth.json, held and
 * renewed by the daemon. See docs/models.md. */
#pragma once
#include "gateway/service.h"

struct subscription;

/* What one call goes with. */
struct permit {
    const char *url, *account; /* the subscription's; `account` may be NULL */
    char *authorization;       /* the header's value */
    const char *token;         /* the secret in that */
    uint64_t generation;       /* from 1; each renewal starts another */
};

/* Reads a service's setting `subscription`, after its secret. An API key comes first: the secret,
 * and then one in auth.json, which becomes the secret. Only with neither is `service->own` set, to
 * a struct subscription. Before engine_open(). */
must_check int subscription_read(const struct yaml *node, struct service *service,
                                 struct error *err);

/* Fills `permit`, after renewing the login if it is about to expire. A permit that is filled
 * already is taken to have been turned down, and is exchanged for a newer one. Safe from any
 * thread.
 *   -EKEYEXPIRED   only logging in again will help
 *   -EHOSTUNREACH  the login could not be renewed just now */
must_check int subscription_permit(struct subscription *subscription, struct net *net,
                                   struct permit *permit, struct error *err);

void permit_done(struct permit *permit);
