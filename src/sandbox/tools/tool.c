/* What follows from a tool's description: its checks and its schema. */
#include "sandbox/tools/tool.h"

#include "base/text.h"

#include <inttypes.h>

#define TEXTS_MAX 1024

const struct tool *tool_named(const char *name)
{
    for (const struct tool *tool = tool_list; tool->name; tool++)
        if (streq(tool->name, name))
            return tool;
    return NULL;
}

static bool is_required(const struct tool_param *param)
{
    return param->fallback && streq(param->fallback, PARAM_REQUIRED);
}

static json_t *fallback_of(const struct tool_param *param)
{
    return json_loads(param->fallback, JSON_DECODE_ANY, NULL);
}

static int check_choice(const struct tool_param *param, const char *text, struct error *err)
{
    cleanup(buf_done) struct buf list = { .limit = ERROR_MESSAGE_MAX };
    for (const char *const *choice = param->choices; *choice; choice++) {
        if (streq(*choice, text))
            return 0;
        buf_addf(&list, "%s%s", list.len ? ", " : "", *choice);
    }
    return error_set(err, EINVAL, "%s must be one of: %s", param->name, buf_str(&list));
}

static int check_text(const struct tool_param *param, const json_t *value, struct error *err)
{
    const char *name = param->name, *text = json_string_value(value);
    size_t len = json_string_length(value);
    if (param->type == PARAM_MODE &&
        (len < 3 || len > 4 || strspn(text, "01234567") != len || strspn(text, "0") == len))
        return error_set(err, EINVAL, "%s must be a string of octal digits, such as \"0755\"",
                         name);
    if (!text)
        return error_set(err, EINVAL, "%s must be a string%s", name,
                         param->type == PARAM_TEXTS ? ", or an array of strings" : "");
    if (param->type == PARAM_BYTES)
        return 0;
    if (len == 0 || strlen(text) != len)
        return error_set(err, EINVAL, "%s must not %s", name,
                         len ? "hold a NUL character" : "be empty");
    if (param->type == PARAM_WORD && *text == '-')
        return error_set(err, EINVAL, "%s must not start with \"-\"", name);
    return param->type == PARAM_CHOICE ? check_choice(param, text, err) : 0;
}

static int check_value(const struct tool_param *param, const json_t *value, struct error *err)
{
    if (param->type == PARAM_FLAG)
        return json_is_boolean(value)
                   ? 0
                   : error_set(err, EINVAL, "%s must be true or false", param->name);
    if (param->type == PARAM_NUMBER) {
        double number = json_number_value(value);
        if (json_is_number(value) && number >= (double)param->min && number <= (double)param->max &&
            (double)(int64_t)number == number)
            return 0;
        return error_set(err, EINVAL, "%s must be a whole number from %" PRId64 " to %" PRId64,
                         param->name, param->min, param->max);
    }
    if (param->type != PARAM_TEXTS || !json_is_array(value))
        return check_text(param, value, err);
    if (json_array_size(value) > TEXTS_MAX)
        return error_set(err, EINVAL, "%s has more than %d items", param->name, TEXTS_MAX);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (check_text(param, json_array_get(value, i), err) < 0)
            return error_code(err);
    return 0;
}

/* The one form in which runners see a value. */
static json_t *normal_form(const struct tool_param *param, json_t *value)
{
    if (param->type == PARAM_NUMBER)
        return json_integer((json_int_t)json_number_value(value));
    if (param->type == PARAM_TEXTS && json_is_string(value))
        return json_pack("[O]", value);
    return json_incref(value);
}

static int check_known(const struct tool *tool, const char *name, struct error *err)
{
    for (const struct tool_param *param = tool->params; param->name; param++)
        if (streq(param->name, name))
            return 0;
    cleanup(buf_done) struct buf list = { .limit = ERROR_MESSAGE_MAX };
    for (const struct tool_param *param = tool->params; param->name; param++)
        buf_addf(&list, "%s%s", list.len ? ", " : "", param->name);
    return error_set(err, EINVAL, "unknown field \"%.64s\": %s takes %s", name, tool->name,
                     buf_str(&list));
}

int tool_check(const struct tool *tool, const json_t *request, json_t **ret, struct error *err)
{
    if (!json_is_object(request))
        return error_set(err, EINVAL, "the request must be a JSON object");
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)request, name, value)
        if (check_known(tool, name, err) < 0)
            return error_code(err);

    cleanup(json_done) json_t *checked = json_object();
    for (const struct tool_param *param = tool->params; param->name; param++) {
        value = json_object_get(request, param->name);
        bool given = value && !json_is_null(value);
        if (!given && is_required(param))
            return error_set(err, EINVAL, "%s is required", param->name);
        if (given && check_value(param, value, err) < 0)
            return error_code(err);
        if ((given || param->fallback) &&
            json_object_set_new(checked, param->name,
                                given ? normal_form(param, value) : fallback_of(param)) < 0)
            return error_memory(err);
    }
    *ret = take_ptr(&checked);
    return 0;
}

int tool_call(struct sandbox *sandbox, const struct tool *tool, const json_t *request, json_t **ret,
              struct error *err)
{
    if (!tool->run)
        return error_set(err, EINVAL, "%s gives a stream, not a reply", tool->name);
    cleanup(json_done) json_t *checked = NULL;
    cleanup(json_done) json_t *reply = NULL;
    if (tool_check(tool, request, &checked, err) < 0 ||
        tool->run(sandbox, tool, checked, &reply, err) < 0)
        return error_code(err);
    if (json_object_set_new(reply, "runtime", json_string(tool->runtime)) < 0)
        return error_memory(err);
    *ret = take_ptr(&reply);
    return 0;
}

static json_t *choice_schema(const struct tool_param *param)
{
    cleanup(json_done) json_t *list = json_array();
    for (const char *const *choice = param->choices; *choice; choice++)
        if (json_array_append_new(list, json_string(*choice)) < 0)
            return NULL;
    return json_pack("{s:s, s:O}", "type", "string", "enum", list);
}

static json_t *type_schema(const struct tool_param *param)
{
    switch (param->type) {
    case PARAM_CHOICE:
        return choice_schema(param);
    case PARAM_MODE:
        return json_pack("{s:s, s:s}", "type", "string", "pattern", "^[0-7]{3,4}$");
    case PARAM_TEXTS:
        return json_pack("{s:s, s:{s:s}}", "type", "array", "items", "type", "string");
    case PARAM_FLAG:
        return json_pack("{s:s}", "type", "boolean");
    case PARAM_NUMBER:
        return json_pack("{s:s, s:I, s:I}", "type", "integer", "minimum", (json_int_t)param->min,
                         "maximum", (json_int_t)param->max);
    default:
        return json_pack("{s:s}", "type", "string");
    }
}

json_t *tool_schema(const struct tool *tool)
{
    cleanup(json_done) json_t *properties = json_object();
    cleanup(json_done) json_t *required = json_array();
    for (const struct tool_param *param = tool->params; param->name; param++) {
        json_t *schema = type_schema(param);
        if (json_object_set_new(properties, param->name, schema) < 0 ||
            json_object_set_new(schema, "description", json_string(param->about)) < 0)
            return NULL;
        if (param->fallback &&
            (is_required(param) ? json_array_append_new(required, json_string(param->name))
                                : json_object_set_new(schema, "default", fallback_of(param))) < 0)
            return NULL;
    }
    return json_pack("{s:s, s:O, s:O, s:b}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
}
