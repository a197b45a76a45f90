#include "api/openapi.h"

#include "api/e2b/e2b.h"
#include "base/embedded.h"
#include "base/yaml.h"
#include "sandbox/tools/tool.h"

#include <ctype.h>

#define HTML_MAX (16 * MIB)

extern const struct embedded_file openapi_files[];

static int merge_file(json_t *document, const struct embedded_file *file, struct error *err)
{
    cleanup(yaml_done) struct yaml *tree = NULL;
    if (yaml_parse(file->name, file->data, file->len, &tree, err) < 0)
        return error_set(err, EIO, "%s", err->message);
    cleanup(json_done) json_t *part = yaml_to_json(tree);
    return json_object_update_recursive(document, part) < 0 ? error_memory(err) : 0;
}

/* Writes `/a/:b` as `/a/{b}`, and describes each such parameter. */
static int translate_pattern(const char *pattern, struct buf *path, json_t *parameters,
                             struct error *err)
{
    while (*pattern) {
        if (*pattern != ':' && *pattern != '*') {
            buf_addc(path, *pattern++);
            continue;
        }
        int len = (int)strcspn(++pattern, "/");
        buf_addf(path, "{%.*s}", len, pattern);
        json_t *parameter = json_pack("{s:s#, s:s, s:b, s:{s:s}}", "name", pattern, len, "in",
                                      "path", "required", 1, "schema", "type", "string");
        if (json_array_append_new(parameters, parameter) < 0)
            return error_memory(err);
        pattern += len;
    }
    return buf_check(path, err);
}

static json_t *security_of(enum access access)
{
    switch (access) {
    case ACCESS_PUBLIC:
    case ACCESS_LAB_DOOR:
    case ACCESS_E2B_ID:
        return json_array();
    case ACCESS_LAB_COOKIE:
        return json_pack("[{s:[]}]", "LabCookie");
    case ACCESS_KEY_OR_TOKEN:
        return json_pack("[{s:[]}, {s:[]}]", "BearerAuth", "Token");
    case ACCESS_KEY_OR_PASSWORD:
        return json_pack("[{s:[]}, {s:[]}]", "BearerAuth", "Password");
    case ACCESS_E2B_KEY:
        return json_pack("[{s:[]}, {s:[]}]", "BearerAuth", "E2bKey");
    case ACCESS_E2B_TOKEN:
        return json_pack("[{s:[]}]", "E2bToken");
    case ACCESS_E2B_SIGNED:
        return json_pack("[{s:[]}, {s:[]}]", "E2bToken", "E2bSignature");
    case ACCESS_E2B_EITHER_TOKEN:
        return json_pack("[{s:[]}, {s:[]}]", "E2bToken", "E2bTrafficToken");
    case ACCESS_VOLUME_TOKEN:
        return json_pack("[{s:[]}]", "VolumeToken");
    case ACCESS_UPLOAD_LINK:
        return json_pack("[{s:[]}]", "UploadSignature");
    case ACCESS_OPERATOR:
        return json_pack("[{s:[s]}]", "BearerAuth", "operator");
    default:
        return json_pack("[{s:[]}]", "BearerAuth");
    }
}

static json_t *tool_facts(const struct tool *tool)
{
    return json_pack("{s:s, s:{s:{s:{s:o}}}}", "summary", tool->about, "requestBody", "content",
                     "application/json", "schema", tool_schema(tool));
}

/* For a route of E2B's, whose own specification has the rest. */
static int add_entry(json_t *paths, const char *path, const char *method, const struct route *route)
{
    cleanup(json_done) json_t *entry =
        json_pack("{s:{s:{s:s, s:[s], s:{s:{s:s}}}}}", path, method, "summary", route->summary,
                  "tags", "E2B", "responses", "default", "$ref", "#/components/responses/E2b");
    return json_object_update_recursive(paths, entry);
}

static int complete(json_t *paths, const struct route *route, struct error *err)
{
    cleanup(buf_done) struct buf path = { .limit = HTTP_HEAD_MAX };
    cleanup(json_done) json_t *parameters = json_array();
    if (translate_pattern(route->pattern, &path, parameters, err) < 0)
        return error_code(err);
    char method[16] = "";
    for (size_t i = 0; route->method[i] && i + 1 < sizeof(method); i++)
        method[i] = (char)tolower((unsigned char)route->method[i]);
    if (route->summary && json_object_get(json_object_get(paths, buf_str(&path)), method))
        return 0; /* /health is on several planes */
    if (route->summary && add_entry(paths, buf_str(&path), method, route) < 0)
        return error_memory(err);
    json_t *item = json_object_get(paths, buf_str(&path));
    json_t *entry = json_object_get(item, method);
    if (!entry)
        return error_set(err, EIO, "openapi/ has no entry for %s %s", method, buf_str(&path));

    cleanup(json_done) json_t *facts =
        json_pack("{s:s, s:s, s:o, s:{s:{s:s}}}", "operationId", route->operation, "x-runtime",
                  runtime_name(route->runtime), "security", security_of(route->access), "responses",
                  "default", "$ref", "#/components/responses/Error");
    if (route->summary)
        json_object_del(facts, "responses");
    const struct tool *tool = route_tool(route->pattern);
    if (json_object_update_recursive(entry, facts) < 0 ||
        (tool && json_object_update_new(entry, tool_facts(tool)) < 0) ||
        (json_array_size(parameters) > 0 && json_object_set(item, "parameters", parameters) < 0))
        return error_memory(err);
    return 0;
}

static int check_completed(json_t *paths, struct error *err)
{
    const char *path, *method;
    json_t *item, *entry;
    json_object_foreach(paths, path, item)
        json_object_foreach(item, method, entry)
            if (json_is_object(entry) && !json_object_get(entry, "x-runtime"))
                return error_set(err, EIO, "openapi/ has %s %s, which is no route", method, path);
    return 0;
}

int openapi_document(const struct route *routes, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *document = json_object();
    for (const struct embedded_file *file = openapi_files; file->name; file++)
        if (merge_file(document, file, err) < 0)
            return error_code(err);
    json_t *paths = json_object_get(document, "paths");
    const struct route *tables[] = { routes, e2b_control_routes, e2b_envd_routes, e2b_code_routes };
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        for (const struct route *route = tables[i]; route->method; route++)
            if (complete(paths, route, err) < 0)
                return error_code(err);
    if (check_completed(paths, err) < 0)
        return error_code(err);
    *ret = take_ptr(&document);
    return 0;
}

int handle_openapi_json(struct call *call, struct error *err)
{
    json_t *document = NULL;
    if (openapi_document(api_routes, &document, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, document);
    return 0;
}

int handle_openapi_page(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *document = NULL;
    cleanup(buf_done) struct buf page = { .limit = HTML_MAX };
    if (openapi_document(api_routes, &document, err) < 0)
        return error_code(err);
    openapi_page(&page, document);
    if (buf_check(&page, err) < 0)
        return error_code(err);
    http_add_header(call->request, "Content-Security-Policy",
                    "default-src 'none'; style-src 'unsafe-inline'");
    http_add_header(call->request, "Referrer-Policy", "no-referrer"); /* the URL may hold a key */
    http_respond(call->request, 200, "text/html; charset=utf-8", page.data, page.len);
    return 0;
}
