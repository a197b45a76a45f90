/* glob_matches(). */
#include "base/glob.h"
#include "base/text.h"

#include <wctype.h>

/* Reads `[:alpha:]` or the like, and returns what follows; NULL if there is none at `at`. */
static const char *named_class(const char *at, wctype_t *ret, int64_t *steps)
{
    const char *name = text_after(at, "[:"), *end = name ? strchrnul(name, ']') : at;
    *steps -= end - at;
    if (!name || !*end || end == name || end[-1] != ':')
        return NULL;
    char copy[16];
    text_format(copy, sizeof(copy), "%.*s", (int)(end - 1 - name), name);
    *ret = wctype(copy);
    return end + 1;
}

/* Reads one character, which may be escaped. 0 at the pattern's end, where `at` stays. */
static unsigned char literal(const char **at)
{
    *at += **at == '\\';
    return **at ? (unsigned char)*(*at)++ : 0;
}

/* `at` follows a "[". Returns what follows the set if it holds `c`. A broken set holds nothing. */
static const char *match_set(const char *at, unsigned char c, int64_t *steps)
{
    bool negated = *at == '!' || *at == '^', found = false;
    at += negated;
    do {
        if (--*steps < 0)
            return NULL;
        wctype_t class;
        const char *rest = named_class(at, &class, steps);
        if (rest) {
            if (!class)
                return NULL;
            found |= c < 0x80 && iswctype(c, class);
            at = rest;
            continue;
        }
        unsigned char low = literal(&at), high = low;
        if (at[0] == '-' && at[1] != ']') {
            at++;
            high = literal(&at);
        }
        if (!high)
            return NULL;
        found |= c == low || (c > low && c <= high);
    } while (*at != ']');
    return found != negated ? at + 1 : NULL;
}

/* What follows the pattern's next item, if that matches `c`. */
static const char *match_one(const char *at, unsigned char c, int64_t *steps)
{
    if (c == '\0')
        return NULL;
    if (*at == '?' || *at == '[')
        return c == '/' ? NULL : *at == '?' ? at + 1 : match_set(at + 1, c, steps);
    return literal(&at) == c ? at : NULL;
}

bool glob_matches(const char *pattern, const char *path)
{
    return glob_matches_within(pattern, path, &(int64_t){ INT64_MAX });
}

bool glob_matches_within(const char *pattern, const char *path, int64_t *steps)
{
    /* Where to try again. Only the latest of each kind of star can be worth stretching. */
    struct position {
        const char *pattern, *path;
    } at = { pattern, path }, star = { 0 }, deep = { 0 };

    while (*at.pattern || *at.path) {
        size_t stars = *at.pattern == '*' ? strspn(at.pattern, "*") : 0;
        if ((*steps -= 1 + (int64_t)stars) < 0)
            return false;
        bool segment = stars > 1 && (at.pattern == pattern || at.pattern[-1] == '/');
        const char *next = at.pattern + stars;
        if (segment && *next == '\0')
            return true;
        if (segment && *next == '/') {
            at = deep = (struct position){ next + 1, at.path };
            star.path = NULL;
        } else if (stars) {
            at = star = (struct position){ next, at.path };
        } else if ((next = match_one(at.pattern, (unsigned char)*at.path, steps))) {
            at = (struct position){ next, at.path + 1 };
        } else if (star.path && *star.path && *star.path != '/') {
            star.path++;
            at = star;
        } else if (deep.path && (deep.path = strchr(deep.path, '/'))) {
            deep.path++;
            at = deep;
            star.path = NULL;
        } else {
            return false;
        }
    }
    return true;
}
