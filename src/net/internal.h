/* What the files of this layer share. Nothing outside it includes this. */
#pragma once
#include "base/lock.h"
#include "catalog/traffic.h"
#include "http/relay.h"
#include "net/dial.h"
#include "net/net.h"

#include <stdatomic.h>

#define ACCOUNT_BUCKETS 1024
#define CONNECTION_IDLE_MS (60 * 60 * 1000)
#define DIARY_DECISIONS_MAX 60 /* in a minute, of those allowed and of the rest */

struct net {
    struct db *db;
    struct recorder *recorder;
    struct net_config config;
    struct policy *ceilings; /* one for each of config.tenants, and then the default */
    struct station *station;
    struct sandbox_observer observer;

    pthread_mutex_t lock; /* for the table, and each account's `next` and `holds` */
    struct account *accounts[ACCOUNT_BUCKETS];
    atomic_bool ticking;
};

/* ---- diary.c: a sandbox's share of the audit log. Under its account's lock. */

enum diary_kind {
    DIARY_ALLOWED,
    DIARY_REFUSED,
    DIARY_OTHER, /* the layers above */
    DIARY_KINDS,
};

struct diary {
    int64_t ends_ms; /* of the present minute */
    unsigned written[DIARY_KINDS], unwritten;
    uint32_t decisions[DIARY_OTHER][DIARY_DECISIONS_MAX]; /* hashes, so that none is repeated */
};

/* Whether there is room for an entry. */
bool diary_admits(struct diary *diary, enum diary_kind kind, const char *detail);

/* Begins a new minute if it is time, or `now`. Returns how many found no room in the last. */
unsigned diary_turn(struct diary *diary, bool now);

void diary_write(struct recorder *recorder, const struct caller *caller, const char *operation,
                 const char *result, const char *detail);

/* ---- account.c: what is known of a sandbox that has wires. */

struct account {
    struct net *net;
    struct caller caller;
    struct account *next;
    unsigned holds;
    atomic_bool open;  /* it has wires, which is one hold */
    atomic_bool owing; /* an outage has kept its counts unsaved, so it stays with no hold */

    pthread_mutex_t lock; /* for the rest, and its passages */
    struct policy policy;
    bool loaded; /* `total` includes what the catalog had */
    struct traffic total, unsaved;
    struct passage *passages;
    struct diary diary;
};

/* Held, or NULL. */
struct account *account_find(struct net *net, const char *id);
void account_done(struct account **pointer);

/* The first gives the account, held; or NULL if memory ran out. */
struct account *account_open(struct net *net, struct sandbox *sandbox);
void account_close(struct net *net, const char *id);

/* Under its lock. */
must_check int account_load(struct account *account, struct error *err);
void account_count(struct account *account, struct traffic more);
void account_note(struct account *account, enum diary_kind kind, const char *operation,
                  const char *result, const char *detail);

/* Brings the catalog up to date. That also happens every second. */
void account_save(struct account *account);
void accounts_save(struct net *net);

/* ---- passage.c: one connection, from the wish for it to its end. */

struct passage {
    struct net *net;
    bool charged;                 /* to a sandbox, which is refused unless it has an account */
    struct account *account;      /* held, or NULL */
    const struct policy *ceiling; /* NULL for the operator, whom the guard leaves alone too */
    struct destination to;

    const struct upstream_proxy *proxy;
    struct addresses addresses; /* those that are allowed */

    struct passage *next;
    bool listed, cut;
    char server_name[HOST_NAME_SIZE]; /* what the client calls the host */
    const char *named_by;             /* where it said so, as in "the Host a.test" */
    int near, far;                    /* -1 if there is none. The first is borrowed */
    bool sampled;                     /* its bytes are counted by asking the kernel about `near` */
    struct traffic seen;              /* at the last asking */
};

struct passage passage_for(struct net *net, struct chooser chooser, const struct destination *to);

static inline struct chooser chooser_of(const struct caller *caller)
{
    return (struct chooser){ caller->tenant, caller->sandbox };
}

/* These audit what they refuse, with -EACCES, and what fails, with -EHOSTUNREACH. */

/* Whether policy leaves a name any port. Asks no resolver. */
must_check int passage_check_name(struct passage *passage, struct error *err);

/* Checks the name, resolves it, and keeps the addresses that pass. */
must_check int passage_admit(struct passage *passage, struct error *err);

/* Returns a socket that the passage owns: to the destination, or with `tunnel` false perhaps to the
 * proxy that it has. From now on a change of policy may reset it, and `near`. */
must_check int passage_dial(struct passage *passage, int near, bool tunnel, struct error *err);

/* Lets the layers above take the connection. True once they have served it. */
bool passage_intercepted(struct passage *passage, int near);
bool passage_may_be_intercepted(const struct passage *passage);

bool passage_is_choosy(const struct passage *passage);
/* Whether it must be plain HTTP, so that each request's Host can be checked. */
bool passage_is_inspected(const struct passage *passage);
must_check int passage_check_server_name(struct passage *passage, const char *named_by,
                                         const char *name, struct error *err);
int passage_refuse(struct passage *passage, const struct error *why);

/* For relay.count. False once a cap is reached. */
bool passage_count(void *context, enum relay_way way, size_t len);

/* Gives up the socket, which is then neither counted nor cut. */
int passage_hand_over(struct passage *passage);

/* Before `near` is closed. */
void passage_done(struct passage *passage);

/* Under the account's lock: counts what is sampled, and cuts all that is no longer allowed. */
void passages_review(struct account *account);

/* ---- outbound.c and proxy.c: the two TCP wires. */

void outbound_serve(void *context, const struct caller *caller, const struct destination *to,
                    int fd);
void proxy_serve(void *net, const struct caller *caller, int fd);

/* Serves an admitted passage to its end, dialling unless that has been done. `early` is what has
 * been read from `near`. */
void outbound_carry(struct passage *passage, int near, struct iovec early);

/* Serves plain HTTP that was meant for `to`. Closes `fd`. */
void proxy_serve_for(struct net *net, const struct caller *caller, const struct destination *to,
                     int fd);

/* ---- net.c */

const struct policy *net_ceiling(const struct net *net, const char *tenant);
