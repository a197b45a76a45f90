/* Nodes, their leases and their claims. Only on PostgreSQL, whose clock all times here are on. */
#pragma once
#include "base/random.h"
#include "catalog/db.h"

#define NODES_MAX 10000

struct node_load {
    uint32_t awake, max_instances;
    bool disk_full, draining;
};

/* Its texts are borrowed, for the length of a call. */
struct node_row {
    const char *id, *name, *address, *version;
    int64_t fence; /* 0 without a lease */
    int64_t started_ms, seen_ms;
    bool late, drained;
    struct node_load load;
};

typedef int node_each(const struct node_row *row, void *context, struct error *err);

/* In the order of their names. Returns how many. */
must_check int nodes_list(struct db *db, node_each *each, void *context, struct error *err);

/* For this node. */
must_check int nodes_report(struct db *db, const struct node_load *load, struct error *err);

/* Forgets those that have had no lease for so long. */
must_check int nodes_forget(struct db *db, int64_t age_ms, struct error *err);

/* The address from which the database sees this node come. Empty over a Unix socket. */
must_check int nodes_own_host(struct db *db, char *ret, size_t size, struct error *err);

struct cluster_row {
    char id[ID_SIZE];
    bool shared;
};

/* Stores `row` if the database has none, and otherwise replaces it by the one that it has. */
must_check int cluster_row_settle(struct db *db, struct cluster_row *row, struct error *err);

struct lease {
    const char *node, *name, *address;
    const char *place; /* the same only for the same directory, in the same boot of one machine */
    const char *key_digest, *objects;
    int64_t length_ms;
    int64_t fence;
};

/* What stands in the way of a lease. */
struct obstacles {
    int64_t last_fence; /* the node's */
    int other_nodes;
    /* A lease that has not expired and cannot be held beside this one, if there is any. */
    enum rivalry {
        RIVAL_NONE,
        RIVAL_SELF, /* this node's, in another place */
        RIVAL_KEY,
        RIVAL_OBJECTS,
    } rival;
    int64_t rival_fence, rival_expires_ms;
};

must_check int leases_obstacles(struct db *db, const struct lease *lease, struct obstacles *ret,
                                struct error *err);
must_check int leases_next_fence(struct db *db, int64_t *ret, struct error *err);

/* Within a transaction, so that the node is never adrift: replaces the lease that it has. */
must_check int leases_grant(struct db *db, const struct lease *lease, struct error *err);

struct renewal {
    int64_t at_ms;
    bool others_expired;
};

/* Returns whether the lease is still there. One that has only expired is. */
must_check int leases_renew(struct db *db, int64_t fence, struct renewal *ret, struct error *err);

/* Ends one other node's lease that had expired by `at_ms` and is no longer than `longest_ms`, and
 * gives that node's name. Returns whether there was one. */
must_check int leases_revoke(struct db *db, int64_t at_ms, int64_t longest_ms, char *ret_name,
                             size_t size, struct error *err);

/* Ends this node's, as drained. */
must_check int leases_give_up(struct db *db, int64_t fence, struct error *err);

/* Returns whether a node that has a lease has the claim, and if so which. */
must_check int claims_holder(struct db *db, const char *name, char ret[static ID_SIZE],
                             struct error *err);

/* Returns whether it was free or adrift, and is now this node's. */
must_check int claims_take(struct db *db, const char *name, struct error *err);
must_check int claims_drop(struct db *db, const char *name, struct error *err);
