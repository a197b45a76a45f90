/* What the files of this layer share. */
#pragma once
#include "link/link.h"

#include <sys/queue.h>

#define SEAL_HEADER "Bothy-Link"
#define SERVICE_PREFIX "/.link/"
#define NONCE_SIZE 33
#define PROOF_SIZE 65
#define SEAL_SIZE 320

/* The nodes that a request has left or could not reach, by their fences. */
struct trail {
    int64_t fences[LINK_HOPS_MAX];
    unsigned count;
};

/* One end's view of a connection. The receiver chose the challenge. */
struct channel {
    int64_t fence; /* the receiver's */
    char challenge[NONCE_SIZE];
    uint64_t count; /* of the seals so far */
};

/* A connection's http_memo(). */
struct memo {
    struct channel channel;
    struct journey { /* of the request in hand */
        struct trail left, missed;
        int64_t first_miss_ms;
        uint64_t subject; /* see link_recall(); 0 for none */
        bool hinted, again;
    } journey;
};
_Static_assert(sizeof(struct memo) <= HTTP_MEMO_SIZE, "it fits");

static inline struct journey *journey_of(struct http_request *request)
{
    return &((struct memo *)http_memo(request))->journey;
}

/* seal.c. A seal is "CLAIM PROOF", and a claim is one of:
 *   hello NONCE         begins a channel
 *   pass PEER FENCE...  a client's request, and the nodes that it has left
 *   ask                 for a service */

struct target {
    const char *method, *path, *query;
};

/* Each takes the channel's next place. The second gives the claim, if the seal is true. */
void seal_make(struct channel *channel, const struct target *target, const char *claim,
               char ret[static SEAL_SIZE]);
must_check bool seal_open(struct channel *channel, const struct target *target, const char *seal,
                          char ret_claim[static SEAL_SIZE]);

/* With which a receiver shows that it has the key, and is the run that was meant. */
void seal_welcome(const struct channel *channel, const char *nonce, char ret[static PROOF_SIZE]);

/* Never 0, and nobody without the key can choose it. */
uint64_t seal_hash(const char *scope, const char *subject);

/* trunk.c: connections to other nodes. One in use is reset if its node is lost, or falls silent. */

struct trunk {
    int fd;
    struct node node;
    struct channel channel;
    bool forwarded; /* see `kept` in struct forward */
    bool reusable;
    int64_t idle_since;
    LIST_ENTRY(trunk) link;
};

/* A kept one, unless `fresh`. -ECOMM if there is none to be had. */
must_check int trunk_take(const struct node *node, bool fresh, struct trunk **ret,
                          struct error *err);
void trunk_done(struct trunk **pointer); /* keeps it, if it is `reusable` */

/* A short exchange. Both fail with -ECOMM; the second also unless the status is 200. */
must_check int trunk_send(struct trunk *trunk, const char *path, const char *claim,
                          const json_t *body, int64_t deadline, struct error *err);
must_check int trunk_receive(struct trunk *trunk, int64_t deadline, json_t **ret,
                             struct error *err);

/* hint.c */

void hint_note(uint64_t subject, const char *node); /* NULL forgets it */

/* ask.c */

/* `path` is what follows SERVICE_PREFIX. */
void ask_serve(struct http_request *request, const char *path);
