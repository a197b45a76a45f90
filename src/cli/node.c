#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/commands.h"
#include "cli/drain.h"
#include "cli/output.h"

#include <limits.h>
#include <unistd.h>

static int list(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    (void)in;
    return call_json(server, &(struct call_request){ "GET", "/v1/nodes" }, ret, err);
}

static void show_list(const json_t *answer)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "NAME", "name" },         { "STATE", "state" },     { "AWAKE", "awake" },
        { "MAX", "max_instances" }, { "ADDRESS", "address" }, { "VERSION", "version" },
        { "SEEN", "seen_at" },
    };
    json_t *nodes = json_object_get(answer, "nodes"), *node;
    size_t i;
    json_array_foreach(nodes, i, node)
        if (streq(json_text(node, "state"), "lost") && json_flag(node, "drained"))
            json_object_set_new(node, "state", json_string("drained"));
    print_table(columns, nodes);
}

static int list_main(const struct invocation *in)
{
    return ask_and_show(in, list, show_list);
}

/* Always by name: behind a load balancer, the node that answers could be any. */
static int drain_main(const struct invocation *in)
{
    if (in->operand_count > 0)
        return drain_and_report(in, in->operands[0]);
    const char *named = getenv("BOTHY_NODE_NAME");
    if (named && *named)
        return drain_and_report(in, named);
    char host[HOST_NAME_MAX + 1];
    if (gethostname(host, sizeof(host)) < 0)
        return usage_error(in->command, "this machine has no name; give the node's");
    return drain_and_report(in, host);
}

static const struct command actions[] = {
    {
        .name = "node ls",
        .summary = "List the nodes",
        .flags = { FLAG_FOR_JSON },
        .details = "A node is up; late, if it has missed a renewal of its lease; draining, and\n"
                   "then drained; or lost, once its lease has been revoked.\n\n"
                   "Example:\n"
                   "  bothy node ls --json\n",
        .run = list_main,
    },
    {
        .name = "node drain",
        .summary = "Move a node's sandboxes to the others, and stop it",
        .flags = { FLAG_FOR_DRAIN_TIMEOUT, FLAG_FOR_JSON },
        .operands = "[NAME]",
        .operands_max = 1,
        .details = "NAME is a node's name or id; by default BOTHY_NODE_NAME, or else this\n"
                   "machine's name. Files move, processes end, and apps start again. Returns when\n"
                   "that is done, with 0 only if nothing was cut short.\n\n"
                   "Example:\n"
                   "  bothy node drain n2 --timeout 300\n",
        .run = drain_main,
    },
};

static int node_main(const struct invocation *in)
{
    return command_dispatch(in, actions, ARRAY_LEN(actions));
}

const struct command command_node = {
    .name = "node",
    .summary = "List a cluster's nodes, and drain one",
    .operands = "ls | drain ...",
    .operands_min = 1,
    .operands_max = INT_MAX,
    .takes_command = true,
    .details = "Needs the operator's key. BOTHY_URL may be any node, or the load balancer.\n"
               "'bothy node ACTION --help' describes an action.\n\n"
               "Examples:\n"
               "  bothy node ls\n"
               "  bothy node drain n2\n",
    .run = node_main,
};
