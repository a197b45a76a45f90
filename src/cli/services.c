#include "cli/client/ask.h"
#include "cli/commands.h"
#include "cli/output.h"

#include <limits.h>

enum {
    FLAG_NONE,
    FLAG_JSON
};

static int list(const struct endpoint *server, maybe_unused const struct invocation *in,
                json_t **ret, struct error *err)
{
    return call_json(server, &(struct call_request){ "GET", "/v1/services" }, ret, err);
}

static void show_list(const json_t *answer)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "NAME", "name" },
        { "KIND", "kind" },
        { "UPSTREAM", "upstream" },
    };
    print_table(columns, json_object_get(answer, "services"));
}

static int ask_for_grants(const struct endpoint *server, const struct invocation *in, json_t **ret,
                          struct error *err)
{
    struct remote sandbox;
    if (remote_find(server, in->operands[0], &sandbox, err) < 0)
        return error_code(err);
    if (in->operand_count == 1 && !in->values[FLAG_NONE])
        return remote_json(&sandbox, (struct call_request){ "GET", "" }, ret, err);
    cleanup(json_done) json_t *body = json_object();
    if (set_list(body, "services", (const char **)in->operands + 1, err) < 0)
        return error_code(err);
    return remote_json(&sandbox, (struct call_request){ "PUT", "/services", body }, ret, err);
}

static void show_grants(const json_t *sandbox)
{
    const json_t *names = json_object_get(sandbox, "services");
    for (size_t i = 0; json_is_string(json_array_get(names, i)); i++)
        print_line(json_string_value(json_array_get(names, i)));
}

static int services_main(const struct invocation *in)
{
    if (in->values[FLAG_NONE] && in->operand_count != 1)
        return usage_error(in->command, "--none takes a sandbox, and no service");
    return in->operand_count ? ask_and_show(in, ask_for_grants, show_grants)
                             : ask_and_show(in, list, show_list);
}

const struct command command_services = {
    .name = "services",
    .summary = "List the server's services, or show or replace a sandbox's",
    .flags = {
        [FLAG_NONE] = { "--none", NULL, "take all of the sandbox's away" },
        [FLAG_JSON] = FLAG_FOR_JSON,
    },
    .operands = "[SANDBOX [SERVICE...]]",
    .operands_max = INT_MAX,
    .details = "A service is an upstream that a sandbox can use without holding its secret.\n\n"
               "Examples:\n"
               "  bothy services\n"
               "  bothy services dev npm code\n"
               "  bothy services dev --none\n",
    .run = services_main,
};
