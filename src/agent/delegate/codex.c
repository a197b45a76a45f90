/* Codex: `codex exec --json`. */
#include "agent/delegate/program.h"
#include "base/text.h"
#include "gateway/service.h"

#define CODEX_HOME DELEGATE_DIR "/codex"

/* Neither the model's name nor the URL has a character that TOML would want escaped. */
static void write_config(struct launch *launch)
{
    launch->config_path = CODEX_HOME "/config.toml";
    if (launch->model)
        buf_addf(&launch->config, "model = \"%s\"\n", launch->model);
    buf_addf(&launch->config,
             "model_provider = \"bothy\"\n"
             "web_search = \"disabled\"\n"
             "check_for_update_on_startup = false\n"
             "analytics.enabled = false\n"
             "feedback.enabled = false\n"
             "features = { plugins = false, apps = false }\n"
             "[model_providers.bothy]\n"
             "name = \"bothy\"\n"
             "base_url = \"%s/v1\"\n"
             "env_key = \"BOTHY_TOKEN\"\n"
             "wire_api = \"responses\"\n",
             launch->url);
}

static void prepare(struct launch *launch)
{
    write_config(launch);
    launch_set(launch, "CODEX_HOME", CODEX_HOME);
    launch_set(launch, "BOTHY_TOKEN", SERVICE_PLACEHOLDER);
    /* In its own sandbox its writes fail, and no event says so. */
    launch_add(launch, "codex", "exec", "--json", "--strict-config", "--skip-git-repo-check",
               "--dangerously-bypass-approvals-and-sandbox");
    if (launch->conversation)
        launch_add(launch, "resume", launch->conversation);
    launch_add(launch, "-");
}

static const struct action {
    const char *type, *tool, *argument;
} actions[] = {
    { "command_execution", "exec", "command" },
    { "file_change", "edit", "changes" },
    { "mcp_tool_call", "mcp", "tool" },
};

static void read_action(struct reading *reading, const struct action *action, const json_t *item,
                        bool completed)
{
    const char *call = json_text(item, "id");
    cleanup(json_done) json_t *arguments =
        json_pack("{s:O*}", action->argument, json_object_get(item, action->argument));
    reading_call(reading, call, action->tool, arguments);
    if (completed)
        reading_result(reading, call, json_text(item, "aggregated_output"),
                       !streq(json_text(item, "status"), "completed"),
                       json_object_get(item, "exit_code"));
}

static void read_item(struct reading *reading, const json_t *item, bool completed)
{
    const char *type = json_text(item, "type");
    if (streq(type, "agent_message") && completed)
        reading_text(reading, json_text(item, "text"));
    if (streq(type, "error") && completed)
        reading_warn(reading, json_text(item, "message"), -1);
    for (size_t i = 0; i < ARRAY_LEN(actions); i++)
        if (streq(type, actions[i].type))
            read_action(reading, &actions[i], item, completed);
}

/* It also says `error` before it tries again, so that fails a run unless the turn then completes.
 */
static void read_line(struct reading *reading, const json_t *line)
{
    const char *type = json_text(line, "type");
    if (streq(type, "thread.started"))
        reading_conversation(reading, json_text(line, "thread_id"));
    else if (streq(type, "item.started") || streq(type, "item.completed"))
        read_item(reading, json_object_get(line, "item"), streq(type, "item.completed"));
    else if (streq(type, "turn.completed"))
        reading->finished = true;
    else if (streq(type, "turn.failed"))
        reading_fail(reading, "%s", json_text(json_object_get(line, "error"), "message"));
    else if (streq(type, "error") && reading->finished)
        reading_fail(reading, "%s", json_text(line, "message"));
    else if (streq(type, "error"))
        reading_warn(reading, json_text(line, "message"), -1);
}

const struct program program_codex = {
    .name = "codex",
    .title = "Codex",
    .dialects = DIALECT_OPENAI,
    .is_conversation = is_uuid,
    .prepare = prepare,
    .read = read_line,
};
