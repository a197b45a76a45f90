/* How a server comes by its lease, and what keeps it from one. */
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/internal.h"

#include <fcntl.h>
#include <sodium.h>

#define LOOK_MS 100
#define DIGEST_SIZE (2 * crypto_generichash_BYTES + 1)

#define USE_AN_EMPTY_ONE "give this server an empty data directory"

static const char *const rivalries[] = {
    [RIVAL_SELF] = "this data directory is a copy of a running node's: " USE_AN_EMPTY_ONE,
    [RIVAL_KEY] = "the other nodes have another API key: give them all the same BOTHY_API_KEY",
    [RIVAL_OBJECTS] = "the other nodes have another bucket: give them all the same setting objects",
};

struct application {
    struct identity identity;
    struct lease lease;
    struct obstacles obstacles;
    char name[NODE_NAME_SIZE], address[NODE_ADDRESS_SIZE];
    char place[PLACE_SIZE], key_digest[DIGEST_SIZE];
};

static int settle_identity(struct db *db, struct identity *ret, struct error *err)
{
    struct cluster_row cluster = { .shared = cluster_is_shared() };
    random_id(cluster.id);
    int known = identity_read(AT_FDCWD, ret, err);
    if (known < 0 || cluster_row_settle(db, &cluster, err) < 0)
        return error_code(err);
    if (known && !streq(ret->cluster.id, cluster.id))
        return error_set(err, EINVAL,
                         "this data directory belongs to another catalog: correct that setting, "
                         "or " USE_AN_EMPTY_ONE);
    if (cluster.shared != cluster_is_shared())
        return error_set(err, EINVAL,
                         cluster.shared ? "this catalog's files are in a bucket: set objects"
                                        : "this catalog's files are in one server's data "
                                          "directory, and not in a bucket");
    if (!known) {
        *ret = (struct identity){ .cluster = cluster };
        random_id(ret->node);
    }
    return 0;
}

static void find_name(char ret[static NODE_NAME_SIZE])
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof(host) - 1);
    host[strspn(host, NODE_NAME_CHARACTERS)] = '\0';
    const char *name = cluster_settings()->name;
    text_copy(ret, NODE_NAME_SIZE, *name ? name : *host ? host : "node");
}

static int find_address(struct db *db, char ret[static NODE_ADDRESS_SIZE], struct error *err)
{
    const char *given = cluster_settings()->address;
    text_copy(ret, NODE_ADDRESS_SIZE, *given ? given : cluster_self.listening);
    if (!cluster_is_shared() || !address_is_wildcard(ret))
        return 0;
    char host[64] = "";
    if (nodes_own_host(db, host, sizeof(host), err) < 0)
        return error_code(err);
    if (!*host)
        return error_set(err, EINVAL, "set node.address to where the other nodes reach this one");
    bool v6 = strchr(host, ':');
    text_format(ret, NODE_ADDRESS_SIZE, "%s%s%s%s", v6 ? "[" : "", host, v6 ? "]" : "",
                strrchr(cluster_self.listening, ':'));
    return 0;
}

static void digest_key(const char *salt, char ret[static DIGEST_SIZE])
{
    unsigned char digest[crypto_generichash_BYTES];
    crypto_generichash(digest, sizeof(digest), (const unsigned char *)cluster_self.key,
                       strlen(cluster_self.key), (const unsigned char *)salt, strlen(salt));
    sodium_bin2hex(ret, DIGEST_SIZE, digest, sizeof(digest));
}

static int fill_in(struct db *db, struct application *a, struct error *err)
{
    if (settle_identity(db, &a->identity, err) < 0 || find_address(db, a->address, err) < 0 ||
        identity_place(a->place, err) < 0)
        return error_code(err);
    find_name(a->name);
    digest_key(a->identity.cluster.id, a->key_digest);
    a->lease = (struct lease){
        .node = a->identity.node,
        .name = a->name,
        .address = a->address,
        .place = a->place,
        .key_digest = a->key_digest,
        .objects = cluster_settings()->objects,
        .length_ms = lease_length_ms(),
    };
    return 0;
}

/* Returns whether the way is clear. */
static int survey(struct db *db, struct application *a, struct error *err)
{
    if (leases_obstacles(db, &a->lease, &a->obstacles, err) < 0)
        return error_code(err);
    if (a->obstacles.last_fence > a->identity.fence)
        return error_set(err, EINVAL,
                         "this data directory is an old copy of a node's, which has run "
                         "since: " USE_AN_EMPTY_ONE);
    if (!cluster_is_shared() && a->obstacles.other_nodes > 0)
        return error_set(err, EINVAL,
                         "this catalog's files are in another data directory; only with the "
                         "setting objects can servers share a catalog");
    if (a->obstacles.other_nodes >= NODES_MAX)
        return error_set(err, ENOSPC, "the cluster has its limit of %d nodes", NODES_MAX);
    return a->obstacles.rival == RIVAL_NONE;
}

/* A rival that renews its lease lives. One that does not has stopped its sandboxes by the time that
 * it expires. */
static int await_clear_way(struct db *db, struct application *a, struct error *err)
{
    for (struct obstacles last = { 0 };; last = a->obstacles) {
        int clear = survey(db, a, err);
        if (clear != 0)
            return MIN(clear, 0);
        if (a->obstacles.rival_fence == last.rival_fence &&
            a->obstacles.rival_expires_ms > last.rival_expires_ms)
            return error_set(err, EINVAL, "%s", rivalries[a->obstacles.rival]);
        if (!last.rival)
            log_info("waiting for an earlier server's lease to end");
        sleep_ms(LOOK_MS);
    }
}

/* It must be SERIALIZABLE, as takeovers are. Then one that saw this node adrift has either been
 * committed when the node next reads what it owns, or never will be. */
static int take_lease(struct db *db, void *context, struct error *err)
{
    struct application *a = context;
    int clear = survey(db, a, err);
    if (clear <= 0)
        return clear ?: error_set(err, EINVAL, "%s", rivalries[a->obstacles.rival]);
    return leases_grant(db, &a->lease, err);
}

int cluster_join(int curfew, struct db **ret, struct error *err)
{
    cleanup(db_close) struct db *db = NULL;
    struct application a = { 0 };
    if (db_connect(cluster_settings()->catalog, DB_WAIT_MS, &db, err) < 0 ||
        fill_in(db, &a, err) < 0 || await_clear_way(db, &a, err) < 0 ||
        leases_next_fence(db, &a.lease.fence, err) < 0)
        return error_code(err);
    struct identity next = a.identity;
    next.fence = MAX(next.fence, a.lease.fence);
    if (identity_write(&next, err) < 0)
        return error_code(err);
    int64_t asked_ms = clock_boot_ms();
    if (db_transact(db, take_lease, &a, err) < 0)
        return error_code(err);

    db_set_node(db, a.lease.node, a.lease.fence);
    text_copy(cluster_self.id, sizeof(cluster_self.id), a.lease.node);
    cluster_self.fence = a.lease.fence;
    cluster_self.db = *ret = take_ptr(&db);
    return lease_keep(asked_ms, curfew, err);
}
