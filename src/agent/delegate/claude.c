/* Claude Code: `claude -p`, with stream-json. */
#include "agent/delegate/program.h"
#include "base/text.h"
#include "gateway/service.h"

static void prepare(struct launch *launch)
{
    launch_set(launch, "CLAUDE_CONFIG_DIR", DELEGATE_DIR "/claude");
    launch_set(launch, "ANTHROPIC_BASE_URL", launch->url);
    launch_set(launch, "ANTHROPIC_API_KEY", SERVICE_PLACEHOLDER);
    launch_set(launch, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    launch_set(launch, "DISABLE_TELEMETRY", "1");
    launch_set(launch, "DISABLE_ERROR_REPORTING", "1");
    launch_set(launch, "DISABLE_AUTOUPDATER", "1");
    launch_set(launch, "IS_SANDBOX", "1"); /* or it will not skip its questions as root */
    /* The repository's own settings could run hooks, and point it at another server. */
    launch_add(launch, "claude", "-p", "--output-format", "stream-json", "--verbose", "--bare",
               "--setting-sources", "user", "--strict-mcp-config", "--tools", "Bash,Read,Edit",
               "--permission-mode", "bypassPermissions");
    if (launch->model)
        launch_add(launch, "--model", launch->model);
    if (launch->conversation)
        launch_add(launch, "--resume", launch->conversation);
}

/* A result's content is a text, or blocks. */
static void read_tool_result(struct reading *reading, const json_t *block)
{
    const json_t *content = json_object_get(block, "content");
    cleanup(buf_done) struct buf text = { .limit = SIZE_MAX / 2 }; /* no longer than its line */
    buf_adds(&text, json_text(block, "content"));
    for (size_t i = 0; i < json_array_size(content); i++)
        buf_adds(&text, json_text(json_array_get(content, i), "text"));
    reading_result(reading, json_text(block, "tool_use_id"), buf_str(&text),
                   json_flag(block, "is_error"), NULL);
}

static void read_blocks(struct reading *reading, const json_t *line, bool own_words)
{
    const json_t *blocks = json_object_get(json_object_get(line, "message"), "content");
    for (size_t i = 0; i < json_array_size(blocks); i++) {
        const json_t *block = json_array_get(blocks, i);
        const char *type = json_text(block, "type");
        if (streq(type, "text") && own_words)
            reading_text(reading, json_text(block, "text"));
        else if (streq(type, "tool_use"))
            reading_call(reading, json_text(block, "id"), json_text(block, "name"),
                         json_object_get(block, "input"));
        else if (streq(type, "tool_result"))
            read_tool_result(reading, block);
    }
}

/* A refusal by the provider has the subtype "success", so that counts for nothing. */
static void read_result(struct reading *reading, const json_t *line)
{
    const char *reason = json_text(line, "terminal_reason"), *said = json_text(line, "result");
    const char *listed = json_string_value(json_array_get(json_object_get(line, "errors"), 0));
    const json_t *denied = json_array_get(json_object_get(line, "permission_denials"), 0);
    if (!json_is_false(json_object_get(line, "is_error")))
        reading_fail(reading, "%s", *said ? said : listed ? listed : json_text(line, "subtype"));
    else if (*reason && !streq(reason, "completed"))
        reading_fail(reading, "it ended with %s", reason);
    else if (denied)
        reading_fail(reading, "it was denied the tool %s", json_text(denied, "tool_name"));
    else
        reading->finished = true;
}

static void read_line(struct reading *reading, const json_t *line)
{
    const char *type = json_text(line, "type"), *subtype = json_text(line, "subtype");
    if (streq(type, "system") && streq(subtype, "init"))
        reading_conversation(reading, json_text(line, "session_id"));
    else if (streq(type, "system") && streq(subtype, "api_retry"))
        reading_warn(reading, json_text(line, "error"), MAX(0, json_int(line, "retry_delay_ms")));
    else if (streq(type, "assistant") || streq(type, "user"))
        read_blocks(reading, line, streq(type, "assistant"));
    else if (streq(type, "result"))
        read_result(reading, line);
}

const struct program program_claude = {
    .name = "claude",
    .title = "Claude Code",
    .dialects = DIALECT_ANTHROPIC,
    .is_conversation = is_uuid,
    .prepare = prepare,
    .read = read_line,
};
