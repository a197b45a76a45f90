#include "http/url.h"

#include "base/text.h"

static int hex_value(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static int decode(struct buf *out, const char *text, size_t len, char plus, struct error *err)
{
    for (size_t i = 0; i < len; i++) {
        char c = text[i];
        if (c == '+') {
            c = plus;
        } else if (c == '%') {
            if (len - i < 3 || hex_value(text[i + 1]) < 0 || hex_value(text[i + 2]) < 0)
                return error_set(err, EINVAL, "%% must be followed by two hex digits");
            c = (char)(hex_value(text[i + 1]) * 16 + hex_value(text[i + 2]));
            i += 2;
        }
        if (c == '\0')
            return error_set(err, EINVAL, "a NUL character is not allowed");
        buf_addc(out, c);
    }
    return buf_check(out, err);
}

int url_decode(struct buf *out, const char *text, size_t len, struct error *err)
{
    return decode(out, text, len, '+', err);
}

int url_query_get(const char *query, const char *name, struct buf *out, struct error *err)
{
    size_t name_len = strlen(name);
    for (const char *at = query; *at; at += *at == '&') {
        const char *end = strchrnul(at, '&');
        if (strcspn(at, "=&") == name_len && memcmp(at, name, name_len) == 0) {
            const char *value = at + name_len + (at[name_len] == '=');
            if (decode(out, value, (size_t)(end - value), ' ', err) < 0)
                return error_wrap(err, "the query parameter %s", name);
            return 1;
        }
        at = end;
    }
    return 0;
}

static int add_parameter(json_t *all, const char *text, size_t len, struct error *err)
{
    cleanup(buf_done) struct buf name = { .limit = len };
    cleanup(buf_done) struct buf value = { .limit = len };
    size_t name_len = strcspn(text, "=&"), skipped = MIN(name_len + 1, len);
    if (decode(&name, text, name_len, ' ', err) < 0 ||
        decode(&value, text + skipped, len - skipped, ' ', err) < 0)
        return error_code(err);
    if (!utf8_valid(buf_str(&name), name.len) || !utf8_valid(buf_str(&value), value.len))
        return error_set(err, EINVAL, "it is not UTF-8");
    if (json_object_get(all, buf_str(&name)))
        return error_set(err, EINVAL, "%s is given twice", buf_str(&name));
    if (json_object_set_new(all, buf_str(&name), json_string(buf_str(&value))) < 0)
        return error_memory(err);
    return 0;
}

int url_query_parse(const char *query, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *all = json_object();
    if (!all)
        return error_memory(err);
    for (const char *at = query; *at; at += *at == '&') {
        size_t len = strcspn(at, "&");
        if (len > 0 && add_parameter(all, at, len, err) < 0)
            return error_wrap(err, "the query");
        at += len;
    }
    *ret = take_ptr(&all);
    return 0;
}
