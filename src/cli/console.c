#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/client/client.h"
#include "cli/commands.h"

#include <stdio.h>

enum {
    FLAG_EXPIRES,
    FLAG_JSON,
};

static int ask_for_link(const struct endpoint *server, const struct invocation *in, json_t **ret,
                        struct error *err)
{
    cleanup(json_done) json_t *body = json_object(), *link = NULL;
    if (set_seconds(body, "expires_s", in, FLAG_EXPIRES, err) < 0 ||
        call_json(server, &(struct call_request){ "POST", "/v1/signin/links", body }, &link, err) <
            0)
        return error_code(err);
    *ret = json_pack("{s:s+++, s:s}", "url", server->tls ? "https://" : "http://",
                     server->authority, server->prefix, json_text(link, "path"), "expires_at",
                     json_text(link, "expires_at"));
    return *ret ? 0 : error_memory(err);
}

static void show_link(const json_t *link)
{
    puts(json_text(link, "url"));
    complain("this link signs one browser in, until %s", json_text(link, "expires_at"));
}

static int console(const struct invocation *in)
{
    return ask_and_show(in, ask_for_link, show_link);
}

const struct command command_console = {
    .name = "console",
    .summary = "Print a link that signs in to the console, once",
    .flags = {
        [FLAG_EXPIRES] = { "--expires", "SECONDS", "how long it may wait to be used (900)" },
        [FLAG_JSON] = FLAG_FOR_JSON,
    },
    .details = "Needs a running server, at BOTHY_URL or else http://127.0.0.1:8787. Whoever opens\n"
               "the link first has the rights of BOTHY_API_KEY, or else of the key in the default\n"
               "data directory, for 12 hours.\n\n"
               "Examples:\n"
               "  bothy console\n"
               "  bothy console --expires 3600\n",
    .run = console,
};
