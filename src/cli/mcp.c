/* bothy mcp: which server and sandbox, and how the program ends. */
#include "base/lock.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/commands.h"
#include "cli/foreground.h"
#include "cli/mcp_bridge.h"
#include "cli/project/project.h"

enum {
    MCP_DIR,
    MCP_FRESH,
    MCP_SANDBOX,
    MCP_IMAGE
};

struct serving {
    pthread_mutex_t leaving;
    struct connection connection;
    char sandbox[REMOTE_ID_SIZE];
    struct bridge *bridge;
    sigset_t signals;
};

static int choose_server(const struct invocation *in, struct serving *serving, struct error *err)
{
    const char *named = in->values[MCP_SANDBOX];
    if (named && (!*named || !text_copy(serving->sandbox, sizeof(serving->sandbox), named)))
        return error_set(err, EINVAL, "--sandbox takes a sandbox's name or id");
    if (named)
        return connection_find_lasting(&serving->connection.server, err);
    if (!in->values[MCP_DIR])
        return connection_open(&serving->connection, err);
    cleanup(project_done) struct project project = PROJECT_NONE;
    if (project_open(in->values[MCP_DIR], &project, err) < 0 ||
        project_copy(&project, in->values[MCP_IMAGE], in->values[MCP_FRESH], err) < 0)
        return error_code(err);
    serving->connection.server = project.server;
    text_copy(serving->sandbox, sizeof(serving->sandbox), project.name);
    return 0;
}

/* Whichever thread comes first ends the program, so the lock is never released. */
static void leave(struct serving *serving)
{
    pthread_mutex_lock(&serving->leaving);
    if (serving->bridge)
        bridge_end(serving->bridge);
    connection_done(&serving->connection);
}

static void *await_signal(void *context)
{
    struct serving *serving = context;
    int number = SIGTERM;
    sigwait(&serving->signals, &number);
    leave(serving);
    die_of(number);
}

static int serve(const struct invocation *in, struct serving *serving, struct error *err)
{
    signal(SIGPIPE, SIG_IGN);
    if (choose_server(in, serving, err) < 0 ||
        bridge_open(&serving->connection.server, *serving->sandbox ? serving->sandbox : NULL,
                    in->values[MCP_IMAGE], &serving->bridge, err) < 0)
        return error_code(err);
    sigemptyset(&serving->signals);
    sigaddset(&serving->signals, SIGINT);
    sigaddset(&serving->signals, SIGTERM);
    sigaddset(&serving->signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &serving->signals, NULL);
    if (thread_start_detached(await_signal, serving, err) < 0)
        return error_code(err);
    return bridge_run(serving->bridge, err);
}

static int mcp_main(const struct invocation *in)
{
    static struct serving serving = { PTHREAD_MUTEX_INITIALIZER };
    if (in->values[MCP_DIR] && in->values[MCP_SANDBOX])
        return usage_error(in->command, "give --dir or --sandbox, not both");
    if (in->values[MCP_FRESH] && !in->values[MCP_DIR])
        return usage_error(in->command, "--fresh needs --dir");
    struct error err;
    int r = serve(in, &serving, &err);
    leave(&serving);
    return r < 0 ? ask_failed(in, EXIT_FAILURE, &err) : EXIT_SUCCESS;
}

const struct command command_mcp = {
    .name = "mcp",
    .summary = "Give an agent a sandbox, as an MCP server on stdio",
    .flags = {
        [MCP_DIR] = { "--dir", "DIR", "work on a copy of this project, which is kept" },
        [MCP_FRESH] = { "--fresh", NULL, "copy it anew, dropping changes that were not applied" },
        [MCP_SANDBOX] = { "--sandbox", "NAME", "work in this sandbox, made if need be and kept" },
        [MCP_IMAGE] = { "--image", "IMAGE", "for a sandbox that it makes (host)" },
    },
    .details = "Without --dir or --sandbox, the sandbox goes when the session ends. It uses the\n"
               "server at BOTHY_URL, or else a private one; --sandbox needs `bothy serve`.\n"
               "`bothy diff` and `bothy apply` review and take what changed in a copy.\n\n"
               "Examples:\n"
               "  claude mcp add bothy -- bothy mcp --dir .\n"
               "  bothy mcp --sandbox dev\n",
    .run = mcp_main,
};
