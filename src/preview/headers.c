/* What changes on the way through. Development servers refuse a Host that is not localhost, and an
 * Origin that is not their Host. So a preview's own origin is shown to them as localhost's, and any
 * other as it is, which leaves their checks in force. */
#include "base/base64.h"
#include "base/text.h"
#include "catalog/keys.h"
#include "preview/internal.h"

struct rule {
    const char *name;                                            /* begins with a capital */
    const char *(*edit)(struct visit *visit, const char *value); /* NULL drops the header */
};

static const char *after_ignoring_case(const char *text, const char *prefix)
{
    return text && strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static struct buf *blank(struct visit *visit)
{
    buf_clear(&visit->scratch);
    return &visit->scratch;
}

static const char *written(const struct buf *text)
{
    return text->error || text->len == 0 ? NULL : text->data;
}

/* ---- Hosts and origins. */

/* What follows `host` in the URL, or NULL if it is on another. */
static const char *after_host(const char *url, const char *host)
{
    const char *rest = after_ignoring_case(url, "http://");
    rest = after_ignoring_case(rest ? rest : after_ignoring_case(url, "https://"), host);
    return rest && strchr("/?#", *rest) ? rest : NULL;
}

static const char *local_host(struct visit *visit, const char *value)
{
    if (visit->target.host)
        return visit->target.host;
    if (visit->target.keep_host)
        return value;
    buf_adds(blank(visit), "localhost:");
    buf_add_decimal(&visit->scratch, visit->target.port);
    return written(&visit->scratch);
}

static const char *local_url(struct visit *visit, const char *value)
{
    const char *rest = visit->target.keep_host ? NULL : after_host(value, visit->host);
    if (!rest)
        return value;
    buf_addf(blank(visit), "http://localhost:%u%s", visit->target.port, rest);
    return written(&visit->scratch);
}

static const char *public_url(struct visit *visit, const char *value)
{
    static const char *const names[] = { "localhost", "127.0.0.1", "[::1]", "0.0.0.0" };
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        char host[sizeof("localhost:65535")];
        text_format(host, sizeof(host), "%s:%u", names[i], visit->target.port);
        const char *rest = after_host(value, host);
        if (!rest && visit->target.port == 80)
            rest = after_host(value, names[i]);
        if (rest) {
            buf_addf(blank(visit), "%s://%s%s", visit->previews->scheme, visit->host, rest);
            return written(&visit->scratch);
        }
    }
    return value;
}

void headers_forwarded(struct visit *visit, struct buf *out)
{
    buf_adds(out, "X-Forwarded-For: ");
    for (struct http_field field = { 0 }; http_next_header(visit->request, &field);)
        if (strcasecmp(field.name, "X-Forwarded-For") == 0)
            buf_addf(out, "%s, ", field.value);
    buf_adds(out, http_peer(visit->request));
    buf_adds(out, "\r\nX-Forwarded-Host: ");
    buf_adds(out, visit->host);
    buf_adds(out, "\r\nX-Forwarded-Proto: ");
    buf_adds(out, visit->previews->scheme);
    buf_adds(out, "\r\n");
}

/* ---- Cookies. */

/* A cookie with no name is sent back as its bare value, so "=bothy_a=b" counts too. */
static bool is_reserved(const char *cookie)
{
    cookie += strspn(cookie, " \t=");
    return after_ignoring_case(cookie, "bothy_") || after_ignoring_case(cookie, "__Host-bothy");
}

static bool is_domain(const char *attribute)
{
    const char *rest = after_ignoring_case(attribute, "Domain");
    return rest && rest[strspn(rest, " \t")] == '=';
}

/* Copies a list that ';' divides, without the items from index `first` on that are `unwanted`. */
static const char *without(struct visit *visit, const char *list, size_t first,
                           bool (*unwanted)(const char *item))
{
    struct buf *out = blank(visit);
    for (size_t index = 0; *list; index++) {
        list += strspn(list, " \t");
        size_t len = strcspn(list, ";");
        if (index < first || (len > 0 && !unwanted(list))) {
            buf_adds(out, out->len > 0 ? "; " : "");
            buf_add(out, list, len);
        }
        list += len + (list[len] == ';');
    }
    return written(out);
}

static const char *own_cookies(struct visit *visit, const char *value)
{
    return without(visit, value, 0, is_reserved);
}

/* With no Domain, a cookie is this host's alone. */
static const char *confined_cookie(struct visit *visit, const char *value)
{
    return *value == ';' || is_reserved(value) ? NULL : without(visit, value, 1, is_domain);
}

/* ---- Keys. */

static bool is_key(const struct previews *previews, const char *word, size_t len)
{
    if (len == strlen(previews->operator_key) &&
        sodium_memcmp(word, previews->operator_key, len) == 0)
        return true;
    if (len != KEY_SECRET_SIZE - 1 || !text_after(word, KEY_SECRET_PREFIX))
        return false;
    char secret[KEY_SECRET_SIZE], digest[KEY_DIGEST_SIZE];
    text_copy(secret, sizeof(secret), word);
    key_digest(secret, digest);
    struct key_row key;
    struct error err;
    return keys_find(engine_catalog(previews->engine), digest, &key, &err) != -ENOENT;
}

/* Whether the text is a key, or the part before or after its first `divider` is. */
static bool holds_key(const struct previews *previews, const char *text, const char *divider)
{
    size_t first = strcspn(text, divider);
    const char *rest = text + first + strspn(text + first, divider);
    return is_key(previews, text, strlen(text)) ||
           (text[first] && (is_key(previews, text, first) || is_key(previews, rest, strlen(rest))));
}

static const char *unless_key(struct visit *visit, const char *value)
{
    const char *basic = after_ignoring_case(value, "Basic ");
    struct error ignored;
    if (basic) {
        basic += strspn(basic, " ");
        if (base64_decode(blank(visit), basic, strlen(basic), &ignored) == 0 &&
            holds_key(visit->previews, buf_str(&visit->scratch), ":"))
            return NULL;
    }
    return holds_key(visit->previews, value, " \t") ? NULL : value;
}

/* ---- The rules. */

static const struct rule request_rules[] = {
    { "Host", local_host },
    { "Origin", local_url },
    { "Referer", local_url },
    { "Cookie", own_cookies },
    { "Authorization", unless_key },
    { "X-API-Key", unless_key },
    { "Forwarded" },
    { "X-Forwarded-For" },
    { "X-Forwarded-Host" },
    { "X-Forwarded-Port" },
    { "X-Forwarded-Proto" },
    { "E2B-Traffic-Access-Token" },
    { 0 },
};

static const struct rule reply_rules[] = {
    { "Location", public_url },
    { "Set-Cookie", confined_cookie },
    { "Clear-Site-Data" }, /* reaches the cookies of the whole domain */
    { "Alt-Svc" },         /* the ports that it names are not the sandbox's */
    { "Bothy-Preview" },   /* marks the server's own pages */
    { 0 },
};

static const char *apply(const struct rule *rule, struct visit *visit, const char *name,
                         const char *value)
{
    for (; rule->name; rule++)
        if ((*name & ~0x20) == *rule->name && strcasecmp(rule->name, name) == 0)
            return rule->edit ? rule->edit(visit, value) : NULL;
    return value;
}

const char *headers_edit_request(void *context, const char *name, const char *value)
{
    return apply(request_rules, context, name, value);
}

const char *headers_edit_reply(void *context, const char *name, const char *value)
{
    return apply(reply_rules, context, name, value);
}
