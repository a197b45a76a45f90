#include "gateway/model_hosted.h"

#include "base/text.h"

#define NESTING_MAX 8
#define PICTURE_TOKENS 8000       /* providers scale a picture down, whatever its bytes */
#define DOCUMENT_TOKENS 1000000   /* a small PDF can fill any context */
#define TOOLS_TOKENS 800          /* the prompt that Anthropic adds to explain tools */
#define BUILT_IN_TOOL_TOKENS 5000 /* a tool whose description the provider supplies */

#define REFUSED "%s is not allowed here: the provider may run, fetch and recall nothing"

struct check {
    bool anthropic;
    struct model_call *call;
    struct error *err;
};

const char *model_word(const json_t *object, const char *name)
{
    const char *text = json_text(object, name);
    return strlen(text) == json_string_length(json_object_get(object, name)) ? text : "";
}

/* A name that ends in '_' stands for itself with a date after it. */
static bool among(const char *word, const char *const *names)
{
    for (; *names; names++) {
        const char *rest = text_after(word, *names);
        if (rest && rest[text_ends_with(*names, "_") ? strspn(rest, DIGITS) : 0] == '\0')
            return true;
    }
    return false;
}

#define AMONG(word, ...) among(word, (const char *const[]){ __VA_ARGS__, NULL })

/* ---- Tools. Only types that are known to run in the client pass. */

static bool is_described(const struct check *c, const json_t *tool)
{
    const char *type = model_word(tool, "type");
    if (c->anthropic)
        return !json_given(tool, "type") || streq(type, "custom");
    return AMONG(type, "function", "custom", "namespace") ||
           (streq(type, "tool_search") && streq(model_word(tool, "execution"), "client"));
}

static bool is_built_in(const struct check *c, const json_t *tool)
{
    const char *type = model_word(tool, "type");
    if (c->anthropic)
        return AMONG(type, "bash_", "text_editor_", "computer_", "computer_toolset_",
                     "browser_toolset_", "memory_", "wait_");
    if (streq(type, "shell"))
        return streq(model_word(json_object_get(tool, "environment"), "type"), "local");
    return AMONG(type, "local_shell", "apply_patch", "computer", "computer_use_preview");
}

static int check_tool(const struct check *c, const json_t *tool)
{
    if (!json_is_object(tool))
        return error_set(c->err, EINVAL, "a tool must be an object");
    if (is_described(c, tool))
        return 0;
    c->call->input += BUILT_IN_TOOL_TOKENS;
    if (is_built_in(c, tool))
        return 0;
    return error_set(c->err, EPERM,
                     "the tool type \"%.64s\" is not allowed here: only tools that the client runs",
                     model_word(tool, "type"));
}

/* Codex offers this unless it is told not to. */
static bool is_offered_search(const struct check *c, const json_t *tool)
{
    return !c->anthropic && streq(model_word(tool, "type"), "web_search");
}

static int too_deep(const struct check *c)
{
    return error_set(c->err, EINVAL, "tools or content are nested more than %d deep", NESTING_MAX);
}

/* Of the request, a namespace, or an item of the input. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by NESTING_MAX */
static int check_tools(const struct check *c, json_t *owner, const char *name, int depth)
{
    json_t *tools = json_given(owner, name);
    if (!tools)
        return 0;
    if (!json_is_array(tools))
        return error_set(c->err, EINVAL, "%s must be an array", name);
    if (depth > NESTING_MAX)
        return too_deep(c);
    cleanup(json_done) json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_array_get(tools, i);
        if (is_offered_search(c, tool))
            continue;
        if (check_tool(c, tool) < 0 || check_tools(c, tool, "tools", depth + 1) < 0)
            return error_code(c->err);
        const json_t *members = json_object_get(tool, "tools");
        bool emptied = json_is_array(members) && json_array_size(members) == 0;
        if (!emptied && json_array_append(kept, tool) < 0)
            return error_memory(c->err);
    }
    return json_object_set(owner, name, kept) < 0 ? error_memory(c->err) : 0;
}

static int check_choice(const struct check *c, json_t *body)
{
    json_t *choice = json_object_get(body, "tool_choice");
    if (!json_is_object(choice) ||
        AMONG(model_word(choice, "type"), "auto", "any", "none", "tool", "allowed_tools", "shell"))
        return 0;
    return check_tool(c, choice);
}

/* ---- Content. What a tool was called with is the client's own data, and is not looked into. */

static int check_picture(const struct check *c, const json_t *holder, const char *name)
{
    c->call->input += PICTURE_TOKENS - (int64_t)json_string_length(json_object_get(holder, name));
    if (c->anthropic || text_after(json_text(holder, name), "data:"))
        return 0;
    return error_set(c->err, EPERM, REFUSED, "an image that is not a data: URL");
}

static int check_anthropic_part(const struct check *c, json_t *part)
{
    const char *type = model_word(part, "type");
    const json_t *source = json_object_get(part, "source");
    if (json_is_object(source) && !AMONG(model_word(source, "type"), "base64", "text", "content"))
        return error_set(c->err, EPERM, REFUSED, "a source that is a URL or a stored file");
    if (streq(type, "image"))
        return check_picture(c, source, "data");
    if (streq(model_word(source, "type"), "base64"))
        c->call->margin = DOCUMENT_TOKENS;
    const json_t *defined = json_given(json_object_get(part, "tool"), "definition");
    return defined ? check_tool(c, defined) : 0;
}

static int check_openai_part(const struct check *c, json_t *part)
{
    const json_t *image = json_given(part, "image_url");
    const char *type = model_word(part, "type");
    bool only_an_id = !*type && json_given(part, "id") && !json_given(part, "role");
    if (streq(type, "item_reference") || only_an_id || json_given(part, "audio"))
        return error_set(c->err, EPERM, REFUSED, "a reference to a stored item");
    if (image && AMONG(type, "image_url", "input_image", "computer_screenshot"))
        return json_is_object(image) ? check_picture(c, image, "url")
                                     : check_picture(c, part, "image_url");
    if (image || json_given(part, "video_url") || json_given(part, "audio_url"))
        return error_set(c->err, EPERM, REFUSED, "a URL of media");
    if (json_given(part, "file_data"))
        c->call->margin = DOCUMENT_TOKENS;
    return check_tools(c, part, "tools", 0);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by NESTING_MAX */
static int check_content(const struct check *c, json_t *content, int depth)
{
    static const char *const within[] = { "content", "output", "source", "file" };
    if (!json_is_array(content) && !json_is_object(content))
        return 0;
    if (depth > 2 * NESTING_MAX) /* an array and an object for each level */
        return too_deep(c);
    for (size_t i = 0; i < json_array_size(content); i++)
        if (check_content(c, json_array_get(content, i), depth + 1) < 0)
            return error_code(c->err);
    if (json_is_array(content))
        return 0;

    if (json_given(content, "file_id") || json_given(content, "file_url"))
        return error_set(c->err, EPERM, REFUSED, "a file_id or a file_url");
    if ((c->anthropic ? check_anthropic_part(c, content) : check_openai_part(c, content)) < 0)
        return error_code(c->err);
    for (size_t i = 0; i < ARRAY_LEN(within); i++)
        if (check_content(c, json_object_get(content, within[i]), depth + 1) < 0)
            return error_code(c->err);
    return 0;
}

/* ---- Parameters. */

static int check_parameters(const struct check *c, json_t *body)
{
    static const char *const refused[] = {
        "mcp_servers", "container",          "web_search_options",
        "moderation",                                   /* run */
        "background",  "background_options", "best_of", /* unmetered */
        "prompt",      "conversation",       "previous_response_id",
        "thread", /* recalled */
    };
    for (size_t i = 0; i < ARRAY_LEN(refused); i++) {
        const json_t *value = json_given(body, refused[i]);
        bool empty = json_is_false(value) || (json_is_array(value) && !json_array_size(value));
        if (value && !empty)
            return error_set(c->err, EPERM, REFUSED, refused[i]);
    }
    /* It would try again, with models that may not be listed. */
    json_object_del(body, "fallbacks");

    /* Compaction on the way is a second call within the first, outside its cap. */
    const json_t *management = json_object_get(body, "context_management");
    const json_t *edits = c->anthropic ? json_object_get(management, "edits") : management;
    for (size_t i = 0; i < json_array_size(edits); i++)
        if (!text_after(model_word(json_array_get(edits, i), "type"), "clear_"))
            return error_set(c->err, EPERM, REFUSED, "compaction in context_management");
    return 0;
}

int model_refuse_hosted(struct model_call *call, struct error *err)
{
    json_t *body = call->body;
    const struct check c = { call->route == MODEL_MESSAGES || call->route == MODEL_COUNT_TOKENS,
                             call, err };
    if (check_parameters(&c, body) < 0 || check_tools(&c, body, "tools", 0) < 0 ||
        check_tools(&c, body, "additional_tools", 0) < 0 || check_choice(&c, body) < 0)
        return error_code(err);
    if (c.anthropic && json_array_size(json_object_get(body, "tools")) > 0)
        call->input += TOOLS_TOKENS;
    static const char *const contents[] = { "system", "instructions", "messages", "input" };
    for (size_t i = 0; i < ARRAY_LEN(contents); i++)
        if (check_content(&c, json_object_get(body, contents[i]), 0) < 0)
            return error_code(err);
    return 0;
}
