/* opencode: `opencode run --format json`. */
#include "agent/delegate/program.h"
#include "base/text.h"
#include "gateway/service.h"

#define SESSION_ID_LEN 26
#define CONFIG_PATH DELEGATE_DIR "/opencode/opencode.json"

/* Its ids are no UUIDs, but have as fixed a form. */
static bool is_session(const char *id)
{
    const char *rest = text_after(id, "ses_");
    return rest && strspn(rest, ALPHANUMERIC) == SESSION_ID_LEN && !rest[SESSION_ID_LEN];
}

/* Compatible servers have chat completions. OpenAI's newer models refuse that library's requests,
 * and a subscription has only Responses. */
static const char *library(const struct launch *launch)
{
    if (launch->dialect == DIALECT_ANTHROPIC)
        return "@ai-sdk/anthropic";
    return launch->is_openai ? "@ai-sdk/openai" : "@ai-sdk/openai-compatible";
}

static void write_config(struct launch *launch)
{
    cleanup(json_done) json_t *provider =
        json_pack("{s:s, s:{s:s+, s:s}, s:{s:{}}}", "npm", library(launch), "options", "baseURL",
                  launch->url, "/v1", "apiKey", SERVICE_PLACEHOLDER, "models", launch->model);
    cleanup(json_done) json_t *config =
        json_pack("{s:s+, s:[s], s:{s:O}, s:s, s:s, s:b, s:b}", "model", "bothy/", launch->model,
                  "enabled_providers", "bothy", "provider", "bothy", provider, "permission",
                  "allow", "share", "disabled", "autoupdate", false, "snapshot", false);
    launch->config_path = CONFIG_PATH;
    json_write(&launch->config, config, 0);
}

static void prepare(struct launch *launch)
{
    write_config(launch);
    launch_set(launch, "OPENCODE_CONFIG", CONFIG_PATH);
    launch_set(launch, "OPENCODE_DISABLE_PROJECT_CONFIG", "1");
    launch_set(launch, "OPENCODE_DISABLE_MODELS_FETCH", "1");
    launch_set(launch, "OPENCODE_DISABLE_DEFAULT_PLUGINS", "1");
    launch_set(launch, "OPENCODE_DISABLE_LSP_DOWNLOAD", "1");
    launch_add(launch, "opencode", "run", "--format", "json");
    /* Without this, a conversation keeps the model that it began with. */
    cleanup(json_done) json_t *model = json_sprintf("bothy/%s", launch->model);
    launch->out_of_memory |= !model;
    launch_add(launch, "--model", json_string_value(model));
    if (launch->conversation)
        launch_add(launch, "--session", launch->conversation);
    else
        launch_add(launch, "--title", "task"); /* or a model is asked for one */
}

/* It tells of a call only once that is over. */
static void read_tool(struct reading *reading, const json_t *part)
{
    const char *call = json_text(part, "callID");
    const json_t *state = json_object_get(part, "state");
    const json_t *code = json_object_get(json_object_get(state, "metadata"), "exit");
    bool completed = streq(json_text(state, "status"), "completed");
    reading_call(reading, call, json_text(part, "tool"), json_object_get(state, "input"));
    reading_result(reading, call, json_text(state, completed ? "output" : "error"),
                   !completed || json_integer_value(code) != 0, code);
}

static void read_line(struct reading *reading, const json_t *line)
{
    const char *type = json_text(line, "type");
    const json_t *part = json_object_get(line, "part"), *error = json_object_get(line, "error");
    const char *message = json_text(json_object_get(error, "data"), "message");
    if (json_object_get(line, "sessionID"))
        reading_conversation(reading, json_text(line, "sessionID"));
    if (streq(type, "text"))
        reading_text(reading, json_text(part, "text"));
    else if (streq(type, "tool_use"))
        read_tool(reading, part);
    else if (streq(type, "step_start") || streq(type, "step_finish"))
        reading->finished = streq(json_text(part, "reason"), "stop");
    else if (streq(type, "error"))
        reading_fail(reading, "%s", *message ? message : json_text(error, "name"));
}

const struct program program_opencode = {
    .name = "opencode",
    .title = "opencode",
    .dialects = DIALECT_ANTHROPIC | DIALECT_OPENAI,
    .needs_model = true,
    .is_conversation = is_session,
    .prepare = prepare,
    .read = read_line,
};
