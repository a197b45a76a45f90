/* Sessions, requests and answers, whatever carries them. */
#include "agent/mcp_transport.h"

#include "base/text.h"
#include "gateway/header_rules.h"

#define COMPLAINTS_MAX 600
#define PAGES_MAX 32
#define FAREWELL_MS 2000
#define NO_SUCH_METHOD (-32601)

static const char *const versions[] = { "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05" };

/* A server may well quote a token that it turns down, with or without its scheme. */
static int list_masks(struct mcp *mcp, struct error *err)
{
    struct swap *next = mcp->masks;
    const char *name;
    json_t *given;
    json_object_foreach(json_object_get(mcp->spec, "headers"), name, given) {
        const char *text = json_string_value(given);
        text += strspn(text, " ");
        size_t len = strlen(text);
        while (len > 0 && text[len - 1] == ' ')
            len--;
        json_t *value = json_stringn(text, len);
        if (json_array_append_new(mcp->values, value) < 0)
            return error_memory(err);
        text = json_string_value(value);
        const char *const secrets[] = { header_credentials(name, text), header_last_word(text) };
        for (size_t i = 0; i < ARRAY_LEN(secrets); i++)
            if (secrets[i])
                *next++ = (struct swap){ secrets[i] };
    }
    return 0;
}

int mcp_new(struct turn *turn, const char *name, const json_t *spec, struct mcp **ret,
            struct error *err)
{
    cleanup(mcp_done) struct mcp *mcp = malloc(sizeof(*mcp));
    if (!mcp)
        return error_memory(err);
    *mcp = (struct mcp){
        .turn = turn,
        .name = name,
        .spec = spec,
        .transport = json_object_get(spec, "url") ? &mcp_over_http : &mcp_over_stdio,
        .values = json_array(),
        .tool_names = json_object(),
        .own_keys = json_object(),
        .unread.limit = MCP_MESSAGE_MAX,
        .complaints = excerpt_of(COMPLAINTS_MAX),
    };
    if (list_masks(mcp, err) < 0)
        return error_code(err);
    *ret = take_ptr(&mcp);
    return 0;
}

static void end_session(struct mcp *mcp)
{
    mcp->deadline = clock_ms() + FAREWELL_MS;
    mcp->transport->end(mcp);
    *mcp->version = '\0';
    buf_clear(&mcp->unread);
    excerpt_done(&mcp->complaints);
    mcp->complaints = excerpt_of(COMPLAINTS_MAX);
}

void mcp_done(struct mcp **pointer)
{
    cleanup(mem_done) struct mcp *mcp = take_ptr(pointer);
    if (!mcp)
        return;
    end_session(mcp);
    json_done(&mcp->values);
    json_done(&mcp->tool_names);
    json_done(&mcp->own_keys);
    json_done(&mcp->answer);
    buf_done(&mcp->unread);
}

bool mcp_is_in_sandbox(const struct mcp *mcp)
{
    return mcp->transport == &mcp_over_stdio;
}

static int64_t timeout_s(const struct mcp *mcp)
{
    return json_int(mcp->spec, "timeout_s") ?: MCP_TIMEOUT_DEFAULT_S;
}

int mcp_wait(struct mcp *mcp, int fd, int64_t until, struct error *err)
{
    int r = turn_wait(mcp->turn, fd, MIN(until, mcp->deadline), err);
    if (r != -ECANCELED && clock_ms() >= mcp->deadline)
        return error_set(err, ETIMEDOUT, "no answer came within %lld s", (long long)timeout_s(mcp));
    return r == -ETIMEDOUT ? 0 : r;
}

/* Takes `message`. */
static int send_message(struct mcp *mcp, json_t *message, bool asks, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = MCP_MESSAGE_MAX };
    if (json_object_set_new(message, "jsonrpc", json_string("2.0")) < 0)
        json_done(&message);
    json_write(&text, message, 0);
    json_decref(message);
    buf_addc(&text, '\n');
    return buf_check(&text, err) < 0 ? error_code(err)
                                     : mcp->transport->send(mcp, &text, asks, err);
}

int mcp_receive(struct mcp *mcp, const char *text, size_t len, struct error *err)
{
    cleanup(json_done) json_t *message = NULL;
    if (json_parse(text, len, &message, err) < 0)
        return 0;
    json_t *id = json_object_get(message, "id");
    const char *method = json_text(message, "method");
    if (!*method && !mcp->answer && json_integer_value(id) == mcp->asked)
        mcp->answer = take_ptr(&message);
    if (!id || !*method)
        return 0;
    json_t *reply = streq(method, "ping")
                        ? json_pack("{s:O, s:{}}", "id", id, "result")
                        : json_pack("{s:O, s:{s:i, s:s}}", "id", id, "error", "code",
                                    NO_SUCH_METHOD, "message", "this client only calls tools");
    int r = send_message(mcp, reply, false, err);
    /* The request under way has been acted on, so it must not pass for one to be made again. */
    return r == -ESTALE || r == -ESRCH || r == -EPIPE ? 0 : r;
}

static int mask_text(const struct mcp *mcp, json_t *value, struct error *err)
{
    size_t len = json_string_length(value);
    cleanup(buf_done) struct buf text = { .limit = len }, masked = { .limit = len };
    buf_add(&text, json_string_value(value), len);
    swap_stream(mcp->masks, &text, true, &masked);
    if (text.error || masked.error || json_string_setn(value, buf_str(&masked), masked.len) < 0)
        return error_memory(err);
    return 0;
}

static int mask_key(const struct mcp *mcp, json_t *object, const char *key, json_t *member,
                    json_t *own_keys, struct error *err)
{
    cleanup(json_done) json_t *own = json_string(key), *masked = json_copy(own);
    if (!masked || mask_text(mcp, masked, err) < 0)
        return error_memory(err);
    const char *shown = json_string_value(masked);
    if (json_object_set(object, shown, member) < 0 ||
        (own_keys && !streq(shown, key) && json_object_set(own_keys, shown, own) < 0))
        return error_memory(err);
    return 0;
}

/* `own_keys`, if given, gains each key that has changed, by what it has become. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by the parser's depth */
static int mask(const struct mcp *mcp, json_t *value, json_t *own_keys, struct error *err)
{
    if (!mcp->masks->from)
        return 0;
    if (json_is_string(value))
        return mask_text(mcp, value, err);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (mask(mcp, json_array_get(value, i), own_keys, err) < 0)
            return error_code(err);
    if (!json_is_object(value))
        return 0;
    cleanup(json_done) json_t *members = json_copy(value);
    if (!members)
        return error_memory(err);
    json_object_clear(value);
    const char *key;
    json_t *member;
    json_object_foreach(members, key, member)
        if (mask(mcp, member, own_keys, err) < 0 ||
            mask_key(mcp, value, key, member, own_keys, err) < 0)
            return error_code(err);
    return 0;
}

/* A copy of a call's arguments, with the keys as the server's schemas have them. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by the parser's depth */
static json_t *with_own_keys(const struct mcp *mcp, json_t *value)
{
    if (!json_is_object(value) && !json_is_array(value))
        return json_incref(value);
    json_t *copy = json_is_array(value) ? json_array() : json_object(), *member;
    const char *key;
    json_object_foreach(value, key, member) {
        const char *own = json_string_value(json_object_get(mcp->own_keys, key)) ?: key;
        if (json_object_set_new(copy, own, with_own_keys(mcp, member)) < 0)
            json_done(&copy);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        if (json_array_append_new(copy, with_own_keys(mcp, json_array_get(value, i))) < 0)
            json_done(&copy);
    return copy;
}

/* A header such as "X-Toolsets: pull_requests" hides a part of a name that must still be called. */
static int mask_tools(struct mcp *mcp, json_t *tools, struct error *err)
{
    size_t i;
    json_t *tool;
    json_array_foreach(tools, i, tool) {
        cleanup(json_done) json_t *own = json_string(json_text(tool, "name"));
        if (mask(mcp, tool, mcp->own_keys, err) < 0)
            return error_code(err);
        if (json_object_set(mcp->tool_names, json_text(tool, "name"), own) < 0)
            return error_memory(err);
    }
    return 0;
}

/* The result is yet to be masked. */
static int ask(struct mcp *mcp, const char *method, const json_t *params, json_t **ret,
               struct error *err)
{
    json_done(&mcp->answer);
    mcp->deadline = clock_ms() + timeout_s(mcp) * 1000;
    json_t *request = json_pack("{s:I, s:s, s:O}", "id", (json_int_t)++mcp->asked, "method", method,
                                "params", params);
    if (send_message(mcp, request, true, err) < 0) {
        end_session(mcp); /* which is also the end of what it was doing */
        return error_code(err);
    }
    if (mask(mcp, json_object_get(mcp->answer, "error"), NULL, err) < 0)
        return error_code(err);
    json_t *result = json_object_get(mcp->answer, "result");
    if (!json_is_object(result))
        return error_set(err, EREMOTEIO, "%s failed: %.700s", method,
                         json_text(json_object_get(mcp->answer, "error"), "message"));
    *ret = json_incref(result);
    return 0;
}

static int begin_session(struct mcp *mcp, struct error *err)
{
    cleanup(json_done) json_t *result = NULL;
    cleanup(json_done) json_t *hello =
        json_pack("{s:s, s:{}, s:{s:s, s:s}}", "protocolVersion", versions[0], "capabilities",
                  "clientInfo", "name", "bothy", "version", BOTHY_VERSION);
    if (ask(mcp, "initialize", hello, &result, err) < 0)
        return error_code(err);
    const char *version = json_text(result, "protocolVersion");
    for (size_t i = 0; i < ARRAY_LEN(versions); i++)
        if (streq(version, versions[i]))
            text_copy(mcp->version, sizeof(mcp->version), version);
    if (!*mcp->version)
        return mask(mcp, result, NULL, err)
                   ?: error_set(err, EPROTO, "its version of the protocol, \"%.32s\", is unknown",
                                json_text(result, "protocolVersion"));
    return send_message(mcp, json_pack("{s:s}", "method", "notifications/initialized"), false, err);
}

static int try_request(struct mcp *mcp, const char *method, const json_t *params, json_t **ret,
                       struct error *err)
{
    if (!*mcp->version && begin_session(mcp, err) < 0) {
        end_session(mcp);
        return error_code(err);
    }
    return ask(mcp, method, params, ret, err);
}

static int request(struct mcp *mcp, const char *method, const json_t *params, json_t **ret,
                   struct error *err)
{
    int r = try_request(mcp, method, params, ret, err);
    if (r == -ESTALE)
        r = try_request(mcp, method, params, ret, err);
    return r < 0 && r != -ECANCELED ? error_wrap(err, "the MCP server %s", mcp->name) : r;
}

int mcp_tools(struct mcp *mcp, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *tools = json_array(), *params = json_object();
    for (int pages = 0; pages < PAGES_MAX; pages++) {
        cleanup(json_done) json_t *page = NULL;
        if (request(mcp, "tools/list", params, &page, err) < 0)
            return error_code(err);
        if (json_array_extend(tools, json_object_get(page, "tools")) < 0)
            return error_set(err, EPROTO, "the MCP server %s gave no list of tools", mcp->name);
        if (json_array_size(tools) > MCP_TOOLS_MAX)
            break;
        if (!*json_text(page, "nextCursor")) {
            if (mask_tools(mcp, tools, err) < 0)
                return error_code(err);
            *ret = take_ptr(&tools);
            return 0;
        }
        if (json_object_set(params, "cursor", json_object_get(page, "nextCursor")) < 0)
            return error_memory(err);
    }
    return error_set(err, E2BIG, "the MCP server %s has over %d tools, or over %d pages of them",
                     mcp->name, MCP_TOOLS_MAX, PAGES_MAX);
}

int mcp_call(struct mcp *mcp, const char *tool, const json_t *arguments, json_t **ret,
             struct error *err)
{
    cleanup(json_done) json_t *result = NULL;
    cleanup(json_done) json_t *params =
        json_pack("{s:s, s:o}", "name", json_text(mcp->tool_names, tool), "arguments",
                  with_own_keys(mcp, (json_t *)arguments));
    if (request(mcp, "tools/call", params, &result, err) < 0 || mask(mcp, result, NULL, err) < 0)
        return error_code(err);
    *ret = take_ptr(&result);
    return 0;
}
