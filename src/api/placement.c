#include "api/placement.h"

#include "base/text.h"
#include "link/link.h"
#include "sandbox/cache/cache.h"
#include "sandbox/checkpoint/checkpoint.h"
#include "sandbox/owner.h"

/* Others' figures are a little old, so all within this of the emptiest count as having room. */
#define SLACK_PERCENT 25
#define FULL 100
#define HOLDERS_MAX 256
#define SPARE_HOPS 2 /* to reach an owner, who may have changed */

static const char *const placed[] = {
    "agent.create", "build.create",  "delegation.create", "improve.create",
    "image.build",  "repair.create", "remote.create",
};

struct wish {
    bool not_here;
    bool any; /* a full one will do */
    const char *image, *checkpoint;
};

static unsigned percent_used(const struct node *node)
{
    if (node->disk_full || (node->max_instances && node->awake >= node->max_instances))
        return FULL;
    return node->max_instances ? (unsigned)((uint64_t)node->awake * FULL / node->max_instances) : 0;
}

static bool is_here(const struct node *node)
{
    return streq(node->id, cluster_node());
}

/* Leaves in `list` those that may be chosen, with this node's figures as they are now. */
static int list_fit(struct call *call, const struct wish *wish, struct buf *list, struct error *err)
{
    if (cluster_list_nodes(list, err) < 0)
        return error_code(err);
    struct node *nodes = (void *)list->data;
    size_t count = 0;
    for (size_t i = 0; i < list->len / sizeof(*nodes); i++) {
        struct node node = nodes[i];
        if (is_here(&node)) {
            struct engine_load load = engine_load(call->engine);
            node.awake = load.awake;
            node.disk_full = load.disk_full;
        }
        if (!node.draining && (wish->any || percent_used(&node) < FULL) &&
            (is_here(&node) ? !wish->not_here
                            : !node.late && !link_has_missed(call->request, &node)))
            nodes[count++] = node;
    }
    buf_truncate(list, count * sizeof(*nodes));
    return (int)count;
}

static bool is_among(const struct buf *ids, const char *id)
{
    for (size_t at = 0; at < ids->len; at += ID_SIZE)
        if (streq(ids->data + at, id))
            return true;
    return false;
}

/* One that the request has not been to; then one with room; one that has the files; this one; and
 * else any, so that not all nodes send to the same. Returns whether there is one. */
static int choose(struct call *call, const struct wish *wish, struct node *ret, struct error *err)
{
    cleanup(buf_done) struct buf list = { .limit = NODES_MAX * sizeof(struct node) };
    cleanup(buf_done) struct buf holders = { .limit = (size_t)HOLDERS_MAX * ID_SIZE };
    int count = list_fit(call, wish, &list, err);
    if (count <= 0)
        return count;
    if (count > 1 && (wish->image || wish->checkpoint) &&
        cache_holders(call->engine, call->tenant, wish->image, wish->checkpoint, &holders, err) < 0)
        return error_code(err);
    const struct node *nodes = (const void *)list.data;
    unsigned least = FULL;
    for (int i = 0; i < count; i++)
        least = MIN(least, percent_used(&nodes[i]));
    uint16_t first;
    random_bytes(&first, sizeof(first));
    int best = -1;
    for (int i = 0; i < count; i++) {
        const struct node *node = &nodes[(first + i) % count];
        int merit = 8 * !link_has_left(call->request, node) +
                    4 * (percent_used(node) <= least + SLACK_PERCENT) +
                    2 * is_among(&holders, node->id) + is_here(node);
        if (merit > best) {
            best = merit;
            *ret = *node;
        }
    }
    return 1;
}

static bool is_called(const struct node *node, const char *name)
{
    return name && (streq(node->name, name) || streq(node->id, name));
}

static int go_to_named(const char *name, struct error *err)
{
    if (is_called(link_self(), name))
        return 0;
    cleanup(buf_done) struct buf list = { .limit = NODES_MAX * sizeof(struct node) };
    if (cluster_list_nodes_now(&list, err) < 0)
        return error_code(err);
    const struct node *nodes = (const void *)list.data;
    for (size_t i = 0; i < list.len / sizeof(*nodes); i++)
        if (is_called(&nodes[i], name))
            return cluster_refer(nodes[i].id, err);
    return error_set(err, EINVAL, NODE_HEADER ": no node named \"%.64s\" is up", name);
}

/* Only the first node chooses, or two that differ would pass it to and fro. */
static int place(struct call *call, const struct wish *wish, struct error *err)
{
    if (!cluster_is_shared() || link_hops(call->request) > 0)
        return 0;
    const char *name = http_header(call->request, NODE_HEADER);
    if (name)
        return go_to_named(name, err);
    struct node node;
    int found = choose(call, wish, &node, err);
    return found > 0 && !is_here(&node) ? cluster_refer(node.id, err) : MIN(found, 0);
}

static int leave(struct call *call, const struct wish *wish, struct error *err)
{
    struct node node;
    struct error ignored;
    if (!cluster_is_shared() || link_hops(call->request) + SPARE_HOPS >= LINK_HOPS_MAX ||
        link_has_left(call->request, link_self()) || !http_rewind(call->request) ||
        choose(call, wish, &node, &ignored) <= 0)
        return error_code(err);
    return cluster_refer(node.id, err);
}

static int spill(struct call *call, struct wish wish, struct error *err)
{
    bool lacks_room = err->code == EAGAIN || err->code == ENOSPC;
    wish.not_here = true;
    return lacks_room && !http_header(call->request, NODE_HEADER) ? leave(call, &wish, err)
                                                                  : error_code(err);
}

int placement_create(struct call *call, const struct sandbox_spec *spec, struct sandbox **ret,
                     struct error *err)
{
    if (spec->tie || json_object_size(spec->volumes) > 0)
        return sandbox_create(call->engine, spec, ret, err);
    const struct wish wish = { .image = spec->image,
                               .checkpoint = spec->from ? spec->from->row.id : NULL };
    if (place(call, &wish, err) < 0)
        return error_code(err);
    return sandbox_create(call->engine, spec, ret, err) < 0 ? spill(call, wish, err) : 0;
}

static bool is_placed(const struct route *route)
{
    for (size_t i = 0; cluster_is_shared() && i < ARRAY_LEN(placed); i++)
        if (streq(route->operation, placed[i]))
            return true;
    return false;
}

int placement_begin(struct call *call, const struct route *route, struct error *err)
{
    return is_placed(route) ? place(call, &(struct wish){ 0 }, err) : 0;
}

int placement_retry(struct call *call, const struct route *route, struct error *err)
{
    /* A handler notes what it has made. */
    return is_placed(route) && !*call->detail ? spill(call, (struct wish){ 0 }, err)
                                              : error_code(err);
}

int placement_divert(struct call *call, struct error *err)
{
    if (is_called(link_self(), http_header(call->request, NODE_HEADER)))
        return error_code(err);
    return leave(call, &(struct wish){ .not_here = true, .any = true }, err);
}

int placement_find_room(struct call *call, struct node *ret, struct error *err)
{
    return cluster_is_shared() ? choose(call, &(struct wish){ .not_here = true }, ret, err) : 0;
}
