#include "gateway/service_path.h"

#include "base/text.h"
#include "http/url.h"

#include <ctype.h>

static bool is_unreserved(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("-._~", c));
}

static int ambiguous(struct error *err, const char *what)
{
    return error_set(err, EINVAL, "the path is ambiguous: it has %s", what);
}

/* `text` is decoded, and neither "." nor "..". */
static int check_segment(const char *text, size_t len, struct error *err)
{
    if (!utf8_valid(text, len))
        return ambiguous(err, "bytes that are not UTF-8");
    if (strpbrk(text, ";\\?#"))
        return ambiguous(err, "a ';', '\\', '?' or '#'");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (iscntrl(*at))
            return ambiguous(err, "a control character");
        if (*at == '%' && ((isxdigit(at[1]) && isxdigit(at[2])) || tolower(at[1]) == 'u'))
            return ambiguous(err, "an escape within an escape");
    }
    for (const char *part = text; part <= text + len; part += strcspn(part, "/") + 1)
        if (strspn(part, ". ") == strcspn(part, "/"))
            return ambiguous(err, "a part that is empty, or only dots and spaces");
    return 0;
}

/* `raw` is `decoded` as it came. Other escapes stay as they are: to some servers they matter. */
static void add_segment(struct buf *out, const char *raw, const char *decoded)
{
    for (; *decoded; decoded++) {
        size_t len = *raw == '%' ? 3 : 1;
        if (is_unreserved(*decoded))
            buf_addc(out, *decoded);
        else if (isgraph((unsigned char)*raw))
            buf_add(out, raw, len);
        else
            buf_addf(out, "%%%02X", (unsigned char)*raw);
        raw += len;
    }
}

int path_normalise(const char *path, struct buf *out, struct error *err)
{
    cleanup(buf_done) struct buf segment = { .limit = SERVICE_PATH_MAX };
    bool is_directory = true;
    for (const char *at = path; *at == '/'; at += strcspn(at, "/")) {
        at++;
        buf_clear(&segment);
        if (url_decode(&segment, at, strcspn(at, "/"), err) < 0)
            return error_set(err, EINVAL, "the path: %s", err->message);
        const char *text = buf_str(&segment);
        is_directory = !*text || streq(text, ".") || streq(text, "..");
        if (streq(text, "..")) {
            const char *last = strrchr(buf_str(out), '/');
            if (!last)
                return error_set(err, EINVAL, "the path leads out of the service");
            buf_truncate(out, (size_t)(last - out->data));
        } else if (!is_directory) {
            if (check_segment(text, segment.len, err) < 0)
                return error_code(err);
            buf_addc(out, '/');
            add_segment(out, at, text);
        }
    }
    if (is_directory)
        buf_addc(out, '/');
    return out->error ? error_set(err, EINVAL, "the path is over %zu bytes", out->limit) : 0;
}

/* Stars may also match nothing. */
static void skip_stars(const char *pattern, bool *live)
{
    for (size_t i = 0; pattern[i]; i++)
        live[i + 1] |= live[i] && pattern[i] == '*';
}

/* Follows all the places in the pattern at once, so that no path can make it slow. */
bool path_matches(const char *pattern, const char *path, bool escapes_divide)
{
    size_t len = strlen(pattern);
    if (len > PATH_PATTERN_MAX)
        return false;
    bool live[PATH_PATTERN_MAX + 1] = { true };
    skip_stars(pattern, live);
    for (; *path; path += *path == '%' ? 3 : 1) {
        char c = *path;
        if (c == '%')
            c = (char)strtol((char[]){ path[1], path[2], '\0' }, NULL, 16);
        bool divides = c == '/' && (*path == '/' || escapes_divide);
        bool next[PATH_PATTERN_MAX + 1] = { false };
        for (size_t i = 0; i < len; i++) {
            if (pattern[i] == '*')
                next[i] |= live[i] && (!divides || pattern[i + 1] == '*');
            else
                next[i + 1] |= live[i] && pattern[i] == c && (c != '/' || divides);
        }
        skip_stars(pattern, next);
        memcpy(live, next, len + 1);
    }
    return live[len];
}
