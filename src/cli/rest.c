/* sleep, pause and resume. */
#include "base/log.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/commands.h"

enum {
    REST_JSON,
    REST_FORCE
};

/* Each has a route of its own name. */
static int change_state(const struct endpoint *server, const struct invocation *in, json_t **ret,
                        struct error *err)
{
    char path[REMOTE_PATH_SIZE];
    text_format(path, sizeof(path), "/%s", in->command->name);
    cleanup(json_done) json_t *body = json_pack("{s:b}", "force", in->values[REST_FORCE] != NULL);
    if (!body)
        return error_memory(err);
    struct remote sandbox;
    if (remote_find(server, in->operands[0], &sandbox, err) < 0)
        return error_code(err);
    return remote_json(&sandbox, (struct call_request){ "POST", path, body }, ret, err);
}

static void show_loss(const json_t *sandbox)
{
    if (json_flag(sandbox, "processes_lost"))
        log_warn("the sandbox's processes did not outlast its pause: it has only its files");
}

static int rest_main(const struct invocation *in)
{
    return ask_and_show(in, change_state, in->command == &command_sleep ? NULL : show_loss);
}

const struct command command_sleep = {
    .name = "sleep",
    .summary = "Put a sandbox to sleep now, keeping its files and sessions",
    .flags = {
        [REST_JSON] = FLAG_FOR_JSON,
        [REST_FORCE] = { "--force", NULL, "kill whatever runs in it" },
    },
    .operands = "SANDBOX",
    .operands_min = 1,
    .operands_max = 1,
    .details = "Fails if anything runs in it. The next command that needs it wakes it.\n\n"
               "Examples:\n"
               "  bothy sleep dev\n"
               "  bothy sleep --force dev\n",
    .run = rest_main,
};

const struct command command_pause = {
    .name = "pause",
    .summary = "Freeze a sandbox's processes in place",
    .flags = { [REST_JSON] = FLAG_FOR_JSON },
    .operands = "SANDBOX",
    .operands_min = 1,
    .operands_max = 1,
    .details = "It stops counting as an instance. The next command that needs it resumes it.\n\n"
               "Examples:\n"
               "  bothy pause dev\n",
    .run = rest_main,
};

const struct command command_resume = {
    .name = "resume",
    .summary = "Resume a paused sandbox, or wake a sleeping one",
    .flags = { [REST_JSON] = FLAG_FOR_JSON },
    .operands = "SANDBOX",
    .operands_min = 1,
    .operands_max = 1,
    .details = "Warns if its processes were lost meanwhile, as they are in a reboot.\n\n"
               "Examples:\n"
               "  bothy resume dev\n",
    .run = rest_main,
};
