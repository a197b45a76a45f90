#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/commands.h"
#include "cli/output.h"

enum {
    EXPOSE_TOKEN,
    EXPOSE_KEEP_HOST,
    EXPOSE_REVOKE,
    EXPOSE_JSON,
};

static int revoke_port(const struct remote *sandbox, int port, json_t **ret, struct error *err)
{
    char path[REMOTE_PATH_SIZE];
    text_format(path, sizeof(path), "/ports/%d", port);
    if (remote_json(sandbox, (struct call_request){ "DELETE", path }, NULL, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:i, s:b}", "port", port, "revoked", true);
    return *ret ? 0 : error_memory(err);
}

static int ask(const struct endpoint *server, const struct invocation *in, json_t **ret,
               struct error *err)
{
    uint64_t port = 0;
    if (in->operands[1] && (!text_to_u64(in->operands[1], UINT16_MAX, &port) || port == 0))
        return error_set(err, EINVAL, "a port is a number from 1 to 65535");
    struct remote sandbox;
    if (remote_find(server, in->operands[0], &sandbox, err) < 0)
        return error_code(err);
    if (port == 0)
        return remote_json(&sandbox, (struct call_request){ "GET", "/ports" }, ret, err);
    if (in->values[EXPOSE_REVOKE])
        return revoke_port(&sandbox, (int)port, ret, err);

    cleanup(json_done) json_t *body = json_pack("{s:i, s:b}", "port", (int)port, "keep_host",
                                                in->values[EXPOSE_KEEP_HOST] != NULL);
    if (!body)
        return error_memory(err);
    if (set_text(body, "token", in, EXPOSE_TOKEN, err) < 0)
        return error_code(err);
    return remote_json(&sandbox, (struct call_request){ "POST", "/ports", body }, ret, err);
}

static void show_url(const json_t *preview)
{
    print_line(json_text(preview, "url"));
}

static void show_ports(const json_t *answer)
{
    static const struct column columns[] = { { "PORT", "port" }, { "URL", "url" }, { 0 } };
    print_table(columns, json_object_get(answer, "ports"));
}

static int expose_main(const struct invocation *in)
{
    bool shapes = in->values[EXPOSE_TOKEN] || in->values[EXPOSE_KEEP_HOST];
    bool revokes = in->values[EXPOSE_REVOKE];
    if (shapes && revokes)
        return usage_error(in->command, "--revoke takes no --token or --keep-host");
    if (in->operands[1])
        return ask_and_show(in, ask, revokes ? NULL : show_url);
    if (shapes || revokes)
        return usage_error(in->command, "give a port");
    return ask_and_show(in, ask, show_ports);
}

const struct command command_expose = {
    .name = "expose",
    .summary = "Give a sandbox's port a preview URL, or list or revoke them",
    .flags = {
        [EXPOSE_TOKEN] = { "--token", "TOKEN", "1 to 30 of a-z, 0-9 and _; random by default" },
        [EXPOSE_KEEP_HOST] = { "--keep-host", NULL, "show the server its public Host, not localhost" },
        [EXPOSE_REVOKE] = { "--revoke", NULL, "take the URL away, and cut its connections" },
        [EXPOSE_JSON] = FLAG_FOR_JSON,
    },
    .operands = "SANDBOX [PORT]",
    .operands_min = 1,
    .operands_max = 2,
    .details = "Whoever has the URL is let in. With no port, lists the sandbox's.\n\n"
               "Examples:\n"
               "  bothy expose dev 5173\n"
               "  bothy expose dev 5173 --revoke\n",
    .run = expose_main,
};
