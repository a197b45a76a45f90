/* The plain kind of service: any HTTP API, within lists of methods and paths. */
#include "base/text.h"
#include "gateway/service.h"
#include "gateway/service_path.h"

/* A rule is a pattern, with its own method and a space in front if it does not take `methods`. */
static const char *pattern_of(const char *rule)
{
    size_t len = strspn(rule, UPPERCASE);
    return len > 0 && rule[len] == ' ' ? rule + len + 1 : rule;
}

static int check_lists(const struct yaml *node, const json_t *methods, const json_t *paths,
                       struct error *err)
{
    for (size_t i = 0; i < json_array_size(methods); i++) {
        const char *method = json_string_value(json_array_get(methods, i));
        if (!*method || method[strspn(method, UPPERCASE)] || streq(method, "TRACE") ||
            streq(method, "CONNECT"))
            return yaml_error(node, err, "methods are in capitals, and never TRACE or CONNECT");
    }
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *pattern = pattern_of(json_string_value(json_array_get(paths, i)));
        if (*pattern != '/' || strlen(pattern) > PATH_PATTERN_MAX)
            return yaml_error(node, err,
                              "a path is like /v1/items/* or POST /v1/search, of up to %d bytes",
                              PATH_PATTERN_MAX);
    }
    return 0;
}

static int read_rules(struct service *service, const struct yaml *node, struct error *err)
{
    cleanup(json_done) json_t *methods = NULL, *paths = NULL;
    bool rewrite = false;
    if (service_read_texts(yaml_get(node, "methods"), "GET", &methods, err) < 0 ||
        service_read_texts(yaml_get(node, "paths"), "/**", &paths, err) < 0 ||
        yaml_bool(yaml_get(node, "rewrite_links"), &rewrite, err) < 0 ||
        check_lists(node, methods, paths, err) < 0)
        return error_code(err);
    json_t *rules =
        json_pack("{s:O, s:O, s:b}", "methods", methods, "paths", paths, "rewrite_links", rewrite);
    return json_object_update_new(service->rules, rules) < 0 ? error_memory(err) : 0;
}

static bool allows(const struct service_call *call, const char *method, bool escapes_divide)
{
    const json_t *rules = call->service->rules, *paths = json_object_get(rules, "paths");
    bool listed = json_has_text(json_object_get(rules, "methods"), method);
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *rule = json_string_value(json_array_get(paths, i)), *pattern = pattern_of(rule);
        if ((pattern == rule ? listed : text_after(rule, method) == pattern - 1) &&
            path_matches(pattern, call->path, escapes_divide))
            return true;
    }
    return false;
}

/* Servers differ on whether "%2F" divides a path, so both readings must be allowed. */
static bool allows_either_way(const struct service_call *call, const char *method)
{
    return allows(call, method, true) && allows(call, method, false);
}

static void serve(struct service_call *call)
{
    const char *method = call->request->method;
    if (!allows_either_way(call, method) &&
        !(streq(method, "HEAD") && allows_either_way(call, "GET"))) {
        service_refuse(call, 403, "the service %s does not allow %s %s", call->service->name,
                       method, call->path);
        return;
    }
    struct error err;
    call->upstream.relink_body = json_flag(call->service->rules, "rewrite_links");
    service_forward(call, &err);
}

const struct service_kind service_kind_http = {
    .name = "http",
    .keys = (const char *const[]){ "methods", "paths", "rewrite_links", NULL },
    .read = read_rules,
    .serve = serve,
};
