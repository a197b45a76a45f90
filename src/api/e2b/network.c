/* E2B's network rules as a policy and header rules, and back. What cannot be kept is refused. */
#include "api/e2b/control.h"
#include "api/fields.h"
#include "base/text.h"
#include "gateway/header_rules.h"
#include "net/policy.h"
#include "net/settings.h"
#include "sandbox/access.h"
#include "sandbox/rest.h"

#include <ctype.h>

#define ALL_TRAFFIC "0.0.0.0/0" /* which to E2B includes names and IPv6 */
#define HIDDEN "[redacted]"

static bool is_given(const json_t *value)
{
    return value && !json_is_null(value) && !(json_is_array(value) && json_array_size(value) == 0);
}

static int refuse_the_rest(const json_t *network, struct error *err)
{
    static const char *const names[] = { "egressProxy", "httpsPorts", "dnsServers" };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (is_given(json_object_get(network, names[i])))
            return error_set(err, EINVAL, "bothy cannot honour the network's %s", names[i]);
    if (json_is_false(json_object_get(network, "exposeLocalhostPorts")))
        return error_set(err, EINVAL, "bothy cannot honour exposeLocalhostPorts: false");
    return 0;
}

/* Appends the places to `out`, with `to` in place of `from`. */
static int translate(const json_t *places, const char *from, const char *to, json_t *out)
{
    size_t i;
    json_t *place;
    json_array_foreach(places, i, place) {
        bool replaced = json_is_string(place) && streq(json_string_value(place), from);
        if (json_array_append_new(out, replaced ? json_string(to) : json_incref(place)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int read_places(const json_t *network, const char *name, json_t *out, struct error *err)
{
    cleanup(mem_done) const char **checked = NULL;
    if (field_text_list(network, name, &checked, err) < 0)
        return error_code(err);
    return translate(json_object_get(network, name), ALL_TRAFFIC, "*", out) < 0 ? error_memory(err)
                                                                                : 0;
}

/* `body` has allow_internet_access. Leaves `ret` alone if neither says anything. */
static int read_policy(const struct call *call, const json_t *body, const json_t *network,
                       json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *deny = json_array(), *except = json_array(), *policy = NULL;
    bool internet = true;
    if (field_bool(body, "allow_internet_access", &internet, err) < 0 ||
        read_places(network, "denyOut", deny, err) < 0 ||
        read_places(network, "allowOut", except, err) < 0)
        return error_code(err);
    if (internet && json_array_size(deny) + json_array_size(except) == 0)
        return 0;
    if (!internet && json_array_size(except) == 0)
        policy = json_string("none");
    else if (!internet)
        policy = json_pack("{s:[s], s:O}", "deny", "*", "except", except);
    else
        policy = json_pack("{s:O, s:O}", "deny", deny, "except", except);
    if (!policy)
        return error_memory(err);
    if (net_check_policy(call->api->net, call->tenant, policy, err) < 0)
        return error_set(err, EINVAL, "allowOut and denyOut: %s", err->message);
    *ret = take_ptr(&policy);
    return 0;
}

/* Of all a host's transforms, the later winning. */
static int gather_headers(const json_t *list, json_t *out, struct error *err)
{
    if (!json_is_array(list))
        return error_set(err, EINVAL, "rules must have an array for each host");
    size_t i;
    const json_t *rule, *value;
    json_array_foreach(list, i, rule) {
        const json_t *headers = NULL;
        if (field_strings(json_object_get(rule, "transform"), "headers", &headers, err) < 0)
            return error_code(err);
        if (headers && json_object_update(out, (json_t *)headers) < 0)
            return error_memory(err);
    }
    const char *name;
    json_object_foreach(out, name, value)
        if (strstr(json_string_value(value), "${e2b."))
            return error_set(err, EINVAL, "%.128s names a secret of E2B's hosted service", name);
    return 0;
}

static int read_rules(const json_t *network, json_t **ret, struct error *err)
{
    json_t *given = json_object_get(network, "rules");
    if (is_given(given) && !json_is_object(given))
        return error_set(err, EINVAL, "rules must be an object");
    cleanup(json_done) json_t *rules = json_object();
    const char *host;
    const json_t *list;
    json_object_foreach(given, host, list) {
        cleanup(json_done) json_t *headers = json_object();
        if (gather_headers(list, headers, err) < 0)
            return error_code(err);
        if (json_object_size(headers) > 0 &&
            json_object_set_new(rules, host, json_pack("{s:O}", "headers", headers)) < 0)
            return error_memory(err);
    }
    return json_object_size(rules) > 0 ? header_rules_check(rules, ret, err) : 0;
}

static int read_ingress(const json_t *network, struct e2b_row *row, struct error *err)
{
    const char *mask = "";
    row->is_public = true;
    if (field_bool(network, "allowPublicTraffic", &row->is_public, err) < 0 ||
        field_text(network, "maskRequestHost", &mask, err) < 0)
        return error_code(err);
    bool fit = text_copy(row->mask, sizeof(row->mask), mask);
    for (; fit && *mask; mask++)
        fit = isalnum((unsigned char)*mask) || strchr("-_.:[]${}", *mask);
    return fit ? 0
               : error_set(err, EINVAL, "maskRequestHost must be a host, as in localhost:${PORT}");
}

int e2b_network_read(struct call *call, const json_t *body, json_t *access, struct e2b_row *row,
                     struct error *err)
{
    const json_t *network = json_object_get(body, "network");
    cleanup(json_done) json_t *policy = NULL, *rules = NULL;
    if (is_given(network) && !json_is_object(network))
        return error_set(err, EINVAL, "network must be an object");
    if (refuse_the_rest(network, err) < 0 || read_ingress(network, row, err) < 0 ||
        read_policy(call, body, network, &policy, err) < 0 || read_rules(network, &rules, err) < 0)
        return error_code(err);
    if ((policy && json_object_set(access, POLICY_MEMBER, policy) < 0) ||
        (rules && json_object_set(access, HEADER_RULES_MEMBER, rules) < 0))
        return error_memory(err);
    return 0;
}

int handle_e2b_network(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL, *policy = NULL, *rules = NULL;
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (call_read_object(call, &body, err) < 0 || e2b_find(call, &sandbox, err) < 0 ||
        refuse_the_rest(body, err) < 0 || read_policy(call, body, body, &policy, err) < 0 ||
        read_rules(body, &rules, err) < 0)
        return error_code(err);
    if (sandbox_is_paused(sandbox))
        return error_set(err, ENOTCONN, "the sandbox is paused: resume it first");
    cleanup(json_done) json_t *defaults = net_default_access(&call->settings->network);
    if (!defaults)
        return error_memory(err);
    policy = policy ? policy : json_incref(json_object_get(defaults, POLICY_MEMBER));
    if (sandbox_set_access(sandbox, HEADER_RULES_MEMBER, rules, err) < 0 ||
        sandbox_set_access(sandbox, POLICY_MEMBER, policy, err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

static int show_places(json_t *out, const char *name, const json_t *places)
{
    cleanup(json_done) json_t *shown = json_array();
    if (json_array_size(places) == 0)
        return 0;
    return translate(places, "*", ALL_TRAFFIC, shown) < 0 ? -ENOMEM
                                                          : json_object_set(out, name, shown);
}

static json_t *show_rules(json_t *stored)
{
    cleanup(json_done) json_t *shown = json_object();
    const char *host, *name;
    const json_t *rule, *value;
    json_object_foreach(stored, host, rule) {
        cleanup(json_done) json_t *headers = json_object();
        json_object_foreach(json_object_get(rule, "headers"), name, value)
            if (json_object_set_new(headers, name, json_string(HIDDEN)) < 0)
                return NULL;
        if (json_object_set_new(shown, host,
                                json_pack("[{s:{s:O}}]", "transform", "headers", headers)) < 0)
            return NULL;
    }
    return take_ptr(&shown);
}

json_t *e2b_network_describe(struct sandbox *sandbox, const struct e2b_row *row)
{
    cleanup(json_done) json_t *policy = sandbox_access(sandbox, POLICY_MEMBER);
    cleanup(json_done) json_t *rules = sandbox_access(sandbox, HEADER_RULES_MEMBER);
    cleanup(json_done) json_t *all = json_pack("[s]", "*");
    cleanup(json_done) json_t *out = json_pack("{s:b, s:s*}", "allowPublicTraffic", row->is_public,
                                               "maskRequestHost", *row->mask ? row->mask : NULL);
    const json_t *only = json_object_get(policy, "allow"); /* set through the native API */
    if (show_places(out, "allowOut", only ? only : json_object_get(policy, "except")) < 0 ||
        show_places(out, "denyOut", only ? all : json_object_get(policy, "deny")) < 0 ||
        (json_object_size(rules) > 0 && json_object_set_new(out, "rules", show_rules(rules)) < 0))
        return NULL;
    return take_ptr(&out);
}
