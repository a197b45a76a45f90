#include "api/e2b/door.h"

#include "api/e2b/connect.h"
#include "api/e2b/signature.h"
#include "base/text.h"
#include "link/link.h"
#include "sandbox/image.h"
#include "sandbox/rest.h"

#include <sodium.h>

static bool port_parse(const char *text, uint16_t *ret)
{
    uint64_t port;
    if (!text_to_u64(text, UINT16_MAX, &port) || port == 0)
        return false;
    *ret = (uint16_t)port;
    return true;
}

bool e2b_label_parse(const char *label, struct e2b_address *ret)
{
    char port[8];
    const char *dash = strchr(label, '-');
    return dash && id_valid(dash + 1) &&
           text_format(port, sizeof(port), "%.*s", (int)(dash - label), label) &&
           port_parse(port, &ret->port) && text_copy(ret->id, sizeof(ret->id), dash + 1);
}

bool e2b_address_of(const struct api *api, const struct http_request *request,
                    struct e2b_address *ret)
{
    char label[PREVIEW_LABEL_SIZE];
    if (preview_label_of(api->previews, request, label))
        return e2b_label_parse(label, ret);
    const char *id = http_header(request, "E2b-Sandbox-Id");
    const char *port = http_header(request, "E2b-Sandbox-Port");
    *ret = (struct e2b_address){ E2B_ENVD_PORT };
    if (!id || !port)
        return streq(request->path, "/files");
    if (port_parse(port, &ret->port) && id_valid(id))
        text_copy(ret->id, sizeof(ret->id), id);
    return true;
}

const struct route *e2b_routes_at(uint16_t port)
{
    return port == E2B_ENVD_PORT ? e2b_envd_routes : port == E2B_CODE_PORT ? e2b_code_routes : NULL;
}

bool e2b_token_given(const struct http_request *request, const char *header, const char *token)
{
    const char *given = http_header(request, header);
    size_t len = strlen(token);
    return given && strlen(given) == len && sodium_memcmp(given, token, len) == 0;
}

static int not_found(struct error *err)
{
    return error_set(err, EIDRM, "The sandbox was not found");
}

static int identify(const struct call *call, enum access access, struct e2b_row *row,
                    struct error *err)
{
    struct db *db = engine_catalog(call->engine);
    const struct http_request *request = call->request;
    struct e2b_address address = { 0 };
    e2b_address_of(call->api, request, &address);
    if (link_recall(call->request, "", address.id, err) < 0)
        return error_code(err);
    if (access == ACCESS_E2B_SIGNED && !*address.id && !http_header(request, "E2b-Sandbox-Id"))
        return signature_find_sandbox(db, request, row, err);
    if (e2b_rows_get(db, address.id, row, err) < 0)
        return err->code == ENOENT ? not_found(err) : error_code(err);
    if (access == ACCESS_E2B_ID || e2b_token_given(request, "X-Access-Token", row->token) ||
        (access == ACCESS_E2B_EITHER_TOKEN &&
         e2b_token_given(request, "E2B-Traffic-Access-Token", row->traffic_token)))
        return 0;
    if (access == ACCESS_E2B_SIGNED)
        return signature_check(request, row->token, err);
    return error_set(err, EKEYREJECTED, "the sandbox's access token is missing or wrong");
}

int e2b_admit(struct call *call, enum access access, struct bearer *bearer, struct e2b_row *row,
              struct error *err)
{
    if (identify(call, access, row, err) < 0)
        return error_code(err);
    /* First, so that a kill or a pause either cuts this call or is seen by it. */
    bearer_enter_sandbox(bearer, row->tenant, row->id);
    text_copy(call->sandbox_id, sizeof(call->sandbox_id), row->id);
    call->tenant = row->tenant;
    call->e2b = row;
    if (sandbox_find(call->engine, row->tenant, row->id, &call->sandbox, err) < 0)
        return err->code == ENOENT ? not_found(err) : error_code(err);
    /* Another sandbox may have a deleted one's id for a name. */
    if (!streq(sandbox_id(call->sandbox), row->id))
        return not_found(err);
    call_found(call, call->sandbox);
    return sandbox_is_paused(call->sandbox) ? sandbox_ping(call->sandbox, err) : 0;
}

const char *e2b_workdir(const struct call *call)
{
    return sandbox_image_workdir(call->sandbox);
}

void e2b_add_headers(struct http_request *request)
{
    /* Any origin is safe, because nothing here trusts a cookie. */
    if (http_header(request, "Origin")) {
        http_add_header(request, "Access-Control-Allow-Origin", "*");
        http_add_header(request, "Access-Control-Expose-Headers", "*");
    }
    /* A sandbox's file must not become a page of this origin. */
    if (streq(request->method, "GET"))
        http_add_header(request, "Content-Security-Policy", "sandbox");
}

void e2b_respond_preflight(struct http_request *request)
{
    const char *asked = http_header(request, "Access-Control-Request-Headers");
    e2b_add_headers(request);
    http_add_header(request, "Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE");
    http_add_header(request, "Access-Control-Allow-Headers", asked ? asked : "*");
    http_add_header(request, "Access-Control-Max-Age", "7200");
    http_respond(request, 204, NULL, NULL, 0);
}

void e2b_respond_absent(struct http_request *request, const struct e2b_address *address)
{
    http_respond_json(request, 502,
                      json_pack("{s:i, s:s, s:s}", "code", 502, "message",
                                "The sandbox was not found", "sandboxId", address->id));
}

void e2b_respond_failure(const struct call *call, const struct route *routes,
                         const struct failure *failure, const struct error *err)
{
    struct http_request *request = call->request;
    int status = failure->status;
    if (status == 503)
        http_add_header(request, "Retry-After", "1");
    if (routes != e2b_control_routes && (err->code == EIDRM || err->code == ENOTCONN)) {
        struct e2b_address address = { 0 };
        e2b_address_of(call->api, request, &address);
        e2b_respond_absent(request, &address);
    } else if (routes == e2b_code_routes) {
        http_respond(request, status, "text/plain; charset=utf-8", err->message,
                     strlen(err->message));
    } else {
        bool is_connect = routes == e2b_envd_routes && strchr(request->path, '.');
        json_t *code = is_connect ? json_string(connect_code(status)) : json_integer(status);
        http_respond_json(request, status,
                          json_pack("{s:o, s:o}", "code", code, "message",
                                    json_lossy(err->message, strlen(err->message))));
    }
}
