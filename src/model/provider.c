#include "model/provider.h"

#include "base/text.h"
#include "model/chat_protocol.h"

#define WORKERS_AI_ACCOUNT_LIMITED 3036
#define TOKENS_BELIEVED_MAX 100000000

/* The member of an object, or of the first object in a list. */
static json_t *member(const json_t *value, const char *key)
{
    return json_object_get(json_is_array(value) ? json_array_get(value, 0) : value, key);
}

static bool is(const json_t *value, const char *text)
{
    return json_is_string(value) && streq(json_string_value(value), text);
}

static void add_string(struct buf *out, const json_t *value)
{
    if (json_is_string(value))
        buf_add(out, json_string_value(value), json_string_length(value));
}

/* A string, or a list of blocks of which those of type "text" count. */
static void add_content(struct buf *out, const json_t *content)
{
    size_t i;
    json_t *block;
    add_string(out, content);
    json_array_foreach(content, i, block)
        if (is(member(block, "type"), "text"))
            add_string(out, member(block, "text"));
}

static json_t *chat_messages(const struct model_request *request)
{
    return json_pack("[{ssss}{ssss}]", "role", "system", "content", request->system, "role", "user",
                     "content", request->prompt);
}

static void openai_path(struct buf *url, const char *account, const char *name)
{
    (void)account, (void)name;
    buf_adds(url, "/chat/completions");
}

/* No token limit or temperature: compatible servers and newer models disagree on both. */
static json_t *openai_body(const char *name, const struct model_request *request)
{
    return json_pack("{ssso}", "model", name, "messages", chat_messages(request));
}

static bool openai_read(const json_t *response, struct model_reply *reply)
{
    const json_t *choices = member(response, "choices"), *message = member(choices, "message");
    add_content(&reply->text, member(message, "content"));
    reply->truncated = is(member(choices, "finish_reason"), "length");
    return json_is_object(message);
}

static void anthropic_path(struct buf *url, const char *account, const char *name)
{
    (void)account, (void)name;
    buf_adds(url, text_ends_with(buf_str(url), "/v1") ? "/messages" : "/v1/messages");
}

static json_t *anthropic_body(const char *name, const struct model_request *request)
{
    return json_pack("{ss si ss s[{ssss}]}", "model", name, "max_tokens", (int)request->max_tokens,
                     "system", request->system, "messages", "role", "user", "content",
                     request->prompt);
}

static bool anthropic_read(const json_t *response, struct model_reply *reply)
{
    const json_t *content = member(response, "content"), *stop = member(response, "stop_reason");
    add_content(&reply->text, content);
    reply->truncated = is(stop, "max_tokens") || is(stop, "model_context_window_exceeded");
    return json_is_array(content);
}

static void workers_path(struct buf *url, const char *account, const char *name)
{
    buf_addf(url, "/accounts/%s/ai/run/%s", account, name);
}

/* Without max_tokens, replies stop at 256. */
static json_t *workers_body(const char *name, const struct model_request *request)
{
    (void)name;
    return json_pack("{sosi}", "messages", chat_messages(request), "max_tokens",
                     (int)request->max_tokens);
}

/* Newer models answer in OpenAI's shape, and a reply that is JSON may come already parsed. */
static bool workers_read(const json_t *response, struct model_reply *reply)
{
    const json_t *result = member(response, "result"), *text = member(result, "response");
    if (member(result, "choices"))
        return openai_read(result, reply);
    if (json_is_object(text))
        json_write(&reply->text, text, 0);
    add_string(&reply->text, text);
    return text != NULL;
}

#define WORKERS_AI(id_prefix)                                                                      \
    {                                                                                              \
        .prefix = (id_prefix), .prefix_in_name = true, .base_variable = "CLOUDFLARE_BASE_URL",     \
        .base_default = "https://api.cloudflare.com/client/v4",                                    \
        .key_variable = "CLOUDFLARE_API_TOKEN", .key_header = "Authorization: Bearer ",            \
        .account_variable = "CLOUDFLARE_ACCOUNT_ID", .add_path = workers_path,                     \
        .body = workers_body, .read = workers_read, .chat = &workers_chat,                         \
    }

static const struct provider providers[] = {
    {
        .prefix = "openai/",
        .base_variable = "OPENAI_BASE_URL",
        .base_default = "https://api.openai.com/v1",
        .key_variable = "OPENAI_API_KEY",
        .key_header = "Authorization: Bearer ",
        .keyless_elsewhere = true,
        .add_path = openai_path,
        .body = openai_body,
        .read = openai_read,
        .chat = &openai_chat,
    },
    {
        .prefix = "anthropic/",
        .base_variable = "ANTHROPIC_BASE_URL",
        .base_default = "https://api.anthropic.com",
        .key_variable = "ANTHROPIC_API_KEY",
        .key_header = "x-api-key: ",
        .extra_header = "anthropic-version: 2023-06-01",
        .add_path = anthropic_path,
        .body = anthropic_body,
        .read = anthropic_read,
        .chat = &anthropic_chat,
    },
    WORKERS_AI("@cf/"),
    WORKERS_AI("@hf/"),
};

const struct provider *provider_at(size_t index)
{
    return index < ARRAY_LEN(providers) ? &providers[index] : NULL;
}

const struct provider *provider_for(const char *id)
{
    for (size_t i = 0; i < ARRAY_LEN(providers); i++) {
        const char *rest = text_after(id, providers[i].prefix);
        if (rest && *rest)
            return &providers[i];
    }
    return NULL;
}

static const json_t *error_of(const json_t *response)
{
    const json_t *error = member(response, "error");
    return error ? error : member(response, "errors");
}

const char *provider_error_message(const json_t *response)
{
    const json_t *error = error_of(response);
    return json_string_value(json_is_string(error) ? error : member(error, "message"));
}

bool provider_quota_spent(const json_t *response)
{
    const json_t *error = error_of(response), *code = member(error, "code");
    return is(member(error, "type"), "insufficient_quota") || is(code, "insufficient_quota") ||
           is(member(member(error, "details"), "error_code"), "enforced_spend_limit_reached") ||
           json_integer_value(code) == WORKERS_AI_ACCOUNT_LIMITED;
}

bool provider_says_too_long(const char *message)
{
    /* Few servers have a code for it, and those that imitate a protocol have their own words. */
    static const char *const phrases[] = {
        "prompt is too long", "input is too long", "context length",      "context_length",
        "context window",     "context limit",     "context size",        "maximum prompt length",
        "reduce the length",  "input token count", "input tokens exceed",
    };
    for (size_t i = 0; i < ARRAY_LEN(phrases); i++)
        if (strcasestr(message, phrases[i]))
            return true;
    return false;
}

static int64_t count_of(const json_t *usage, const char *key)
{
    json_int_t count = json_integer_value(member(usage, key));
    return MAX(0, MIN(count, TOKENS_BELIEVED_MAX));
}

void provider_read_usage(const json_t *response, struct model_reply *reply)
{
    const json_t *result = member(response, "result");
    const json_t *usage = member(result ? result : response, "usage");
    int64_t anthropic_input = count_of(usage, "input_tokens") +
                              count_of(usage, "cache_creation_input_tokens") +
                              count_of(usage, "cache_read_input_tokens");
    reply->input_tokens = MAX(count_of(usage, "prompt_tokens"), anthropic_input);
    reply->cached_tokens = MAX(count_of(usage, "cache_read_input_tokens"),
                               count_of(member(usage, "prompt_tokens_details"), "cached_tokens"));
    reply->output_tokens =
        MAX(count_of(usage, "completion_tokens"), count_of(usage, "output_tokens"));
}
