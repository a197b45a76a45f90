#include "base/json.h"
#include "base/text.h"
#include "cli/client/connect.h"
#include "cli/commands.h"

#include <stdio.h>

enum {
    FLAG_JSON,
};

static const struct variable {
    const char *client, *name;
    const char *path; /* after the server's URL; NULL for the key */
} variables[] = {
    { "bothy", "BOTHY_URL", "" },
    { "bothy", "BOTHY_API_KEY" },
    { "e2b", "E2B_API_URL", "" },
    { "e2b", "E2B_SANDBOX_URL", "" },
    { "e2b", "E2B_VOLUME_API_URL", "" },
    { "e2b", "E2B_API_KEY" },
    { "bridge", "CLOUDFLARE_SANDBOX_WORKER_URL", "" },
    { "bridge", "CLOUDFLARE_SANDBOX_API_KEY" },
    { "mcp", "BOTHY_MCP_URL", "/mcp" },
    { "mcp", "BOTHY_API_KEY" },
};

static json_t *value_of(const struct variable *variable, const struct endpoint *server)
{
    if (!variable->path)
        return json_string(server->key);
    return json_sprintf("%s://%s%s%s", server->tls ? "https" : "http", server->authority,
                        server->prefix, variable->path);
}

static void print_export(const char *name, const char *value)
{
    printf("export %s='", name);
    for (; *value; value++)
        fputs(*value == '\'' ? "'\\''" : (char[]){ *value, '\0' }, stdout);
    puts("'");
}

static int env(const struct invocation *in)
{
    const char *client = in->operands[0];
    bool known = !client;
    for (size_t i = 0; client && i < ARRAY_LEN(variables); i++)
        known |= streq(client, variables[i].client);
    if (!known)
        return usage_error(in->command, "the clients are bothy, e2b, bridge and mcp");
    struct endpoint server;
    struct error err;
    if (connection_find_lasting(&server, &err) < 0)
        return command_failed(err.code == EINVAL ? EXIT_USAGE : EXIT_FAILURE, err.message);

    cleanup(json_done) json_t *chosen = json_object();
    for (const struct variable *each = variables; each < variables + ARRAY_LEN(variables); each++)
        if ((!client || streq(client, each->client)) &&
            json_object_set_new(chosen, each->name, value_of(each, &server)) < 0)
            return command_failed(EXIT_FAILURE, "the server's URL and key must be UTF-8");
    const char *name;
    const json_t *value;
    if (in->values[FLAG_JSON]) {
        json_dumpf(chosen, stdout, JSON_COMPACT);
        putchar('\n');
    } else {
        json_object_foreach(chosen, name, value)
            print_export(name, json_string_value(value));
    }
    return output_finish(EXIT_SUCCESS);
}

const struct command command_env = {
    .name = "env",
    .summary = "Print the variables that point a client at the server",
    .flags = {
        [FLAG_JSON] = { "--json", NULL, "print them as a JSON object" },
    },
    .operands = "[bothy | e2b | bridge | mcp]",
    .operands_max = 1,
    .details = "The server is BOTHY_URL or else http://127.0.0.1:8787, and the key BOTHY_API_KEY\n"
               "or else the one in the default data directory. The key is printed.\n\n"
               "Examples:\n"
               "  eval \"$(bothy env e2b)\"\n"
               "  bothy env --json\n",
    .run = env,
};
