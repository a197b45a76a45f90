#include "agent/spec.h"

#include "agent/delegate/delegate.h"
#include "agent/toolbox.h"
#include "base/suggest.h"
#include "base/text.h"
#include "gateway/budget.h"
#include "gateway/grant.h"
#include "gateway/header_rules.h"
#include "model/model.h"
#include "remote/remote.h"

#define STEPS_DEFAULT 200
#define STEPS_MAX 10000
#define TIME_S_DEFAULT 3600
#define TIME_S_MAX (7 * 24 * 3600)
#define CONTEXT_TOKENS_DEFAULT 120000
#define CONTEXT_TOKENS_LEAST 4000
#define CONTEXT_TOKENS_MAX 2000000
#define TOOL_SETTINGS_MAX 1000
#define HIDDEN "***"

static const char *const policy_names[] = {
    [POLICY_ALLOW] = "allow", [POLICY_DENY] = "deny", [POLICY_ASK] = "ask"
};

SPEC_CHECKER(spec_text)
{
    if (!json_is_text(value) || json_string_length(value) == 0)
        return error_set(err, EINVAL, "it must be a string, not empty and with no NUL");
    if (json_string_length(value) > SPEC_TEXT_MAX)
        return error_set(err, EINVAL, "it is longer than %zu KiB", SPEC_TEXT_MAX / KIB);
    return 0;
}

SPEC_CHECKER(spec_flag)
{
    return json_is_boolean(value) ? 0 : error_set(err, EINVAL, "it must be true or false");
}

int spec_range(const json_t *value, int64_t min, int64_t max, struct error *err)
{
    if (!json_is_integer(value) || json_integer_value(value) < min ||
        json_integer_value(value) > max)
        return error_set(err, EINVAL, "it must be a whole number from %jd to %jd", (intmax_t)min,
                         (intmax_t)max);
    return 0;
}

static SPEC_CHECKER(check_steps)
{
    return spec_range(value, 1, STEPS_MAX, err);
}

static SPEC_CHECKER(check_time)
{
    return spec_range(value, 1, TIME_S_MAX, err);
}

static SPEC_CHECKER(check_tokens)
{
    return spec_range(value, 1, TOKENS_MAX, err);
}

static SPEC_CHECKER(check_context)
{
    return spec_range(value, CONTEXT_TOKENS_LEAST, CONTEXT_TOKENS_MAX, err);
}

static SPEC_CHECKER(check_limits)
{
    static const struct spec_field fields[] = {
        { "steps", check_steps }, { "time_s", check_time }, { "tokens", check_tokens }, { 0 }
    };
    return spec_check_object(config, tenant, value, fields, err);
}

SPEC_CHECKER(spec_model)
{
    cleanup(model_done) struct model *model = NULL;
    if (spec_text(config, tenant, value, err) < 0)
        return error_code(err);
    return model_open(json_string_value(value), &model, err);
}

static int policy_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(policy_names); i++)
        if (streq(name, policy_names[i]))
            return (int)i;
    return -1;
}

static SPEC_CHECKER(check_policy)
{
    if (!json_is_text(value) || policy_named(json_string_value(value)) < 0)
        return error_set(err, EINVAL, "it must be allow, deny or ask");
    return 0;
}

/* A misspelt name would leave the tool that was meant without its policy. */
static int check_tool_name(const char *name, struct error *err)
{
    struct suggestion nearest = { name };
    if (offer_named(name) || streq(name, delegate_tool.name))
        return 0;
    for (const struct offer *offer = toolkit_offers; offer->name; offer++)
        suggestion_offer(&nearest, offer->name);
    if (nearest.best)
        return error_set(err, EINVAL, "there is no tool \"%s\"; did you mean \"%s\"?", name,
                         nearest.best);
    return 0;
}

static SPEC_CHECKER(check_tools)
{
    static const struct spec_field fields[] = { { "description", spec_text },
                                                { "policy", check_policy },
                                                { 0 } };
    if (!json_is_object(value) || json_object_size(value) > TOOL_SETTINGS_MAX)
        return error_set(err, EINVAL, "it must map up to %d tools' names to their settings",
                         TOOL_SETTINGS_MAX);
    const char *name;
    json_t *settings;
    json_object_foreach(value, name, settings) {
        if (check_tool_name(name, err) < 0)
            return error_code(err);
        if (spec_check_object(config, tenant, settings, fields, err) < 0)
            return error_wrap(err, "%.128s", name);
    }
    return 0;
}

static SPEC_CHECKER(check_env)
{
    const char *name;
    json_t *text;
    if (!json_is_object(value))
        return error_set(err, EINVAL, "it must be an object of strings");
    json_object_foreach(value, name, text) {
        if (!*name || strchr(name, '=') || !json_is_text(text))
            return error_set(err, EINVAL, "\"%.128s\" must have no '=', and its value be a string",
                             name);
    }
    return 0;
}

static SPEC_CHECKER(check_network)
{
    return net_check_policy(config->net, tenant, value, err);
}

static SPEC_CHECKER(check_services)
{
    return grants_check(config->services, tenant, value, err);
}

static SPEC_CHECKER(check_header_rules)
{
    cleanup(json_done) json_t *stored = NULL;
    return header_rules_check(value, &stored, err);
}

static SPEC_CHECKER(check_remote)
{
    static const struct spec_field fields[] = { { "name", spec_text, true },
                                                { "read_only", spec_flag },
                                                { 0 } };
    if (json_is_string(value))
        return spec_text(config, tenant, value, err);
    return spec_check_object(config, tenant, value, fields, err);
}

static SPEC_CHECKER(check_sandbox)
{
    static const struct spec_field fields[] = {
        { "image", spec_text },
        { "instance_type", spec_text },
        { "env", check_env },
        { "network", check_network },
        { GRANTS_MEMBER, check_services },
        { "header_rules", check_header_rules },
        { REMOTE_ACCESS, check_remote },
        { 0 },
    };
    if (!json_is_string(value))
        return spec_check_object(config, tenant, value, fields, err);
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (spec_text(config, tenant, value, err) < 0)
        return error_code(err);
    int r = sandbox_find(config->kit.engine, tenant, json_string_value(value), &sandbox, err);
    if (r == -ENOENT)
        return error_set(err, EINVAL, "there is no sandbox \"%.128s\"", json_string_value(value));
    return r == -EREMOTE ? 0 : r; /* the agent goes to it */
}

static const struct spec_field common_fields[] = {
    { "model", spec_model },
    { "system", spec_text },
    { "tools", check_tools },
    { "policy", check_policy },
    { "mcp_servers", toolbox_check_servers },
    { "skills", guidance_check_skills },
    { "repo", spec_text },
    { "ref", spec_text },
    { "sandbox", check_sandbox },
    { "limits", check_limits },
    { "context_tokens", check_context },
    { 0 },
};

static const struct spec_field *field_named(const struct spec_field *fields, const char *name)
{
    for (; fields && fields->name; fields++)
        if (streq(fields->name, name))
            return fields;
    return NULL;
}

/* `tables` is two long, and the first overrides the second. Either may be NULL. */
static int refuse_field(const struct spec_field *const *tables, const char *name, struct error *err)
{
    struct suggestion nearest = { name };
    for (size_t i = 0; i < 2; i++)
        for (const struct spec_field *field = tables[i]; field && field->name; field++)
            if (field->check && !streq(field->name, name))
                suggestion_offer(&nearest, field->name);
    if (nearest.best)
        return error_set(err, EINVAL, "unknown field \"%.128s\"; did you mean \"%s\"?", name,
                         nearest.best);
    return error_set(err, EINVAL, "unknown field \"%.128s\"", name);
}

static int check_fields(const struct agents_config *config, const char *tenant, const json_t *given,
                        const struct spec_field *const *tables, struct error *err)
{
    if (!json_is_object(given))
        return error_set(err, EINVAL, "it must be an object");
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)given, name, value) {
        const struct spec_field *field =
            field_named(tables[0], name) ?: field_named(tables[1], name);
        if (!field || !field->check)
            return refuse_field(tables, name, err);
        if (!json_is_null(value) && field->check(config, tenant, value, err) < 0)
            return error_wrap(err, "%s", name);
    }
    for (const struct spec_field *field = tables[0]; field && field->name; field++) {
        value = json_object_get(given, field->name);
        if (field->required && (!value || json_is_null(value)))
            return error_set(err, EINVAL, "%s is required", field->name);
    }
    return 0;
}

int spec_check_object(const struct agents_config *config, const char *tenant, const json_t *given,
                      const struct spec_field *fields, struct error *err)
{
    return check_fields(config, tenant, given, (const struct spec_field *[]){ fields, NULL }, err);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the parser's depth */
static void drop_nulls(json_t *object)
{
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe(object, next, name, value)
    {
        if (json_is_null(value))
            json_object_del(object, name);
        else
            drop_nulls(value);
    }
}

int spec_check(const struct agents_config *config, const char *tenant, const json_t *given,
               const struct spec_field *own, bool converses, json_t **ret, struct error *err)
{
    if (!json_is_object(given))
        return error_set(err, EINVAL, "an agent's spec must be an object");
    if (json_dumpb(given, NULL, 0, JSON_COMPACT) > SPEC_SIZE_MAX)
        return error_set(err, EINVAL, "an agent's spec is at most %zu MiB", SPEC_SIZE_MAX / MIB);
    cleanup(json_done) json_t *spec = json_deep_copy(given);
    if (!spec)
        return error_memory(err);
    drop_nulls(spec);
    const char *preset = getenv("BOTHY_MODEL");
    if (converses && !json_object_get(spec, "model") && preset && *preset)
        json_object_set_new(spec, "model", json_string(preset));
    const struct spec_field *tables[] = { own, common_fields };
    if (check_fields(config, tenant, spec, tables, err) < 0)
        return error_code(err);
    if (converses && !json_object_get(spec, "model"))
        return error_set(err, EINVAL, "model is required, as the server has no BOTHY_MODEL");
    if (json_object_get(spec, "ref") && !json_object_get(spec, "repo"))
        return error_set(err, EINVAL, "ref needs a repo");
    *ret = take_ptr(&spec);
    return 0;
}

static bool hide_password(json_t *url)
{
    size_t len = 0;
    const char *text = json_string_value(url), *login = text_url_login(text, &len);
    if (!login || strpbrk(text, " \n"))
        return true;
    cleanup(buf_done) struct buf shown = { .limit = SPEC_SIZE_MAX + sizeof(HIDDEN) };
    buf_addf(&shown, "%.*s" HIDDEN "@%s", (int)(login - text), text, login + len);
    return json_string_set(url, buf_str(&shown)) == 0;
}

/* False if memory ran out. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by the parser's depth */
static bool hide(json_t *value, bool secret)
{
    const char *name;
    size_t i;
    json_t *member;
    if (json_is_string(value))
        return secret ? json_string_set(value, HIDDEN) == 0 : hide_password(value);
    json_array_foreach(value, i, member) {
        if (!hide(member, secret))
            return false;
    }
    json_object_foreach(value, name, member) {
        if (!hide(member, secret || streq(name, "env") || streq(name, "headers") ||
                              streq(name, "header_rules")))
            return false;
    }
    return true;
}

json_t *spec_show(const json_t *spec)
{
    cleanup(json_done) json_t *shown = json_deep_copy(spec);
    return hide(shown, false) ? take_ptr(&shown) : NULL;
}

static int64_t number_or(const json_t *object, const char *name, int64_t fallback)
{
    return json_int(object, name) ?: fallback;
}

struct turn_limits spec_limits(const json_t *spec)
{
    const json_t *limits = json_object_get(spec, "limits");
    return (struct turn_limits){ number_or(limits, "steps", STEPS_DEFAULT),
                                 number_or(limits, "time_s", TIME_S_DEFAULT),
                                 number_or(limits, "tokens", 0) };
}

int64_t spec_context_tokens(const json_t *spec)
{
    return number_or(spec, "context_tokens", CONTEXT_TOKENS_DEFAULT);
}

static int policy_of(const json_t *spec, const char *tool)
{
    return policy_named(json_text(json_object_get(json_object_get(spec, "tools"), tool), "policy"));
}

enum tool_policy spec_policy(const json_t *spec, const char *tool)
{
    int own = policy_of(spec, tool), fallback = policy_named(json_text(spec, "policy"));
    if (own >= 0)
        return own;
    if (fallback > POLICY_ALLOW)
        return fallback;
    /* Through an alias or a hook, git runs any command. */
    return streq(tool, "git") ? MAX(policy_of(spec, "exec"), (int)POLICY_ALLOW) : POLICY_ALLOW;
}

static int grant_remote(const struct agents_config *config, const char *tenant, const json_t *given,
                        json_t **ret, struct error *err)
{
    struct remote_draft draft = { 0 };
    return remote_grant(config->remotes, tenant,
                        json_string_value(given) ?: json_text(given, "name"),
                        json_flag(given, "read_only"), &draft, ret, err);
}

int spec_sandbox(const struct agents_config *config, const char *tenant, const json_t *spec,
                 struct sandbox_spec *ret, struct error *err)
{
    const json_t *given = json_object_get(spec, "sandbox");
    json_t *given_rules = json_object_get(given, "header_rules");
    const json_t *given_remote = json_object_get(given, REMOTE_ACCESS);
    cleanup(json_done) json_t *rules = NULL, *remote = NULL;
    if ((given_rules && header_rules_check(given_rules, &rules, err) < 0) ||
        (given_remote && grant_remote(config, tenant, given_remote, &remote, err) < 0))
        return error_code(err);
    json_t *access = json_pack(
        "{s:O*, s:O*, s:O*, s:O*}", "network", json_object_get(given, "network"), GRANTS_MEMBER,
        json_object_get(given, GRANTS_MEMBER), "header_rules", rules, REMOTE_ACCESS, remote);
    if (!access)
        return error_memory(err);
    *ret = (struct sandbox_spec){
        .tenant = tenant,
        .image = json_string_value(json_object_get(given, "image")),
        .instance_type = json_string_value(json_object_get(given, "instance_type")),
        .env = json_object_get(given, "env"),
        .access = access,
    };
    return 0;
}
