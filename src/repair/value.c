#include "repair/value.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>

/* A string that starts with a NUL is marked: the rest is a bare word, or, if it starts with a NUL
 * too, the real string. */
#define MARK "\\u0000"
#define WORD_CHARS ALPHANUMERIC "+-."
#define DOUBLE_DIGITS_MAX 320

static bool one_of(const char *word, size_t len, const char *const *words)
{
    while (*words && (strlen(*words) != len || memcmp(*words, word, len) != 0))
        words++;
    return *words;
}

static bool needs_mark(const char *word, size_t len)
{
    if (one_of(word, len, (const char *[]){ "NaN", "Infinity", "-Infinity", "undefined", NULL }))
        return true;
    size_t sign = word[0] == '-', digits = len - sign;
    for (size_t i = sign; i < len; i++)
        if (word[i] < '0' || word[i] > '9')
            return false;
    const char *largest = sign ? "9223372036854775808" : "9223372036854775807";
    return digits >= 19 && word[sign] != '0' &&
           (digits > 19 || memcmp(word + sign, largest, 19) > 0);
}

static size_t token_len(const char *text, size_t len)
{
    size_t n = 1;
    if (text[0] == '"') {
        while (n < len && text[n] != '"')
            n += text[n] == '\\' ? 2 : 1;
        return MIN(n + 1, len);
    }
    for (n = 0; n < len && text[n] && strchr(WORD_CHARS, text[n]);)
        n++;
    return MAX(n, 1);
}

/* Turns value text into JSON, keeping its lines. */
static void add_marks(struct buf *out, const char *text, size_t len)
{
    for (size_t at = 0, n; at < len; at += n) {
        const char *token = text + at;
        n = token_len(token, len - at);
        if (n > strlen(MARK) && memcmp(token, "\"" MARK, strlen(MARK) + 1) == 0) {
            buf_adds(out, "\"" MARK);
            buf_add(out, token + 1, n - 1);
        } else if (needs_mark(token, n)) {
            buf_addf(out, "\"" MARK "%.*s\"", (int)n, token);
        } else {
            buf_add(out, token, n);
        }
    }
}

int value_parse(const char *text, size_t len, json_t **ret, size_t *ret_line, struct error *err)
{
    cleanup(buf_done) struct buf json = { .limit = 4 * len + 1 };
    add_marks(&json, text, len);
    if (buf_check(&json, err) < 0)
        return error_code(err);
    json_error_t why;
    json_t *value = json_loadb(buf_str(&json), json.len,
                               JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &why);
    if (!value) {
        if (ret_line)
            *ret_line = (size_t)MAX(why.line, 1);
        return error_set(err, EINVAL, "not valid JSON: %s", why.text);
    }
    *ret = value;
    return 0;
}

static const char *bare_word(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && json_string_length(value) > 1 && !text[0] && text[1] ? text + 1 : NULL;
}

static void write_string(struct buf *out, const char *text, size_t len)
{
    size_t mark = len && !text[0];
    cleanup(json_done) json_t *string = json_stringn_nocheck(text + mark, len - mark);
    json_write(out, string, 0);
}

/* With the fewest digits that read back the same, which jansson does not do. */
static void write_real(struct buf *out, double number)
{
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        text_format(text, sizeof(text), "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    buf_addf(out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by jansson's depth limit */
void value_write(struct buf *out, const json_t *value)
{
    const char *key, *word = bare_word(value);
    json_t *item;
    size_t i = 0;
    if (word) {
        buf_adds(out, word);
    } else if (json_is_string(value)) {
        write_string(out, json_string_value(value), json_string_length(value));
    } else if (json_is_real(value)) {
        write_real(out, json_real_value(value));
    } else if (json_is_array(value)) {
        buf_addc(out, '[');
        json_array_foreach(value, i, item) {
            buf_adds(out, i ? ", " : "");
            value_write(out, item);
        }
        buf_addc(out, ']');
    } else if (json_is_object(value)) {
        buf_addc(out, '{');
        json_object_foreach((json_t *)value, key, item) {
            buf_adds(out, i++ ? ", " : "");
            write_string(out, key, strlen(key));
            buf_adds(out, ": ");
            value_write(out, item);
        }
        buf_addc(out, '}');
    } else {
        json_write(out, value, 0);
    }
}

static const char *big_integer(const json_t *value)
{
    const char *word = bare_word(value);
    return word && word[strspn(word, DIGITS "-")] == '\0' ? word : NULL;
}

/* A long double holds every double and every 64-bit integer exactly. */
static long double magnitude(const json_t *value)
{
    if (json_is_integer(value))
        return (long double)json_integer_value(value);
    return json_is_real(value) ? json_real_value(value) : strtold(big_integer(value), NULL);
}

static bool numbers_equal(const json_t *a, const json_t *b, double tolerance)
{
    const char *big = big_integer(a) ? big_integer(a) : big_integer(b);
    if (!big)
        return fabsl(magnitude(a) - magnitude(b)) <= tolerance;
    if (!json_is_real(a) && !json_is_real(b))
        return json_equal(a, b);
    char digits[DOUBLE_DIGITS_MAX];
    text_format(digits, sizeof(digits), "%.0f", json_real_value(json_is_real(a) ? a : b));
    return streq(digits, big) || (tolerance > 0 && fabsl(magnitude(a) - magnitude(b)) <= tolerance);
}

static bool is_number(const json_t *value)
{
    return json_is_number(value) || big_integer(value);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by jansson's depth limit */
bool value_equal(const json_t *expected, const json_t *actual, double tolerance)
{
    const char *key;
    json_t *item;
    size_t i;
    if (is_number(expected) && is_number(actual))
        return numbers_equal(expected, actual, tolerance);
    if (json_is_array(expected) && json_is_array(actual)) {
        json_array_foreach(expected, i, item)
            if (!value_equal(item, json_array_get(actual, i), tolerance))
                return false;
        return json_array_size(expected) == json_array_size(actual);
    }
    if (json_is_object(expected) && json_is_object(actual)) {
        json_object_foreach((json_t *)expected, key, item)
            if (!value_equal(item, json_object_get(actual, key), tolerance))
                return false;
        return json_object_size(expected) == json_object_size(actual);
    }
    return json_equal(expected, actual);
}
