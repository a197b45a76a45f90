/* Participants' routes. */
#include "api/api.h"
#include "api/fields.h"
#include "api/lab_access.h"
#include "http/sse.h"

#define DOWNLOAD_MAX (256 * MIB)

static int respond_ok_unless(struct call *call, int result)
{
    if (result >= 0)
        call_respond_ok(call);
    return MIN(result, 0);
}

static int respond_workspace(struct call *call, const struct lab_visit *visit, struct error *err)
{
    json_t *workspace = NULL;
    if (lab_workspace(call->api->lab, visit, &workspace, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, workspace);
    return 0;
}

int handle_lab_enter(struct call *call, struct error *err)
{
    char cookie[LAB_SECRET_SIZE];
    lab_cookie_read(call->request, cookie);
    const char *agent = http_header(call->request, "User-Agent");
    struct lab_knock knock = { "", "", cookie, http_peer(call->request), agent ? agent : "" };
    cleanup(json_done) json_t *body = NULL;
    struct lab_visit visit;
    if (call_read_object(call, &body, err) < 0 || field_text(body, "code", &knock.code, err) < 0 ||
        field_text(body, "name", &knock.name, err) < 0)
        return error_code(err);
    int result = lab_enter(call->api->lab, &knock, &visit, err);
    if (result == -ETOOMANYREFS)
        http_add_header(call->request, "Retry-After", "2");
    if (result < 0)
        return result;
    lab_cookie_set(call->request, visit.cookie);
    return respond_workspace(call, &visit, err);
}

int handle_lab_recover(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    const char *pass = "";
    struct lab_visit visit;
    if (call_read_object(call, &body, err) < 0 || field_text(body, "pass", &pass, err) < 0 ||
        lab_recover(call->api->lab, pass, &visit, err) < 0)
        return error_code(err);
    lab_cookie_set(call->request, visit.cookie);
    return respond_workspace(call, &visit, err);
}

int handle_lab_leave(struct call *call, struct error *err)
{
    lab_cookie_set(call->request, "");
    return respond_ok_unless(call, lab_leave(call->api->lab, call->visit, err));
}

int handle_lab_workspace(struct call *call, struct error *err)
{
    return respond_workspace(call, call->visit, err);
}

int handle_lab_workspace_save(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    const char *name = NULL, *app = NULL;
    if (call_read_object(call, &body, err) < 0 || field_text(body, "name", &name, err) < 0 ||
        field_text(body, "app", &app, err) < 0)
        return error_code(err);
    return respond_ok_unless(call, lab_workspace_save(call->api->lab, call->visit, name, app,
                                                      json_object_get(body, "guide"), err));
}

int handle_lab_settings_save(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    if (call_read_object(call, &body, err) < 0)
        return error_code(err);
    return respond_ok_unless(
        call, lab_settings_save(call->api->lab, call->visit, call_param(call, "app"), body, err));
}

int handle_lab_run(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(lab_run_done) struct lab_run *run = NULL;
    if (call_read_object(call, &body, err) < 0 ||
        lab_run_start(call->api->lab, call->visit, call_param(call, "app"), body, &run, err) < 0)
        return error_code(err);
    cleanup(sse_done) struct sse sse = sse_begin(call->request);
    for (bool ended = false; !ended;) {
        if (sse_wait(&sse, lab_run_fd(run), NEVER, err) < 0)
            return error_code(err);
        cleanup(json_done) json_t *news = NULL;
        ended = lab_run_news(run, &news);
        for (size_t i = 0; i < json_array_size(news); i++) {
            const json_t *item = json_array_get(news, i);
            sse_add_json(&sse, json_string_value(json_array_get(item, 0)), json_array_get(item, 1));
        }
    }
    return sse_end(&sse, err);
}

int handle_lab_stop(struct call *call, struct error *err)
{
    return respond_ok_unless(call, lab_run_stop(call->api->lab, call->visit, err));
}

typedef int document_maker(struct lab *lab, const struct lab_visit *visit, json_t **ret,
                           struct error *err);

static int download(struct call *call, const char *name, document_maker *make, struct error *err)
{
    cleanup(json_done) json_t *document = NULL;
    cleanup(buf_done) struct buf text = { .limit = DOWNLOAD_MAX };
    if (make(call->api->lab, call->visit, &document, err) < 0)
        return error_code(err);
    json_write(&text, document, JSON_INDENT(2));
    buf_addc(&text, '\n');
    if (buf_check(&text, err) < 0)
        return error_code(err);
    lab_name_download(call->request, name);
    http_respond(call->request, 200, "application/json", text.data, text.len);
    return 0;
}

int handle_lab_pass_issue(struct call *call, struct error *err)
{
    return download(call, "bothy-recovery-pass.json", lab_pass_issue, err);
}

int handle_lab_pass_revoke(struct call *call, struct error *err)
{
    return respond_ok_unless(call, lab_pass_revoke(call->api->lab, call->visit, err));
}

int handle_lab_download_results(struct call *call, struct error *err)
{
    return download(call, "my-results.json", lab_download_results, err);
}

int handle_lab_download_settings(struct call *call, struct error *err)
{
    return download(call, "my-settings.json", lab_download_settings, err);
}

int handle_lab_download_service(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *query = NULL;
    cleanup(buf_done) struct buf archive = { .limit = DOWNLOAD_MAX };
    if (call_read_query(call, (const char *[]){ "app", NULL }, &query, err) < 0 ||
        lab_download_service(call->api->lab, call->visit, json_text(query, "app"), &archive, err) <
            0)
        return error_code(err);
    lab_name_download(call->request, "my-repair-service.tar.gz");
    http_respond(call->request, 200, "application/gzip", archive.data, archive.len);
    return 0;
}
