#include "gateway/header_rules.h"

#include "base/text.h"
#include "gateway/authority.h"
#include "gateway/upstream_reply.h"

#include <ctype.h>

#define KEY_SIZE (HOST_NAME_SIZE + sizeof(":65535"))
#define LABEL_MAX 63
#define NAME_CHARACTERS ALPHANUMERIC "!#$%&'*+-.^_`|~"

/* Besides those about one hop, these frame or route a request. */
static const char *const reserved[] = { "Accept-Encoding", "Content-Length", "Expect", "Host",
                                        NULL };

/* Their values are words that replies use too. */
static const char *const no_secrets[] = {
    "Accept", "Accept-Language", "Cache-Control", "Content-Type",
    "Origin", "Referer",         "User-Agent",    NULL,
};

static bool is_host_name(const char *name)
{
    for (;; name++) {
        size_t len = strspn(name, LOWERCASE DIGITS "-_");
        if (len == 0 || len > LABEL_MAX)
            return false;
        if (name[len] != '.')
            return !name[len] && strspn(name, DIGITS) < len;
        name += len;
    }
}

bool rule_split_host(const char *text, char ret_name[static HOST_NAME_SIZE], uint16_t *ret_port)
{
    size_t len = strcspn(text, ":");
    uint64_t port = HTTPS_PORT;
    if (text[len] && (!text_to_u64(text + len + 1, UINT16_MAX, &port) || port == 0))
        return false;
    len -= len > 0 && text[len - 1] == '.';
    if (len >= HOST_NAME_SIZE)
        return false;
    for (size_t i = 0; i < len; i++)
        ret_name[i] = (char)tolower((unsigned char)text[i]);
    ret_name[len] = '\0';
    *ret_port = (uint16_t)port;
    return is_host_name(ret_name);
}

static void key_of(const char *host, uint16_t port, char ret[static KEY_SIZE])
{
    if (port == HTTPS_PORT)
        text_copy(ret, KEY_SIZE, host);
    else
        text_format(ret, KEY_SIZE, "%s:%u", host, port);
}

static int check_header(const char *name, const json_t *value, struct error *err)
{
    if (!*name || strlen(name) > RULE_NAME_MAX || name[strspn(name, NAME_CHARACTERS)])
        return error_set(err, EINVAL, "a header's name is 1 to %d letters, digits and hyphens",
                         RULE_NAME_MAX);
    if (header_name_among(name, reserved) || header_is_hop_by_hop(name, NULL))
        return error_set(err, EINVAL, "%s cannot be set by a rule", name);
    const char *text = json_string_value(value);
    size_t len = json_string_length(value);
    if (len == 0 || len > RULE_VALUE_MAX)
        return error_set(err, EINVAL, "%s must be a string of 1 to %zu bytes", name,
                         RULE_VALUE_MAX);
    for (size_t i = 0; i < len; i++)
        if (iscntrl((unsigned char)text[i]))
            return error_set(err, EINVAL, "%s has a control character, such as a line end", name);
    /* The host would trim it, and what came back would not be known for the secret. */
    if (text[0] == ' ' || text[len - 1] == ' ')
        return error_set(err, EINVAL, "%s starts or ends with a space", name);
    return 0;
}

static int check_rule(json_t *rule, struct error *err)
{
    json_t *headers = json_object_get(rule, "headers"), *redact = json_object_get(rule, "redact");
    size_t count = json_object_size(headers);
    if (count == 0 || count > RULE_HEADERS_MAX)
        return error_set(err, EINVAL, "\"headers\" must be an object of 1 to %d headers",
                         RULE_HEADERS_MAX);
    if (redact && !json_is_boolean(redact))
        return error_set(err, EINVAL, "\"redact\" must be true or false");
    if (json_object_size(rule) > (redact ? 2 : 1))
        return error_set(err, EINVAL, "a rule has only \"headers\" and \"redact\"");

    const char *seen[RULE_HEADERS_MAX + 1] = { 0 }, **next = seen, *name;
    const json_t *value;
    json_object_foreach(headers, name, value) {
        if (check_header(name, value, err) < 0)
            return error_code(err);
        if (header_name_among(name, seen))
            return error_set(err, EINVAL, "%s is there twice", name);
        *next++ = name;
    }
    return 0;
}

static int add_rule(json_t *rules, const char *text, json_t *rule, struct error *err)
{
    char host[HOST_NAME_SIZE], key[KEY_SIZE];
    uint16_t port;
    if (!rule_split_host(text, host, &port))
        return error_set(err, EINVAL,
                         "each key must be a host's name, with :PORT unless that is 443, and no "
                         "URL, wildcard or address");
    key_of(host, port, key);
    if (json_object_get(rules, key))
        return error_set(err, EINVAL, "%s is there twice", key);
    if (check_rule(rule, err) < 0)
        return error_wrap(err, "%s", key);
    return json_object_set_new(rules, key, json_deep_copy(rule)) < 0 ? error_memory(err) : 0;
}

int header_rules_check(json_t *given, json_t **ret, struct error *err)
{
    if (!json_is_object(given) || json_object_size(given) > HEADER_RULES_MAX)
        return error_set(err, EINVAL, HEADER_RULES_MEMBER " must be an object of up to %d hosts",
                         HEADER_RULES_MAX);
    cleanup(json_done) json_t *rules = json_object();
    if (!rules)
        return error_memory(err);
    const char *host, *certificate;
    json_t *rule;
    json_object_foreach(given, host, rule)
        if (add_rule(rules, host, rule, err) < 0)
            return error_wrap(err, HEADER_RULES_MEMBER);
    if (json_object_size(rules) > 0 && authority_certificate(&certificate, err) < 0)
        return error_code(err);
    *ret = take_ptr(&rules);
    return 0;
}

static bool redacts(const json_t *rule)
{
    return !json_is_false(json_object_get(rule, "redact"));
}

static json_t *show_rule(json_t *rule)
{
    cleanup(json_done) json_t *names = json_array();
    const char *name;
    const json_t *value;
    json_object_foreach(json_object_get(rule, "headers"), name, value)
        if (json_array_append_new(names, json_string(name)) < 0)
            return NULL;
    return json_pack("{sO sb}", "headers", names, "redact", redacts(rule));
}

json_t *header_rules_describe(json_t *stored)
{
    cleanup(json_done) json_t *shown = json_object();
    const char *host;
    json_t *rule;
    json_object_foreach(stored, host, rule)
        if (json_object_set_new(shown, host, show_rule(rule)) < 0)
            return NULL;
    return take_ptr(&shown);
}

json_t *header_rules_find(const json_t *stored, const char *host, uint16_t port)
{
    char key[KEY_SIZE];
    key_of(host, port, key);
    return json_object_get(stored, key);
}

const char *header_credentials(const char *name, const char *value)
{
    const char *space = header_name_is(name, "Authorization") ? strchr(value, ' ') : NULL;
    if (space && strlen(space + 1) >= RULE_SECRET_MIN)
        return space + 1;
    return strlen(value) < RULE_SECRET_MIN ? NULL : value;
}

const char *header_last_word(const char *value)
{
    const char *space = strrchr(value, ' ');
    return space && strlen(space + 1) >= RULE_SECRET_MIN ? space + 1 : NULL;
}

struct rule_effect rule_effect(json_t *rule)
{
    struct rule_effect effect = { 0 };
    size_t headers = 0, secrets = 0;
    const char *name;
    const json_t *value;
    json_object_foreach(json_object_get(rule, "headers"), name, value) {
        if (headers == RULE_HEADERS_MAX)
            break;
        const char *text = json_string_value(value), *secret = header_credentials(name, text);
        effect.headers[headers++] = (struct upstream_header){ name, text };
        if (!secret || !redacts(rule) || header_name_among(name, no_secrets))
            continue;
        effect.secrets[secrets++] = secret;
        if (header_name_is(name, "Authorization") && header_last_word(secret))
            effect.secrets[secrets++] = header_last_word(secret);
    }
    return effect;
}
