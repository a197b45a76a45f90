#include "base/text.h"
#include "cluster/internal.h"
#include "metrics/drain.h"

#define CLAIM_TRIES 8

static const struct cluster_settings alone = CLUSTER_SETTINGS_DEFAULT;
struct self cluster_self = { .settings = &alone };

static _Thread_local char referral[ID_SIZE];

void cluster_configure(const struct cluster_settings *settings, const char *key,
                       const char *listening)
{
    cluster_self = (struct self){ settings, key, listening };
}

bool cluster_is_shared(void)
{
    return *cluster_self.settings->objects;
}

const char *cluster_node(void)
{
    return cluster_self.id;
}

const struct cluster_settings *cluster_settings(void)
{
    return cluster_self.settings;
}

int cluster_refer(const char *node, struct error *err)
{
    text_copy(referral, sizeof(referral), node);
    return error_set(err, EREMOTE, "another node has it");
}

const char *cluster_referral(void)
{
    return referral;
}

/* The higher, the better. Chance spreads what is taken between two reports of the load. */
static int64_t appeal(const struct node *node)
{
    uint16_t chance;
    random_bytes(&chance, sizeof(chance));
    int64_t room = node->disk_full ? 0 : MAX((int64_t)node->max_instances - node->awake, 0);
    return node->late ? 0 : 1 + room * (1 + chance);
}

int cluster_may_take(struct error *err)
{
    if (!cluster_is_shared() || !drain_status().begun)
        return 0;
    cleanup(buf_done) struct buf list = { .limit = NODES_MAX * sizeof(struct node) };
    if (cluster_list_nodes(&list, err) < 0)
        return error_code(err);
    const struct node *nodes = (const struct node *)list.data, *best = NULL;
    int64_t highest = -1;
    for (size_t i = 0; i < list.len / sizeof(*nodes); i++) {
        int64_t value =
            nodes[i].draining || streq(nodes[i].id, cluster_node()) ? -1 : appeal(&nodes[i]);
        if (value > highest) {
            highest = value;
            best = &nodes[i];
        }
    }
    return best ? cluster_refer(best->id, err)
                : error_set(err, ECOMM, "this node is draining, and no other can take its place");
}

int cluster_claim(const char *name, struct error *err)
{
    if (!cluster_is_shared())
        return 0;
    for (int tries = 0; tries < CLAIM_TRIES; tries++) {
        char holder[ID_SIZE];
        int held = cluster_check(err) ?: claims_holder(cluster_self.db, name, holder, err);
        if (held < 0)
            return held;
        if (held)
            return streq(holder, cluster_node()) ? 0 : cluster_refer(holder, err);
        int taken = cluster_may_take(err) ?: claims_take(cluster_self.db, name, err);
        if (taken != 0)
            return taken;
    }
    return error_set(err, ECOMM, "it keeps changing hands among the nodes");
}

int cluster_unclaim(const char *name, struct error *err)
{
    return cluster_is_shared() ? claims_drop(cluster_self.db, name, err) : 0;
}
