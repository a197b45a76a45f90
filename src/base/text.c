#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

const char *text_after(const char *text, const char *prefix)
{
    size_t len = strlen(prefix);
    return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t len = strlen(text), suffix_len = strlen(suffix);
    return len >= suffix_len && streq(text + len - suffix_len, suffix);
}

bool text_copy(char *ret, size_t size, const char *text)
{
    size_t len = strnlen(text, size - 1);
    memcpy(ret, text, len);
    ret[len] = '\0';
    return text[len] == '\0';
}

bool text_format(char *ret, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int len = vsnprintf(ret, size, format, args);
    va_end(args);
    return len >= 0 && (size_t)len < size;
}

bool text_to_u64(const char *text, uint64_t max, uint64_t *ret)
{
    uint64_t value = 0;
    if (!*text)
        return false;
    for (; *text; text++)
        if (*text < '0' || *text > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *text - '0', &value) || value > max)
            return false;
    *ret = value;
    return true;
}

int utf8_char_len(const char *text, size_t len)
{
    const unsigned char *s = (const unsigned char *)text;
    if (len == 0 || s[0] < 0x80)
        return len > 0;
    if (s[0] < 0xc2 || s[0] > 0xf4)
        return -1;
    int need = s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : 4;
    /* The second byte's range rules out overlong forms, surrogates and all past U+10FFFF. */
    unsigned low = s[0] == 0xe0 ? 0xa0 : s[0] == 0xf0 ? 0x90 : 0x80;
    unsigned high = s[0] == 0xed ? 0x9f : s[0] == 0xf4 ? 0x8f : 0xbf;
    for (int i = 1; i < need; i++, low = 0x80, high = 0xbf) {
        if ((size_t)i == len)
            return 0;
        if (s[i] < low || s[i] > high)
            return -1;
    }
    return need;
}

static size_t valid_prefix(const char *text, size_t len)
{
    size_t at = 0;
    for (int n; (n = utf8_char_len(text + at, len - at)) > 0;)
        at += (size_t)n;
    return at;
}

bool utf8_valid(const char *text, size_t len)
{
    return valid_prefix(text, len) == len;
}

size_t utf8_unfinished(const char *text, size_t len)
{
    for (size_t tail = 1; tail <= MIN(len, 3); tail++)
        if (utf8_char_len(text + len - tail, tail) == 0)
            return tail;
    return 0;
}

void utf8_add_lossy(struct buf *out, const char *text, size_t len)
{
    for (size_t at = 0; at < len; at++) {
        size_t good = valid_prefix(text + at, len - at);
        buf_add(out, text + at, good);
        at += good;
        if (at < len)
            buf_adds(out, "\xef\xbf\xbd");
    }
}

void text_add_percent_encoded(struct buf *out, const char *text)
{
    for (; *text; text++) {
        if (isalnum((unsigned char)*text) || strchr("-_.", *text))
            buf_addc(out, *text);
        else
            buf_addf(out, "%%%02X", (unsigned char)*text);
    }
}

const char *text_url_login(const char *url, size_t *ret_len)
{
    const char *separator = strstr(url, "://");
    if (!separator)
        return NULL;
    const char *start = separator + strlen("://"), *port = start + strcspn(start, ":/[");
    const char *at = memrchr(start, '@', strcspn(start, "/"));
    if (!at && *port == ':' && port[1 + strspn(port + 1, DIGITS)] != '/')
        at = strrchr(port, '@');
    bool web = strncasecmp(url, "http", strlen("http")) == 0;
    if (!at || !(web || memchr(start, ':', (size_t)(at - start))))
        return NULL;
    *ret_len = (size_t)(at + 1 - start);
    return start;
}
