/* JSON-RPC over HTTP: who may speak, in which version and session, and how answers go back. */
#include "api/mcp/exchange.h"
#include "api/mcp/mcp.h"
#include "api/shift.h"
#include "base/text.h"
#include "toolkit/toolkit.h"

#define SESSION_HEADER "Mcp-Session-Id"
#define BATCH_MAX 32

static const char *const versions[] = { "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05" };

static bool version_known(const char *version)
{
    for (size_t i = 0; i < ARRAY_LEN(versions); i++)
        if (streq(version, versions[i]))
            return true;
    return false;
}

json_t *rpc_failure(json_t *id, enum rpc_error code, const char *message)
{
    return json_pack("{s:s, s:O?, s:{s:i, s:o}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
                     "message", json_lossy(message, strlen(message)));
}

json_t *rpc_result(json_t *id, json_t *result)
{
    if (!result)
        return rpc_failure(id, RPC_INTERNAL, "out of memory");
    return json_pack("{s:s, s:O, s:o}", "jsonrpc", "2.0", "id", id, "result", result);
}

/* NULL unless the message has an id of a kind that MCP allows. */
static json_t *id_in(const json_t *object, const char *key)
{
    json_t *id = json_object_get(object, key);
    return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

static int refuse(struct call *call, int status, json_t *id, enum rpc_error code,
                  const char *message)
{
    call->failure = status == 404 ? "not_found" : "invalid_request";
    http_respond_json(call->request, status, rpc_failure(id, code, message));
    return 0;
}

/* Host cannot vouch for Origin: a name that is rebound to this machine is in both. */
static int check_origin(const struct call *call, struct error *err)
{
    static const char *const hosts[] = { "localhost", "127.0.0.1", "[::1]" };
    const char *origin = http_header(call->request, "Origin");
    if (!origin)
        return 0;
    const char *host = text_after(origin, "http://") ?: text_after(origin, "https://");
    for (size_t i = 0; host && i < ARRAY_LEN(hosts); i++) {
        const char *rest = text_after(host, hosts[i]);
        uint64_t port;
        if (rest && (!*rest || (*rest == ':' && text_to_u64(rest + 1, UINT16_MAX, &port))))
            return 0;
    }
    return error_set(err, ENOKEY, "only a page on localhost may call /mcp");
}

/* Leaves `ret` alone if it has refused the request. */
static int join(struct call *call, json_t *id, struct mcp_session **ret, struct error *err)
{
    const char *version = http_header(call->request, "MCP-Protocol-Version");
    const char *name = http_header(call->request, SESSION_HEADER);
    char message[128];
    if (version && !version_known(version)) {
        text_format(message, sizeof(message), "this server speaks MCP %s to %s, and not %.32s",
                    versions[ARRAY_LEN(versions) - 1], versions[0], version);
        return refuse(call, 400, id, RPC_INVALID, message);
    }
    if (!name)
        return refuse(call, 400, id, RPC_INVALID,
                      "there is no " SESSION_HEADER ": send initialize first");
    if (mcp_session_find(call, name, ret, err) < 0)
        return error_code(err);
    return *ret
               ? 0
               : refuse(call, 404, id, RPC_INVALID, "the session has ended: send initialize again");
}

static int initialize(struct call *call, json_t *id, const json_t *params, struct error *err)
{
    const char *wanted = json_text(params, "protocolVersion");
    if (!*wanted)
        return refuse(call, 400, id, RPC_BAD_PARAMS, "initialize needs a protocolVersion");
    cleanup(json_done) json_t *query = NULL;
    if (call_read_query(call, (const char *[]){ "sandbox", "image", NULL }, &query, err) < 0)
        return error_code(err);
    const char *sandbox = json_text(query, "sandbox"), *image = json_text(query, "image");
    if (json_object_get(query, "sandbox") && !sandbox_name_valid(sandbox))
        return error_set(err, EINVAL, "sandbox must be the name or the id of one");
    if (strlen(image) >= MCP_IMAGE_SIZE)
        return error_set(err, EINVAL, "the image's name is too long");
    char session[ID_SIZE];
    if (mcp_session_begin(call, sandbox, image, session, err) < 0)
        return error_code(err);
    json_t *result = json_pack("{s:s, s:{s:{}}, s:{s:s, s:s}, s:s}", "protocolVersion",
                               version_known(wanted) ? wanted : versions[0], "capabilities",
                               "tools", "serverInfo", "name", "bothy", "version", BOTHY_VERSION,
                               "instructions", toolkit_instructions);
    http_add_header(call->request, SESSION_HEADER, session);
    http_respond_json(call->request, 200, rpc_result(id, result));
    return 0;
}

static json_t *ping(maybe_unused struct exchange *exchange, json_t *id,
                    maybe_unused const json_t *params)
{
    return rpc_result(id, json_object());
}

static const struct {
    const char *name;
    mcp_method *run;
} methods[] = {
    { "ping", ping },
    { "tools/list", mcp_list_tools },
    { "tools/call", mcp_call_tool },
};

static bool is_message(const json_t *message)
{
    const json_t *params = json_object_get(message, "params");
    if (!streq(json_text(message, "jsonrpc"), "2.0"))
        return false;
    if (!json_object_get(message, "method"))
        return json_object_get(message, "result") || json_object_get(message, "error");
    return *json_text(message, "method") && (!params || json_is_object(params)) &&
           (!json_object_get(message, "id") || id_in(message, "id"));
}

/* NULL if there is nothing to say. */
static json_t *answer(struct exchange *exchange, const json_t *message)
{
    const char *method = json_text(message, "method");
    const json_t *params = json_object_get(message, "params");
    json_t *id = id_in(message, "id");
    if (streq(method, "notifications/cancelled") && id_in(params, "requestId"))
        mcp_session_cancel(exchange->session, id_in(params, "requestId"));
    if (!id || !*method)
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(methods); i++)
        if (streq(method, methods[i].name)) {
            call_note(exchange->call, "%s", methods[i].name);
            return methods[i].run(exchange, id, params);
        }
    return rpc_failure(id, RPC_NO_METHOD, "there is no such method");
}

/* Only the version 2025-03-26 has these. */
static json_t *answer_batch(struct exchange *exchange, const json_t *messages)
{
    cleanup(json_done) json_t *replies = json_array();
    for (size_t i = 0; i < json_array_size(messages) && !exchange->is_referred; i++) {
        const json_t *message = json_array_get(messages, i);
        json_t *reply = is_message(message)
                            ? answer(exchange, message)
                            : rpc_failure(NULL, RPC_INVALID, "this is no JSON-RPC 2.0 message");
        if (reply)
            json_array_append_new(replies, reply);
    }
    return json_array_size(replies) ? take_ptr(&replies) : NULL;
}

/* Anything else, such as a cancellation, is still served during a drain. */
static bool is_work(const json_t *message)
{
    const char *method = json_text(message, "method");
    return streq(method, "initialize") || streq(method, "tools/call");
}

static bool has_work(const json_t *body)
{
    for (size_t i = 0; i < json_array_size(body); i++)
        if (is_work(json_array_get(body, i)))
            return true;
    return is_work(body);
}

static void exchange_done(struct exchange *exchange)
{
    sse_done(&exchange->sse);
    mcp_session_done(&exchange->session);
}

static int serve(struct call *call, const json_t *body, struct error *err)
{
    const char *accept = http_header(call->request, "Accept");
    cleanup(exchange_done) struct exchange exchange = {
        .call = call,
        .may_stream = id_in(body, "id") && *json_text(body, "method") && accept &&
                      strcasestr(accept, "text/event-stream"),
    };
    int r = join(call, id_in(body, "id"), &exchange.session, err);
    if (!exchange.session)
        return r;
    cleanup(json_done) json_t *reply =
        (json_is_array(body) ? answer_batch : answer)(&exchange, body);
    if (exchange.is_referred)
        return error_set(err, EREMOTE, "another node has the session's sandbox");
    /* A request must get a body, and a stream is the only kind that can be empty. */
    if (!reply && exchange.may_stream && !exchange.sse.request)
        exchange.sse = sse_begin(call->request);
    if (exchange.sse.request) {
        if (reply)
            sse_add_json(&exchange.sse, "message", reply);
        return sse_end(&exchange.sse, err);
    }
    if (reply)
        http_respond_json(call->request, 200, take_ptr(&reply));
    else
        http_respond(call->request, 202, NULL, NULL, 0);
    return 0;
}

int handle_mcp_post(struct call *call, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = MCP_BODY_MAX };
    cleanup(json_done) json_t *body = NULL;
    if (check_origin(call, err) < 0 || http_body_read_all(call->request, &text, err) < 0)
        return error_code(err);
    if (json_parse(buf_str(&text), text.len, &body, err) < 0)
        return refuse(call, 400, NULL, RPC_PARSE, err->message);
    buf_done(&text);
    if (json_array_size(body) > BATCH_MAX)
        return refuse(call, 400, NULL, RPC_INVALID, "the batch has too many messages");
    if (json_array_size(body) == 0 && !is_message(body))
        return refuse(call, 400, id_in(body, "id"), RPC_INVALID, "this is no JSON-RPC 2.0 message");
    if (has_work(body) && shift_claim_work(call->shift, err) < 0)
        return error_code(err);
    if (!streq(json_text(body, "method"), "initialize") || !id_in(body, "id"))
        return serve(call, body, err);
    call_note(call, "initialize");
    return initialize(call, id_in(body, "id"), json_object_get(body, "params"), err);
}

int handle_mcp_get(struct call *call, struct error *err)
{
    if (check_origin(call, err) < 0)
        return error_code(err);
    http_add_header(call->request, "Allow", "POST, DELETE");
    return refuse(call, 405, NULL, RPC_INVALID, "this server says nothing unless it is asked");
}

int handle_mcp_delete(struct call *call, struct error *err)
{
    if (check_origin(call, err) < 0)
        return error_code(err);
    cleanup(mcp_session_done) struct mcp_session *session = NULL;
    int r = join(call, NULL, &session, err);
    if (!session)
        return r;
    if (mcp_session_end(session, call->engine, err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}
