#include "repair/search/dialect.h"

#include <string.h>

const struct family common_families[] = {
    { "<, <=", 10 },
    { ">, >=", 10 },
    { "<, >", 17 },
    { "<=, >=", 17 },
    { "+, -", 15 },
    { "+, -, *, /, %", 25 },
    { "*, **, ^", 27 },
    { "=, +=", 16 },
    { "+=, -=", 16 },
    { "=, +=, -=, *=, /=, %=", 27 },
    { "&, |, ^", 18 },
    { "=, &=, |=, ^=", 30 },
    { "<<, >>", 18 },
    { "<<=, >>=", 18 },
    { "break, continue", 14 },
    { "if, while", 19 },
    { "min, max", 13 },
    { "floor, ceil, round, trunc", 14 },
    { "sin, cos, tan", 20 },
    { "log, log2, log10, exp, sqrt", 20 },
    { "keys, values, items, entries", 20 },
    { 0 },
};

const struct pattern common_wrappers[] = {
    { "$1 + 1", 21, ROLE_NUMBER, ROLE_ANY, PREC_SUM },
    { "$1 - 1", 21, ROLE_NUMBER, ROLE_ANY, PREC_SUM },
    { "-$1", 31, ROLE_NUMBER, ROLE_ANY, PREC_UNARY },
    { "$1 * 2", 38, ROLE_NUMBER, ROLE_ANY, PREC_PRODUCT },
    { "$1 / 2", 40, ROLE_NUMBER, ROLE_ANY, PREC_PRODUCT },
    { "$1 + $2", 38, ROLE_ANY, ROLE_ANY, PREC_SUM },
    { "$1 - $2", 38, ROLE_NUMBER, ROLE_NUMBER, PREC_SUM },
    { "$1 * $2", 40, ROLE_NUMBER, ROLE_NUMBER, PREC_PRODUCT },
    { "$1 % $2", 40, ROLE_NUMBER, ROLE_NUMBER, PREC_PRODUCT },
    { "$1 / $2", 43, ROLE_NUMBER, ROLE_NUMBER, PREC_PRODUCT },
    { "$2 - $1", 46, ROLE_NUMBER, ROLE_NUMBER, PREC_SUM },
    { "$2[$1]", 39, ROLE_ANY, ROLE_ITEMS, PREC_ATOM },
    { "$1[$2]", 41, ROLE_ITEMS, ROLE_NUMBER, PREC_ATOM },
    { "$1[0]", 38, ROLE_ITEMS, ROLE_ANY, PREC_ATOM },
    { "[$1]", 40, ROLE_ANY, ROLE_ANY, PREC_ATOM },
    { "$2($1)", 34, ROLE_ANY, ROLE_FUNCTION, PREC_ATOM },
    { 0 },
};

const struct pattern common_conditions[] = {
    { "$1", 3, ROLE_ANY, ROLE_ANY, PREC_ATOM },
    { "$1 > 0", 4, ROLE_NUMBER, ROLE_ANY, PREC_COMPARE },
    { "$1 < 0", 4, ROLE_NUMBER, ROLE_ANY, PREC_COMPARE },
    { "$1 >= 0", 6, ROLE_NUMBER, ROLE_ANY, PREC_COMPARE },
    { "$1 <= 0", 5, ROLE_NUMBER, ROLE_ANY, PREC_COMPARE },
    { "$1 > 1", 9, ROLE_NUMBER, ROLE_ANY, PREC_COMPARE },
    { "$1 < 2", 7, ROLE_NUMBER, ROLE_ANY, PREC_COMPARE },
    { "$1 < $2", 11, ROLE_NUMBER, ROLE_NUMBER, PREC_COMPARE },
    { "$1 <= $2", 13, ROLE_NUMBER, ROLE_NUMBER, PREC_COMPARE },
    { 0 },
};

const struct pattern common_statements[] = {
    { "$1 += 1", 0, ROLE_NUMBER },
    { "$1 -= 1", 3, ROLE_NUMBER },
    { "$1 = 0", 2, ROLE_NUMBER },
    { "$1 = 1", 6, ROLE_NUMBER },
    { "$1 = []", 5, ROLE_ITEMS },
    { "$1 = \"\"", 7, ROLE_ITEMS },
    { "$1 = $2", 6 },
    { "$1 += $2", 10 },
    { "$1 -= $2", 11, ROLE_NUMBER, ROLE_NUMBER },
    { "$1 %= $2", 14, ROLE_NUMBER, ROLE_NUMBER },
    { "$1.add($2)", 6, ROLE_ITEMS },
    { "$1.pop()", 3, ROLE_ITEMS },
    { "$1.reverse()", 5, ROLE_ITEMS },
    { "$1.sort()", 3, ROLE_ITEMS },
    { 0 },
};

const struct dialect *dialect_of(const char *path)
{
    static const struct dialect *const all[] = { &dialect_c, &dialect_javascript, &dialect_python,
                                                 &dialect_braces };
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < ARRAY_LEN(all); i++)
        if (words_have(all[i]->extensions, span_of(extension)))
            return all[i];
    return NULL;
}

struct span span_of(const char *text)
{
    return (struct span){ text, strlen(text) };
}

bool span_equal(struct span a, struct span b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.text, b.text, a.len) == 0);
}

uint64_t span_hash(struct span s, uint64_t seed)
{
    uint64_t hash = (seed ^ s.len) * 0x9e3779b97f4a7c15U + 0xcbf29ce484222325U;
    for (size_t i = 0; i < s.len; i++)
        hash = (hash ^ (unsigned char)s.text[i]) * 0x100000001b3U;
    return hash ^ hash >> 32;
}

bool words_next(const char **list, struct span *ret)
{
    if (!*list || !**list)
        return false;
    const char *end = strchrnul(*list + 1, ',');
    *ret = (struct span){ *list, (size_t)(end - *list) };
    *list = *end ? end + 2 : end;
    return true;
}

bool words_have(const char *list, struct span word)
{
    if (!list || word.len == 0 || word.text[0] == '\0')
        return false;
    /* Every pass asks this of nearly every token, so it looks only where the first byte fits. */
    for (const char *at = list; (at = strchr(at, word.text[0])); at++) {
        bool starts_item = at == list || (at - list >= 2 && at[-2] == ',');
        if (starts_item && strcspn(at, ",") == word.len && memcmp(at, word.text, word.len) == 0)
            return true;
    }
    return false;
}
