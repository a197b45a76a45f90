#include "api/fields.h"

#include <inttypes.h>
#include <string.h>

/* Why `value` cannot serve as a C string, or NULL. */
static const char *text_fault(const json_t *value)
{
    if (!json_is_string(value))
        return "must be a string";
    if (!json_is_text(value))
        return "must not contain a NUL character";
    return NULL;
}

int field_bool(const json_t *object, const char *name, bool *ret, struct error *err)
{
    const json_t *value = json_given(object, name);
    if (!value)
        return 0;
    if (!json_is_boolean(value))
        return error_set(err, EINVAL, "%s must be true or false", name);
    *ret = json_is_true(value);
    return 0;
}

int field_text(const json_t *object, const char *name, const char **ret, struct error *err)
{
    const json_t *value = json_given(object, name);
    if (!value)
        return 0;
    const char *fault = text_fault(value);
    if (fault)
        return error_set(err, EINVAL, "%s %s", name, fault);
    *ret = json_string_value(value);
    return 0;
}

int field_bytes(const json_t *object, const char *name, const void **ret, size_t *ret_len,
                struct error *err)
{
    const json_t *value = json_given(object, name);
    if (!value)
        return 0;
    if (!json_is_string(value))
        return error_set(err, EINVAL, "%s must be a string", name);
    *ret = json_string_value(value);
    *ret_len = json_string_length(value);
    return 0;
}

int field_count(const json_t *object, const char *name, uint64_t max, uint64_t *ret,
                struct error *err)
{
    const json_t *value = json_given(object, name);
    if (!value)
        return 0;
    double number = json_number_value(value);
    if (!json_is_number(value) || number < 0 || number > (double)max)
        return error_set(err, EINVAL, "%s must be a number from 0 to %" PRIu64, name, max);
    uint64_t whole = (uint64_t)number;
    *ret = whole + ((double)whole < number);
    return 0;
}

int field_text_list(const json_t *object, const char *name, const char ***ret, struct error *err)
{
    const json_t *array = json_given(object, name);
    if (!array)
        return 0;
    if (!json_is_array(array))
        return error_set(err, EINVAL, "%s must be an array of strings", name);
    cleanup(mem_done) const char **list = calloc(json_array_size(array) + 1, sizeof(*list));
    if (!list)
        return error_memory(err);

    size_t i;
    const json_t *item;
    json_array_foreach(array, i, item) {
        const char *fault = text_fault(item);
        if (fault)
            return error_set(err, EINVAL, "%s[%zu] %s", name, i, fault);
        list[i] = json_string_value(item);
    }
    *ret = take_ptr(&list);
    return 0;
}

int field_strings(const json_t *object, const char *name, const json_t **ret, struct error *err)
{
    json_t *strings = json_given(object, name);
    if (!strings)
        return 0;
    if (!json_is_object(strings))
        return error_set(err, EINVAL, "%s must be an object of strings", name);
    const char *key;
    const json_t *value;
    json_object_foreach(strings, key, value) {
        if (*key == '\0' || strchr(key, '='))
            return error_set(err, EINVAL, "%s: \"%s\" cannot be a name", name, key);
        const char *fault = text_fault(value);
        if (fault)
            return error_set(err, EINVAL, "%s.%s %s", name, key, fault);
    }
    *ret = strings;
    return 0;
}

int field_environment(const json_t *object, const char *name, const char ***ret, struct error *err)
{
    const json_t *checked = NULL;
    if (field_strings(object, name, &checked, err) < 0)
        return error_code(err);
    if (!checked)
        return 0;
    json_t *variables = (json_t *)checked; /* jansson's loops take nothing const */
    const char *key;
    const json_t *value;
    size_t text_size = 0;
    json_object_foreach(variables, key, value)
        text_size += strlen(key) + json_string_length(value) + sizeof("=");

    /* The text follows the pointers, in one allocation. */
    size_t slots = json_object_size(variables) + 1;
    const char **list = malloc(slots * sizeof(*list) + text_size);
    if (!list)
        return error_memory(err);
    *ret = list;
    char *text = (char *)(list + slots);
    json_object_foreach(variables, key, value) {
        *list++ = text;
        text = stpcpy(stpcpy(stpcpy(text, key), "="), json_string_value(value)) + 1;
    }
    *list = NULL;
    return 0;
}
