/* This server among others. The database is the only judge of who has what.
 *
 * A *node* is a data directory. Each run of its server holds a *lease*, whose *fence* is a number
 * that is never used again. The database refuses every write that comes with a fence that is gone.
 * A node without a lease is *lost*, and what it owns is *adrift*: any other may take that. A server
 * never gets a second fence, so nothing that it remembers can be stale: it starts afresh instead.
 *
 * Two errors can come from any call that uses the catalog, and must reach the API unchanged:
 *   -ECOMM    the database, the bucket or the owner is out of reach; worth retrying
 *   -EREMOTE  another node has it, and the request is to be made there; see cluster_refer()
 *
 * A process is one node at most. All is safe from any thread, and costs nothing on SQLite. */
#pragma once
#include "base/random.h"
#include "catalog/db.h"
#include "cluster/settings.h"

/* Whether there can be other nodes: the catalog is on PostgreSQL, and the objects in a bucket. */
bool cluster_is_shared(void);

/* This node's id, which SQL has as this_node(). Empty on SQLite. */
const char *cluster_node(void);

const struct cluster_settings *cluster_settings(void);

/* Fails with -ECOMM while the lease is in doubt. Asks nobody. */
must_check int cluster_check(struct error *err);

struct node {
    char id[ID_SIZE], name[NODE_NAME_SIZE], address[NODE_ADDRESS_SIZE];
    int64_t fence; /* 0 if it is lost */
    bool late;     /* it has missed a renewal */
    bool draining;
    bool drained;                  /* it gave up its lease, and exits by itself */
    uint32_t awake, max_instances; /* as of its last renewal */
    bool disk_full;
};

/* Returns whether it has a lease, from a list that may be half a second old. A node that is not in
 * that is looked up. */
must_check int cluster_find_node(const char *id, struct node *ret, struct error *err);

/* Appends a struct node for each that has a lease, from the same list. */
must_check int cluster_list_nodes(struct buf *nodes, struct error *err);

/* The same, read anew: for when one that has only just started must not be missed. */
must_check int cluster_list_nodes_now(struct buf *nodes, struct error *err);

/* Returns -EREMOTE, and notes `node` for this thread. The dispatcher then passes the whole request
 * on, so whatever can return this must come before a handler's first effect. */
must_check int cluster_refer(const char *node, struct error *err);
const char *cluster_referral(void);

/* Fails, referring to another node, if this one is draining and should take nothing new. */
must_check int cluster_may_take(struct error *err);

/* For what only one node may look after. Returns 0 if this node has the name, and 1 if it has just
 * taken it, being free or adrift; else -EREMOTE. Always 0 unless the cluster is shared. A claim
 * lasts through restarts, until it is given up or taken. A *tie* (sandbox/owner.h) is a claim. */
must_check int cluster_claim(const char *name, struct error *err);
must_check int cluster_unclaim(const char *name, struct error *err);
