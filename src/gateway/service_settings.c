/* The setting `services`. */
#include "base/base64.h"
#include "base/text.h"
#include "gateway/header_rules.h"
#include "gateway/secret.h"
#include "gateway/service.h"
#include "gateway/subscription.h"
#include "gateway/swap.h"
#include "gateway/upstream_line.h"
#include "gateway/upstream_reply.h"

#include <ctype.h>

#define KEYS_MAX 32
#define TEXT_MAX (2 * KIB)
#define FORM_MAX (8 * SECRET_MAX)

static const struct service_kind *const kinds[] = {
    &service_kind_http,
    &service_kind_git,
    &service_kind_anthropic,
    &service_kind_openai,
};

static const char *const common_keys[] = {
    "kind",     "upstream", "secret",  "header", "format",
    "username", "tenants",  "default", "env",    "intercept",
};

static void services_done(struct service **list)
{
    for (struct service *service; (service = *list); free(service)) {
        *list = service->next;
        free(service->upstream);
        free(service->header);
        secret_done(&service->credential);
        for (size_t i = 0; i < SERVICE_FORMS_MAX; i++)
            secret_done(&service->forms[i]);
        json_decref(service->tenants);
        json_decref(service->env);
        json_decref(service->rules);
    }
}

static bool made_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static int read_line(const struct yaml *node, const char **ret, struct error *err)
{
    if (yaml_text(node, ret, err) < 0)
        return error_code(err);
    if (node && *ret && (strlen(*ret) > TEXT_MAX || strpbrk(*ret, "\r\n")))
        return yaml_error(node, err, "this must be one line, of up to %zu bytes", TEXT_MAX);
    return 0;
}

int service_read_texts(const struct yaml *node, const char *fallback, json_t **ret,
                       struct error *err)
{
    bool is_list = node && node->kind == YAML_LIST;
    if (is_list && node->count > SERVICE_LIST_MAX)
        return yaml_error(node, err, "%s has more than %d entries", node->key, SERVICE_LIST_MAX);
    cleanup(json_done) json_t *all = json_array();
    for (size_t i = 0; i < (is_list ? node->count : 1); i++) {
        const char *text = node ? "" : fallback;
        if (read_line(is_list ? node->items[i] : node, &text, err) < 0)
            return error_code(err);
        if (json_array_append_new(all, json_string(text)) < 0)
            return error_memory(err);
    }
    *ret = take_ptr(&all);
    return 0;
}

static int read_kind(struct service *service, const struct yaml *node, struct error *err)
{
    const char *name = kinds[0]->name;
    if (read_line(yaml_get(node, "kind"), &name, err) < 0)
        return error_code(err);
    cleanup(buf_done) struct buf known = { .limit = TEXT_MAX };
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        buf_addf(&known, "%s%s", i ? ", " : "", kinds[i]->name);
        if (streq(kinds[i]->name, name))
            service->kind = kinds[i];
    }
    if (!service->kind)
        return yaml_error(node, err, "kind must be one of %s", buf_str(&known));

    const char *keys[KEYS_MAX + 1] = { 0 };
    size_t count = ARRAY_LEN(common_keys);
    memcpy(keys, common_keys, sizeof(common_keys));
    for (const char *const *key = service->kind->keys; *key && count < KEYS_MAX; key++)
        keys[count++] = *key;
    return yaml_check_keys(node, keys, err);
}

static int read_upstream(struct service *service, const struct yaml *node, struct error *err)
{
    const char *url = service->kind->upstream;
    if (read_line(yaml_get(node, "upstream"), &url, err) < 0)
        return error_code(err);
    if (!url || strpbrk(url, "?# ") || !line_url_valid(url))
        return yaml_error(node, err,
                          "upstream must be an http or https URL, with no password or query");
    size_t len = strlen(url);
    while (url[len - 1] == '/')
        len--;
    service->upstream = strndup(url, len);
    return service->upstream ? 0 : error_memory(err);
}

static int read_intercept(struct service *service, const struct yaml *node, struct error *err)
{
    bool wanted = false;
    if (yaml_bool(yaml_get(node, "intercept"), &wanted, err) < 0)
        return error_code(err);
    if (!wanted)
        return 0;
    const char *rest = text_after(service->upstream, "https://");
    char named[HOST_NAME_SIZE + sizeof(":65535")];
    if (!rest || !text_format(named, sizeof(named), "%.*s", (int)strcspn(rest, "/"), rest) ||
        !rule_split_host(named, service->host, &service->port))
        return yaml_error(node, err, "intercept needs an https upstream whose host has a name");
    service->base = strchrnul(rest, '/');
    return 0;
}

/* With all its room from the start, so that growing leaves no copy behind. */
static struct buf secret_buf(void)
{
    struct buf made = { .limit = FORM_MAX };
    buf_reserve(&made, made.limit);
    return made;
}

/* Copies `text` out, and wipes it for its next use. NULL if it has failed. */
static char *secret_buf_flush(struct buf *text)
{
    char *copy = text->error ? NULL : strdup(buf_str(text));
    if (text->data)
        explicit_bzero(text->data, text->len);
    buf_truncate(text, 0);
    return copy;
}

/* Makes the header's value, and the forms in which the secret is looked for in replies. */
static int derive(struct service *service, const char *format, const char *username,
                  struct error *err)
{
    static const struct swap json[] = { { "\\", "\\\\" }, { "\"", "\\\"" }, { 0 } };
    static const struct swap json_slashes[] = { { "/", "\\/" }, { 0 } };
    cleanup(secret_buf_done) struct buf text = secret_buf(), pair = secret_buf();
    char **forms = service->forms;
    const char *secret = forms[0];

    text_add_percent_encoded(&text, secret);
    forms[1] = secret_buf_flush(&text);
    swap_text(json, secret, &text);
    forms[2] = secret_buf_flush(&text);
    swap_text(json_slashes, forms[2] ? forms[2] : "", &text);
    forms[3] = secret_buf_flush(&text);
    buf_addf(&pair, "%s%s%s", username ? username : "", username ? ":" : "", secret);
    base64_encode(&text, pair.data, pair.len);
    char *encoded = forms[4] = secret_buf_flush(&text);
    if (!forms[1] || !forms[2] || !forms[3] || !encoded || pair.error)
        return error_memory(err);

    swap_text((struct swap[]){ { "{secret}", username ? encoded : secret }, { 0 } }, format, &text);
    service->credential = secret_buf_flush(&text);
    *strchrnul(encoded, '=') = '\0';
    return service->credential ? 0 : error_memory(err);
}

static int read_credential(struct service *service, const struct yaml *node, struct error *err)
{
    const char *header = service->kind->header ? service->kind->header : "Authorization";
    const char *format = NULL, *username = NULL;
    if (read_line(yaml_get(node, "header"), &header, err) < 0 ||
        read_line(yaml_get(node, "format"), &format, err) < 0 ||
        read_line(yaml_get(node, "username"), &username, err) < 0)
        return error_code(err);
    if (!made_of(header, ALPHANUMERIC "-_") || header_is_hop_by_hop(header, "Host, Content-Length"))
        return yaml_error(node, err, "header must be a header's name, like X-Api-Key");
    if (format && (username || !strstr(format, "{secret}")))
        return yaml_error(node, err, "format must hold {secret}, and does not go with username");
    if (username && strchr(username, ':'))
        return yaml_error(node, err, "username cannot hold a ':'");
    if (!(service->header = strdup(header)))
        return error_memory(err);

    const struct yaml *secret = yaml_get(node, "secret");
    const struct yaml *subscription = yaml_get(node, "subscription");
    if (subscription && secret_is_unset(secret))
        secret = NULL;
    if ((secret && secret_read(secret, &service->forms[0], err) < 0) ||
        (subscription && subscription_read(subscription, service, err) < 0))
        return error_code(err);
    if (!service->forms[0])
        return 0;
    bool standard = header_name_is(header, "Authorization");
    if (!format && !username && standard)
        username = service->kind->username;
    if (!format)
        format = username ? "Basic {secret}" : standard ? "Bearer {secret}" : "{secret}";
    return derive(service, format, username, err);
}

static int read_tenants(struct service *service, const struct yaml *node, struct error *err)
{
    if (yaml_bool(yaml_get(node, "default"), &service->by_default, err) < 0 ||
        service_read_texts(yaml_get(node, "tenants"), DEFAULT_TENANT, &service->tenants, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(service->tenants); i++) {
        const char *name = json_string_value(json_array_get(service->tenants, i));
        if (!streq(name, "*") && !tenant_name_valid(name))
            return yaml_error(node, err, "tenants: " TENANT_NAME_RULE ", or \"*\" for all");
    }
    return 0;
}

static int add_own_variable(struct service *service, const char *ending, const char *value,
                            struct error *err)
{
    char name[SERVICE_NAME_SIZE + 32];
    text_format(name, sizeof(name), "BOTHY_SERVICE_%s_%s", service->name, ending);
    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return json_object_set_new(service->env, name, json_string(value)) < 0 ? error_memory(err) : 0;
}

static int read_env(struct service *service, const struct yaml *map, struct error *err)
{
    if (map && (map->kind != YAML_MAP || map->count > SERVICE_LIST_MAX))
        return yaml_error(map, err, "env must map up to %d names to values", SERVICE_LIST_MAX);
    const struct swap blanks[] = {
        { "{url}", service->url },
        { "{placeholder}", SERVICE_PLACEHOLDER },
        { 0 },
    };
    for (size_t i = 0; map && i < map->count; i++) {
        const struct yaml *item = map->items[i];
        const char *text = "";
        if (read_line(item, &text, err) < 0)
            return error_code(err);
        if (!*item->key || strchr(item->key, '='))
            return yaml_error(item, err, "a variable's name is not empty, and has no '='");
        if (strstr(text, "{secret}") || (service->forms[0] && strstr(text, service->forms[0])))
            return yaml_error(item, err,
                              "sandboxes see env, so it cannot hold the secret: use {placeholder}");
        cleanup(buf_done) struct buf value = { .limit = SANDBOX_ENV_MAX };
        swap_text(blanks, text, &value);
        if (value.error ||
            json_object_set_new(service->env, item->key, json_string(buf_str(&value))) < 0)
            return error_memory(err);
    }
    return 0;
}

static int read_service(struct service *service, const struct yaml *node, struct error *err)
{
    if (!made_of(node->key, LOWERCASE DIGITS "-") ||
        !text_copy(service->name, SERVICE_NAME_SIZE, node->key))
        return yaml_error(node, err, "a service's name is 1 to %d of a-z, 0-9 and '-'",
                          SERVICE_NAME_SIZE - 1);
    text_format(service->url, sizeof(service->url), WIRE_LOCAL_URL SERVICE_PREFIX "%s", node->key);
    if (!(service->env = json_object()) || !(service->rules = json_object()))
        return error_memory(err);
    if (read_kind(service, node, err) < 0 || read_upstream(service, node, err) < 0 ||
        read_intercept(service, node, err) < 0 || read_credential(service, node, err) < 0 ||
        read_tenants(service, node, err) < 0 ||
        add_own_variable(service, "URL", service->url, err) < 0 ||
        add_own_variable(service, "TOKEN", SERVICE_PLACEHOLDER, err) < 0 ||
        service->kind->read(service, node, err) < 0)
        return error_code(err);
    return read_env(service, yaml_get(node, "env"), err);
}

int services_read(const struct yaml *node, struct service **ret, struct error *err)
{
    if (node->kind != YAML_MAP || node->count > SERVICES_MAX)
        return yaml_error(node, err, "services must map up to %d names to their settings",
                          SERVICES_MAX);
    cleanup(services_done) struct service *all = NULL;
    struct service **last = &all;
    for (size_t i = 0; i < node->count; i++, last = &(*last)->next) {
        if (!(*last = calloc(1, sizeof(**last))))
            return error_memory(err);
        if (read_service(*last, node->items[i], err) < 0)
            return error_code(err);
    }
    *ret = take_ptr(&all);
    return 0;
}
