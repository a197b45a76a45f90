/* The nodes of a cluster, as its operator sees them. */
#include "catalog/nodes.h"
#include "api/route.h"
#include "base/text.h"
#include "cluster/cluster.h"

const struct failure node_failures[] = {
    { ENOTUNIQ, 409, "node_ambiguous" },
    { ENOLINK, 409, "node_lost" },
    { 0 },
};

/* SQLite has no such table. */
static int each_node(const struct call *call, node_each *each, void *context, struct error *err)
{
    if (!*cluster_node())
        return 0;
    /* Having said that a node is lost, this one must not go on passing calls to it. */
    cleanup(buf_done) struct buf roster = { .limit = NODES_MAX * sizeof(struct node) };
    int count = nodes_list(engine_catalog(call->engine), each, context, err);
    return count < 0 ? count : cluster_list_nodes_now(&roster, err) ?: count;
}

static const char *state_of(const struct node_row *node)
{
    if (!node->fence)
        return "lost";
    if (node->late)
        return "late";
    return node->load.draining ? "draining" : "up";
}

static int describe(const struct node_row *node, void *list, struct error *err)
{
    /* clang-format off */
    json_t *item = json_pack("{s:s, s:s, s:s, s:s, s:b, s:o, s:I, s:I, s:b, s:s, s:o, s:o}",
        "id", node->id,
        "name", node->name,
        "address", node->address,
        "state", state_of(node),
        "drained", node->drained,
        "fence", node->fence ? json_integer(node->fence) : json_null(),
        "awake", (json_int_t)node->load.awake,
        "max_instances", (json_int_t)node->load.max_instances,
        "disk_full", node->load.disk_full,
        "version", node->version,
        "started_at", json_timestamp(node->started_ms),
        "seen_at", json_timestamp(node->seen_ms));
    /* clang-format on */
    return json_array_append_new(list, item) < 0 ? error_memory(err) : 0;
}

int handle_node_list(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *query = NULL, *list = json_array();
    if (call_read_query(call, (const char *const[]){ NULL }, &query, err) < 0 ||
        each_node(call, describe, list, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{s:O}", "nodes", list));
    return 0;
}

/* A machine that has been replaced leaves its name on a node that is lost. */
struct search {
    const char *wanted;
    unsigned lost, leased;
    char id[ID_SIZE];
};

static int consider(const struct node_row *node, void *context, maybe_unused struct error *err)
{
    struct search *search = context;
    if (!streq(node->name, search->wanted) && !streq(node->id, search->wanted))
        return 0;
    search->lost += !node->fence;
    search->leased += !!node->fence;
    if (node->fence)
        text_copy(search->id, sizeof(search->id), node->id);
    return 0;
}

int handle_node_drain(struct call *call, struct error *err)
{
    struct search search = { call_param(call, "node") };
    call_note(call, "%s", search.wanted);
    if (each_node(call, consider, &search, err) < 0)
        return error_code(err);
    if (search.leased > 1)
        return error_set(err, ENOTUNIQ, "%u nodes are called %s: give the id of one", search.leased,
                         search.wanted);
    if (!search.leased && search.lost)
        return error_set(err, ENOLINK, "the node %s has gone already", search.wanted);
    if (!search.leased)
        return error_set(err, ENOENT, "there is no node %.64s%s", search.wanted,
                         *cluster_node() ? "" : ": this server is not in a cluster");
    return streq(search.id, cluster_node()) ? handle_drain(call, err)
                                            : cluster_refer(search.id, err);
}
