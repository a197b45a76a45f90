/* A spec's `mcp_servers`: {NAME: {"url", "headers"} or {"command", "args", "env", "cwd"}}, as in
 * the files of other MCP clients. No message quotes a value that may be a secret. */
#include "agent/mcp.h"
#include "agent/toolbox.h"
#include "base/text.h"
#include "gateway/header_rules.h"
#include "gateway/upstream_line.h"

#include <ctype.h>

#define CHECKER(name)                                                                              \
    static int name(maybe_unused const struct agents_config *config,                               \
                    maybe_unused const char *tenant, json_t *value, struct error *err)

static bool is_word(const char *text, size_t max)
{
    size_t len = 0;
    while (isalnum((unsigned char)text[len]) || text[len] == '-' || text[len] == '_')
        len++;
    return len > 0 && len <= max && text[len] == '\0';
}

static bool is_header_value(const json_t *value)
{
    if (!json_is_text(value) || json_string_length(value) > RULE_VALUE_MAX)
        return false;
    const char *at = json_string_value(value);
    while (*at >= ' ' && *at <= '~')
        at++;
    return *at == '\0';
}

CHECKER(check_url)
{
    if (!json_is_text(value) || json_string_length(value) > RULE_VALUE_MAX ||
        !line_url_valid(json_string_value(value)))
        return error_set(err, EINVAL, "must be an http or https URL; credentials go in headers");
    return 0;
}

CHECKER(check_headers)
{
    static const char *const reserved[] = {
        "Host",
        "Content-Length",
        "Content-Type",
        "Transfer-Encoding",
        "Connection",
        "Upgrade",
        "Expect",
        "Accept",
        "Accept-Encoding",
        "Mcp-Session-Id",
        "Mcp-Protocol-Version",
    };
    if (!json_is_object(value) || json_object_size(value) > MCP_HEADERS_MAX)
        return error_set(err, EINVAL, "must be an object of up to %d strings", MCP_HEADERS_MAX);
    const char *name;
    json_t *each;
    json_object_foreach(value, name, each) {
        if (!is_word(name, RULE_NAME_MAX))
            return error_set(err, EINVAL, "a name must be of letters, digits, '-' and '_'");
        for (size_t i = 0; i < ARRAY_LEN(reserved); i++)
            if (header_name_is(name, reserved[i]))
                return error_set(err, EINVAL, "%s is the client's own", name);
        if (!is_header_value(each))
            return error_set(err, EINVAL, "%s must be one line of ASCII, of up to %zu bytes", name,
                             RULE_VALUE_MAX);
    }
    return 0;
}

CHECKER(check_args)
{
    bool sound = json_is_array(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        sound = sound && json_is_text(json_array_get(value, i));
    return sound ? 0 : error_set(err, EINVAL, "must be an array of strings");
}

CHECKER(check_env)
{
    bool sound = json_is_object(value);
    const char *name;
    json_t *each;
    json_object_foreach(value, name, each)
        sound = sound && *name && !strchr(name, '=') && json_is_text(each);
    return sound ? 0
                 : error_set(err, EINVAL, "must be an object of strings, with no '=' in a name");
}

CHECKER(check_cwd)
{
    return json_is_text(value) && *json_string_value(value) == '/'
               ? 0
               : error_set(err, EINVAL, "must be an absolute path");
}

CHECKER(check_timeout)
{
    json_int_t seconds = json_integer_value(value);
    return seconds >= 1 && seconds <= MCP_TIMEOUT_MAX_S
               ? 0
               : error_set(err, EINVAL, "must be a whole number from 1 to %d", MCP_TIMEOUT_MAX_S);
}

CHECKER(check_server)
{
    static const struct spec_field remote[] = {
        { "url", check_url, true },
        { "headers", check_headers },
        { "type", spec_text },
        { "timeout_s", check_timeout },
        { 0 },
    };
    static const struct spec_field local[] = {
        { "command", spec_text, true },
        { "args", check_args },
        { "env", check_env },
        { "cwd", check_cwd },
        { "type", spec_text },
        { "timeout_s", check_timeout },
        { 0 },
    };
    bool has_url = json_object_get(value, "url");
    if (has_url == (json_object_get(value, "command") != NULL))
        return error_set(err, EINVAL, "must have either a url or a command");
    if (spec_check_object(config, tenant, value, has_url ? remote : local, err) < 0)
        return error_code(err);
    const char *type = json_text(value, "type"), *fitting = has_url ? "http" : "stdio";
    if (*type && !streq(type, fitting) && !(has_url && streq(type, "streamable-http")))
        return error_set(err, EINVAL, "type must be \"%s\", or be left out", fitting);
    return 0;
}

int toolbox_check_servers(const struct agents_config *config, const char *tenant, json_t *value,
                          struct error *err)
{
    if (!json_is_object(value) || json_object_size(value) > MCP_SERVERS_MAX)
        return error_set(err, EINVAL, "must be an object of up to %d servers, by name",
                         MCP_SERVERS_MAX);
    const char *name;
    json_t *server;
    json_object_foreach(value, name, server) {
        if (!is_word(name, MCP_NAME_MAX))
            return error_set(err, EINVAL, "a name must be 1 to %d letters, digits, '-' and '_'",
                             MCP_NAME_MAX);
        if (check_server(config, tenant, server, err) < 0)
            return error_wrap(err, "%s", name);
    }
    return 0;
}
