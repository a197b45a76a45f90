#include "api/api.h"
#include "api/e2b/e2b.h"
#include "api/fields.h"
#include "base/text.h"

int handle_e2b_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    struct sandbox_spec spec = { 0 };
    const char *template = "base";
    uint64_t timeout_s = 300;
    if (call_read_object(call, &body, err) < 0 ||
        field_text(body, "templateID", &template, err) < 0 ||
        field_count(body, "timeout", SECONDS_MAX, &timeout_s, err) < 0 ||
        field_strings(body, "envVars", &spec.env, err) < 0 ||
        field_strings(body, "metadata", &spec.metadata, err) < 0)
        return error_code(err);
    spec.timeout_s = (uint32_t)timeout_s;
    if (!streq(template, "base") && !streq(template, "code-interpreter-v1"))
        spec.image = template;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (call_create_sandbox(call, &spec, &sandbox, err) < 0)
        return error_code(err);
    struct e2b_row row = { 0 };
    text_copy(row.id, sizeof(row.id), sandbox_id(sandbox));
    text_copy(row.template, sizeof(row.template), template);
    random_hex(row.token, sizeof(row.token) - 1);
    random_hex(row.traffic_token, sizeof(row.traffic_token) - 1);
    if (e2b_rows_add(engine_catalog(call->engine), &row, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 201,
                      json_pack("{s:s, s:s, s:s, s:s, s:s, s:s}", "sandboxID", row.id, "templateID",
                                row.template, "clientID", "bothy", "envdVersion", "0.6.4",
                                "envdAccessToken", row.token, "trafficAccessToken",
                                row.traffic_token));
    return 0;
}

int handle_e2b_kill(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 || sandbox_delete(sandbox, err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

int handle_e2b_health(struct call *call, maybe_unused struct error *err)
{
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}
