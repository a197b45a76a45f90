#include "cluster/share.h"

#include "base/hash.h"
#include "base/text.h"

#define NODES_SIZE_MAX (64 * MIB)

/* The highest wins, so a node that comes or goes changes only its own share. */
static uint64_t lot_of(const struct node *node, const char *name)
{
    uint64_t hash = hash_mix(hash_mix(HASH_START, name, strlen(name)), node->id, strlen(node->id));
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return hash >> 1 | (uint64_t)!node->disk_full << 63;
}

bool cluster_is_my_share(const char *name)
{
    if (!cluster_is_shared())
        return true;
    cleanup(buf_done) struct buf list = { .limit = NODES_SIZE_MAX };
    struct error err;
    if (cluster_may_take(&err) < 0 || cluster_list_nodes(&list, &err) < 0)
        return false;
    const struct node *nodes = (const void *)list.data, *best = NULL;
    for (size_t i = 0; i < list.len / sizeof(*nodes); i++)
        if (!nodes[i].late && !nodes[i].draining &&
            (!best || lot_of(&nodes[i], name) > lot_of(best, name)))
            best = &nodes[i];
    return best && streq(best->id, cluster_node());
}
