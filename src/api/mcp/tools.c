/* The toolkit, in MCP's words. */
#include "api/api.h"
#include "api/mcp/exchange.h"
#include "api/route.h"
#include "base/text.h"
#include "toolkit/toolkit.h"

#define GLANCE_MS 100 /* between looks for a cancellation */
#define PROGRESS_MS 1000

static json_t *describe(const struct offer *offer)
{
    /* clang-format off */
    return json_pack("{s:s, s:s, s:s, s:o, s:{s:s, s:b, s:b, s:b, s:b}}",
                     "name", offer->name,
                     "title", offer->title,
                     "description", offer->about,
                     "inputSchema", offer_schema(offer),
                     "annotations",
                         "title", offer->title,
                         "readOnlyHint", offer->traits & TRAIT_READ_ONLY,
                         "destructiveHint", offer->traits & TRAIT_DESTRUCTIVE,
                         "idempotentHint", offer->traits & TRAIT_IDEMPOTENT,
                         "openWorldHint", offer->traits & TRAIT_OPEN_WORLD);
    /* clang-format on */
}

json_t *mcp_list_tools(maybe_unused struct exchange *exchange, json_t *id, const json_t *params)
{
    if (*json_text(params, "cursor"))
        return rpc_failure(id, RPC_BAD_PARAMS, "the list has one page, and no cursor");
    json_t *tools = json_array();
    for (const struct offer *offer = toolkit_offers; offer->name; offer++)
        if (json_array_append_new(tools, describe(offer)) < 0)
            json_done(&tools);
    return rpc_result(id, json_pack("{s:o}", "tools", tools));
}

struct running {
    struct exchange *exchange;
    const json_t *id;
    json_t *progress_token; /* NULL if progress is not wanted */
    int64_t began, told_at;
    bool abandoned;
};

static int give_sandbox(void *context, struct sandbox **ret, struct error *err)
{
    const struct running *running = context;
    struct exchange *exchange = running->exchange;
    int r = mcp_session_sandbox(exchange->session, exchange->call, ret, err);
    exchange->is_referred = r == -EREMOTE && !exchange->has_worked;
    if (r < 0)
        return r;
    call_found(exchange->call, *ret);
    return 0;
}

/* The stream also keeps proxies from giving up, so it begins whether or not progress is wanted. */
static void tell_progress(struct running *running)
{
    struct exchange *exchange = running->exchange;
    if (!exchange->may_stream || clock_ms() - running->told_at < PROGRESS_MS)
        return;
    running->told_at = clock_ms();
    if (!exchange->sse.request)
        exchange->sse = sse_begin(exchange->call->request);
    if (!running->progress_token)
        return;
    json_int_t seconds = (running->told_at - running->began) / 1000;
    cleanup(json_done) json_t *note =
        json_pack("{s:s, s:s, s:{s:O, s:I, s:o}}", "jsonrpc", "2.0", "method",
                  "notifications/progress", "params", "progressToken", running->progress_token,
                  "progress", seconds, "message", json_sprintf("running for %lld s", seconds));
    sse_add_json(&exchange->sse, "message", note);
}

static int watch(void *context, int fd, int64_t deadline, struct error *err)
{
    struct running *running = context;
    struct exchange *exchange = running->exchange;
    int r;
    do {
        tell_progress(running);
        int64_t until = MIN(deadline, clock_ms() + GLANCE_MS);
        if (mcp_session_has_ended(exchange->session) ||
            mcp_session_cancelled(exchange->session, running->id, running->began))
            r = error_set(err, ECANCELED, "the call was cancelled");
        else if (exchange->sse.request)
            r = sse_wait(&exchange->sse, fd, until, err);
        else
            r = http_wait(exchange->call->request, fd, until, err);
    } while (r == -ETIMEDOUT && clock_ms() < deadline);
    running->abandoned |= r == -ECANCELED || r == -ECONNABORTED;
    return r;
}

/* An entry of its own, since one request may hold several calls. */
static void audit(const struct running *running, const struct offer *offer,
                  const struct answer *answer, int64_t duration_us)
{
    const struct call *call = running->exchange->call;
    const struct audit_entry entry = {
        .tenant = call->tenant,
        .key_id = call->key_id,
        .operation = offer->operation,
        .sandbox = call->sandbox_id,
        .runtime = offer->runtime,
        .duration_us = duration_us,
        .status = 200,
        .result = running->abandoned ? "cancelled"
                  : answer->error    ? failure_of(tool_failures, answer->error)->code
                                     : "ok",
        .exit_code = answer->exit_code,
        .detail = answer->subject,
    };
    recorder_add(call->recorder, &entry);
}

static json_t *result_of(const struct answer *answer)
{
    cleanup(json_done) json_t *content = json_array();
    int r = answer->text.error ? -1 : 0;
    if (answer->text.len)
        r |= json_array_append_new(content, json_pack("{s:s, s:s%}", "type", "text", "text",
                                                      answer->text.data, answer->text.len));
    size_t i;
    json_t *image;
    json_array_foreach(answer->images, i, image)
        r |= json_array_append_new(content, json_pack("{s:s, s:O, s:O}", "type", "image",
                                                      "mimeType", json_object_get(image, "type"),
                                                      "data", json_object_get(image, "data")));
    return r ? NULL : json_pack("{s:O, s:b}", "content", content, "isError", answer->failed);
}

json_t *mcp_call_tool(struct exchange *exchange, json_t *id, const json_t *params)
{
    const struct offer *offer = offer_named(json_text(params, "name"));
    if (!offer) {
        char message[128];
        text_format(message, sizeof(message), "there is no tool \"%.64s\"",
                    json_text(params, "name"));
        return rpc_failure(id, RPC_BAD_PARAMS, message);
    }
    json_t *given = json_object_get(params, "arguments");
    cleanup(json_done) json_t *arguments =
        given && !json_is_null(given) ? json_incref(given) : json_object();
    if (!json_is_object(arguments))
        return rpc_failure(id, RPC_BAD_PARAMS, "arguments must be an object");

    json_t *token = json_object_get(json_object_get(params, "_meta"), "progressToken");
    struct running running = {
        .exchange = exchange,
        .id = id,
        .progress_token = json_is_string(token) || json_is_integer(token) ? token : NULL,
        .began = clock_ms(),
        .told_at = clock_ms(),
    };
    cleanup(answer_done) struct answer answer = { 0 };
    int64_t began_us = clock_us();
    toolkit_call(&exchange->call->api->kit, offer, arguments,
                 &(struct tool_caller){ give_sandbox, watch, &running }, &answer);
    if (exchange->is_referred)
        return NULL;
    exchange->has_worked = true;
    audit(&running, offer, &answer, clock_us() - began_us);
    if (mcp_session_cancelled(exchange->session, id, running.began))
        return NULL;
    return rpc_result(id, result_of(&answer));
}
