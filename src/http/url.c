#include "http/url.h"

#include <string.h>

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
