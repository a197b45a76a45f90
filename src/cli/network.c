#include "cli/network.h"

#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"

#include <stdio.h>

enum {
    NETWORK_WORD,
    NETWORK_ALLOW,
    NETWORK_DENY,
    NETWORK_MAX_BYTES,
    NETWORK_MAX_CONNECTIONS,
    NETWORK_JSON
};

int set_network(json_t *object, const struct invocation *in, int first, struct error *err)
{
    cleanup(json_done) json_t *policy = json_object();
    if (set_list(policy, "allow", in->repeated[first + NETWORK_ALLOW], err) < 0 ||
        set_list(policy, "deny", in->repeated[first + NETWORK_DENY], err) < 0 ||
        set_count(policy, "max_bytes", in, first + NETWORK_MAX_BYTES, err) < 0 ||
        set_count(policy, "max_connections", in, first + NETWORK_MAX_CONNECTIONS, err) < 0)
        return error_code(err);
    const char *word = in->values[first + NETWORK_WORD];
    if (word && !streq(word, "none") && !streq(word, "public"))
        return error_set(err, EINVAL, "--network takes none or public; --allow names hosts");
    if (json_object_size(policy) == 0)
        return set_text(object, "network", in, first + NETWORK_WORD, err);
    if (word && streq(word, "none"))
        return error_set(err, EINVAL, "--network none goes with no list or cap");
    if (word && json_object_get(policy, "allow"))
        return error_set(err, EINVAL, "give either --network public or --allow");
    return json_object_set(object, "network", policy) < 0 ? error_memory(err) : 0;
}

static int ask_about_network(const struct endpoint *server, const struct invocation *in,
                             json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *body = json_object();
    struct remote sandbox;
    if (set_network(body, in, NETWORK_WORD, err) < 0 ||
        remote_find(server, in->operands[0], &sandbox, err) < 0)
        return error_code(err);
    bool changes = json_object_size(body) > 0;
    const struct call_request request = { changes ? "PUT" : "GET", "/network",
                                          changes ? body : NULL };
    return remote_json(&sandbox, request, ret, err);
}

static void show_policy(const char *label, const json_t *policy)
{
    if (json_is_null(policy))
        return;
    printf("%s: ", label);
    if (json_is_string(policy))
        print_line(json_string_value(policy));
    else
        print_json(policy);
}

static json_int_t counter(const json_t *answer, const char *name)
{
    return json_int(json_object_get(answer, "counters"), name);
}

static void show_network(const json_t *answer)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "TIME", "time" },
        { "RESULT", "result" },
        { "DETAIL", "detail" },
    };
    show_policy("network", json_object_get(answer, "network"));
    show_policy("ceiling", json_object_get(answer, "ceiling"));
    printf("bytes: %lld sent, %lld received\nconnections: %lld made, %lld refused\n",
           counter(answer, "bytes_sent"), counter(answer, "bytes_received"),
           counter(answer, "connections"), counter(answer, "refused"));
    const json_t *decisions = json_object_get(answer, "decisions");
    if (json_array_size(decisions) > 0) {
        putchar('\n');
        print_table(columns, decisions);
    }
}

static int network_main(const struct invocation *in)
{
    return ask_and_show(in, ask_about_network, show_network);
}

const struct command command_network = {
    .name = "network",
    .summary = "Show or change what a sandbox may reach",
    .flags = { NETWORK_FLAGS, [NETWORK_JSON] = FLAG_FOR_JSON },
    .operands = "SANDBOX",
    .operands_min = 1,
    .operands_max = 1,
    .details = "Shows the policy, the counters and the latest decisions. Flags replace the whole\n"
               "policy, at once. --allow and --deny may be repeated, and --deny wins.\n\n"
               "Examples:\n"
               "  bothy network dev\n"
               "  bothy network dev --allow pypi.org --allow '*.pythonhosted.org:443'\n"
               "  bothy network dev --network none\n",
    .run = network_main,
};
