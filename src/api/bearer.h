/* The bearer of a key: who is calling, and which of those calls are under way. */
#pragma once
#include "api/api.h"
#include "api/route.h"
#include "catalog/signins.h"

#include <sys/queue.h>

extern const struct key_row operators_key;

/* Start it with the first two members set and the rest zero. */
struct bearer {
    struct http_request *request;
    int64_t arrived_us;
    struct key_row key;           /* empty for a stranger */
    struct signin signin;         /* what it showed in the key's place, if anything */
    char digest[KEY_DIGEST_SIZE]; /* of the tenant's key, if it showed that */
    bool is_operator;
    bool is_leaving;     /* this is the call that ended its session */
    const char *sandbox; /* the id of the one whose own token it bears, or NULL */
    LIST_ENTRY(bearer) link;
};

/* By a bearer token, or in the other way that `access` allows. -EKEYREJECTED for a stranger. */
must_check int bearer_identify(const struct api *api, enum access access, struct bearer *bearer,
                               struct error *err);

/* For one who has shown a sandbox's own token. Borrows `id`. */
void bearer_enter_sandbox(struct bearer *bearer, const char *tenant, const char *id);
void bearer_done(struct bearer *bearer);

/* Cuts the connection of each call that came with this key, which must have been removed. */
void bearers_dismiss(const char *key_id);

/* The same for the other calls of this bearer's session. */
void bearers_sign_out(const struct bearer *bearer);

/* After either of those: has the other nodes do likewise. On return none admits it any more. */
void bearers_tell_others(void);

/* For a cluster: cuts such calls within seconds, also if this node was not told. */
must_check int bearers_watch(struct api *api, struct error *err);

/* Cuts each call that came with this sandbox's token. */
void bearers_evict(const char *id);

/* Waits, briefly, for the end of every call whose client may have its answer already. */
void bearers_await_answered(void);
