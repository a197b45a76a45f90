#include "base/json.h"

#include "base/clock.h"
#include "base/text.h"

json_t *json_lossy(const char *text, size_t len)
{
    if (utf8_valid(text, len))
        return json_stringn_nocheck(len ? text : "", len);
    cleanup(buf_done) struct buf clean = { .limit = 3 * len };
    utf8_add_lossy(&clean, text, len);
    return clean.error ? NULL : json_stringn_nocheck(clean.data, clean.len);
}

json_t *json_timestamp(int64_t wall_ms)
{
    char text[TIMESTAMP_SIZE];
    timestamp_format(wall_ms, text);
    return wall_ms ? json_string(text) : json_null();
}

json_t *json_optional(const char *text)
{
    return *text ? json_lossy(text, strlen(text)) : json_null();
}

json_int_t json_int(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool json_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

json_t *json_given(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

bool json_is_text(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

bool json_all_strings(const json_t *value)
{
    const char *key;
    const json_t *item;
    json_object_foreach((json_t *)value, key, item)
        if (!json_is_string(item))
            return false;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_string(json_array_get(value, i)))
            return false;
    return true;
}

bool json_has_text(const json_t *array, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *item = json_string_value(json_array_get(array, i));
        if (item && streq(item, text))
            return true;
    }
    return false;
}

const char *json_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static int append(const char *text, size_t len, void *context)
{
    struct buf *out = context;
    buf_add(out, text, len);
    return out->error ? -1 : 0;
}

void json_write(struct buf *out, const json_t *value, size_t flags)
{
    flags |= JSON_ENCODE_ANY | (flags & JSON_MAX_INDENT ? 0 : JSON_COMPACT);
    if (json_dump_callback(value, append, out, flags) < 0 && !out->error)
        out->error = ENOMEM;
}

size_t json_count_values(const char *text, size_t len)
{
    size_t count = 0;
    bool quoted = false;
    for (size_t i = 0; i < len; i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else
            count += text[i] == ',' || text[i] == '[' || text[i] == '{';
    }
    return count;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by `depth` */
bool json_deeper_than(const json_t *value, int depth)
{
    const char *key;
    json_t *inner;
    if (depth < 0)
        return true;
    json_object_foreach((json_t *)value, key, inner)
        if (json_deeper_than(inner, depth - 1))
            return true;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (json_deeper_than(json_array_get(value, i), depth - 1))
            return true;
    return false;
}

bool json_is_crowded(const char *text, size_t len)
{
    return len > JSON_VALUES_MAX && json_count_values(text, len) > JSON_VALUES_MAX;
}

json_t *json_try(const struct buf *text, size_t flags)
{
    const char *start = buf_str(text);
    return json_is_crowded(start, text->len) ? NULL : json_loadb(start, text->len, flags, NULL);
}

int json_parse(const char *text, size_t len, json_t **ret, struct error *err)
{
    if (json_is_crowded(text, len))
        return error_set(err, EINVAL, "more than %d JSON values", JSON_VALUES_MAX);
    json_error_t why;
    json_t *value = json_loadb(len ? text : "", len, JSON_DECODE_ANY | JSON_ALLOW_NUL, &why);
    if (!value)
        return error_set(err, EINVAL, "not valid JSON at line %d, column %d: %s", why.line,
                         why.column, why.text);
    *ret = value;
    return 0;
}

const char **json_texts(const json_t *array)
{
    const char **texts = calloc(json_array_size(array) + 1, sizeof(*texts));
    for (size_t i = 0; texts && i < json_array_size(array); i++)
        texts[i] = json_string_value(json_array_get(array, i));
    return texts;
}
