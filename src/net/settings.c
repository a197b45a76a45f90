#include "net/settings.h"

#include "base/base64.h"
#include "base/fs.h"
#include "base/text.h"
#include "http/url.h"

#define PROXY_PORT_DEFAULT 80

static int blame(const struct yaml *node, struct error *err)
{
    return error_wrap(err, "%s:%zu", node->file, node->line);
}

int net_policy_read(const struct yaml *node, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *value = yaml_to_json(node);
    cleanup(policy_done) struct policy checked = { 0 };
    if (!value)
        return error_memory(err);
    if (policy_parse(value, &checked, err) < 0)
        return blame(node, err);
    *ret = take_ptr(&value);
    return 0;
}

typedef int item_reader(void *into, const char *text, struct error *err);

static int read_list(const struct yaml *list, item_reader *read, void *into, struct error *err)
{
    if (list && list->kind != YAML_LIST)
        return yaml_error(list, err, "%s must be a list", list->key);
    for (size_t i = 0; list && i < list->count; i++) {
        const char *text = "";
        if (yaml_text(list->items[i], &text, err) < 0)
            return error_code(err);
        if (read(into, text, err) < 0)
            return blame(list->items[i], err);
    }
    return 0;
}

static int add_rule(void *rules, const char *text, struct error *err)
{
    return rules_add(rules, text, err);
}

static int add_authority(void *into, const char *path, struct error *err)
{
    struct buf *pem = into;
    size_t start = pem->len;
    if (file_read(AT_FDCWD, path, pem, err) < 0)
        return error_code(err);
    if (!strstr(buf_str(pem) + start, "-----BEGIN CERTIFICATE-----"))
        return error_set(err, EINVAL, "%s has no certificate in PEM", path);
    if (strstr(buf_str(pem) + start, "PRIVATE KEY-----"))
        return error_set(err, EINVAL, "%s has a private key, which sandboxes would see", path);
    buf_addc(pem, '\n');
    return buf_check(pem, err);
}

static int encode_credentials(const char *text, size_t len, char **ret, struct error *err)
{
    cleanup(buf_done) struct buf plain = { .limit = PROXY_CREDENTIALS_MAX };
    cleanup(buf_done) struct buf header = { .limit = 2 * PROXY_CREDENTIALS_MAX };
    if (url_decode(&plain, text, len, err) < 0)
        return error_code(err);
    if (!memchr(text, ':', len))
        buf_addc(&plain, ':');
    buf_adds(&header, "Basic ");
    base64_encode(&header, plain.data, plain.len);
    if (buf_check(&plain, err) < 0 || buf_check(&header, err) < 0)
        return error_code(err);
    *ret = buf_take(&header).data;
    return 0;
}

/* No message repeats the URL, which may have a password. */
static int parse_proxy(const char *url, struct upstream_proxy *ret, struct error *err)
{
    const char *start = strstr(url, "://") ? text_after(url, "http://") : url;
    const char *at = start ? strrchr(start, '@') : NULL, *host = at ? at + 1 : start;
    char authority[AUTHORITY_SIZE];
    struct upstream_proxy proxy = { 0 };
    if (!host ||
        !text_format(authority, sizeof(authority), "%.*s", (int)strcspn(host, "/"), host) ||
        authority_parse(authority, PROXY_PORT_DEFAULT, &proxy.at, err) < 0 ||
        (at && encode_credentials(start, (size_t)(at - start), &proxy.authorization, err) < 0))
        return error_set(err, EINVAL, "a proxy must be like http://[USER:PASSWORD@]HOST:PORT");
    *ret = proxy;
    return 0;
}

static int read_proxy(const struct yaml *node, struct net_settings *settings, struct error *err)
{
    const char *url = "none";
    if (yaml_text(node, &url, err) < 0)
        return error_code(err);
    if (!streq(url, "none") && parse_proxy(url, &settings->proxy, err) < 0)
        return blame(node, err);
    settings->http_proxy = settings->proxy;
    settings->proxy_chosen = node;
    return 0;
}

int net_settings_read(const struct yaml *node, struct net_settings *settings, struct error *err)
{
    static const char *const keys[] = { "default",  "private",     "proxy",
                                        "no_proxy", "authorities", NULL };
    const struct yaml *policy = yaml_get(node, "default");
    cleanup(buf_done) struct buf pem = { .limit = AUTHORITIES_MAX };
    if (yaml_check_keys(node, keys, err) < 0 ||
        (policy && net_policy_read(policy, &settings->default_policy, err) < 0) ||
        read_list(yaml_get(node, "private"), add_rule, &settings->private, err) < 0 ||
        read_proxy(yaml_get(node, "proxy"), settings, err) < 0 ||
        read_list(yaml_get(node, "no_proxy"), add_rule, &settings->no_proxy, err) < 0 ||
        read_list(yaml_get(node, "authorities"), add_authority, &pem, err) < 0)
        return error_code(err);
    settings->authorities = buf_take(&pem).data;
    return 0;
}

static const char *variable(const char *lower, const char *upper)
{
    const char *value = getenv(lower);
    if (!value || !*value)
        value = getenv(upper);
    return value ? value : "";
}

/* One that cannot be used fails connections, not the server: `bothy run` may need none. */
static void inherit_proxy(const char *lower, const char *upper, struct upstream_proxy *ret)
{
    const char *url = variable(lower, upper);
    struct error err;
    if (*url && parse_proxy(url, ret, &err) < 0) {
        error_prefix(&err, "the server's %s", upper);
        *ret =
            (struct upstream_proxy){ .at.port = PROXY_PORT_DEFAULT, .fault = strdup(err.message) };
    }
}

/* As curl reads it: a name stands for those below it too, and nonsense for nothing. */
static void inherit_exceptions(struct rules *rules)
{
    cleanup(mem_done) char *list = strdup(variable("no_proxy", "NO_PROXY"));
    for (char *rest = list, *item; (item = strsep(&rest, ", "));) {
        const char *name = streq(item, "*") ? item : item + strspn(item, "*.");
        char below[AUTHORITY_SIZE];
        text_format(below, sizeof(below), "*.%s", name);
        struct error ignored;
        maybe_unused bool both = rules_add(rules, name, &ignored) == 0 && *name != '*' &&
                                 rules_add(rules, below, &ignored) == 0;
    }
}

void net_settings_read_environment(struct net_settings *settings)
{
    if (settings->proxy_chosen)
        return;
    inherit_proxy("https_proxy", "HTTPS_PROXY", &settings->proxy);
    inherit_proxy("http_proxy", "HTTP_PROXY", &settings->http_proxy);
    inherit_exceptions(&settings->no_proxy);
}

json_t *net_default_access(const struct net_settings *settings)
{
    return settings->default_policy ? json_pack("{s:O}", POLICY_MEMBER, settings->default_policy)
                                    : json_pack("{s:s}", POLICY_MEMBER, "public");
}
