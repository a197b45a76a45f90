#include "gateway/model_call.h"

#include "base/text.h"
#include "gateway/model_hosted.h"

#define VALUE_BYTES 256      /* of an empty object, parsed */
#define THINKING_MIN 1024    /* Anthropic's least budget_tokens */
#define RESPONSES_CAP_MIN 16 /* OpenAI's least max_output_tokens */

/* The first is the one to insert. */
static const char *const cap_names[][3] = {
    [MODEL_MESSAGES] = { "max_tokens" },
    [MODEL_COUNT_TOKENS] = { NULL },
    [MODEL_CHAT] = { "max_completion_tokens", "max_tokens" },
    [MODEL_RESPONSES] = { "max_output_tokens" },
};

size_t model_call_weight(const char *text, size_t len)
{
    return MODEL_COPIES * len +
           VALUE_BYTES * MIN(json_count_values(text, len), MODEL_REQUEST_VALUES_MAX);
}

/* Some compatible servers fold case, and would take "Model" for "model". */
static int check_names(json_t *body, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach(body, name, value)
        if (name[strspn(name, LOWERCASE DIGITS "_")] != '\0')
            return error_set(err, EINVAL, "\"%.64s\" is not a parameter: they are in lower case",
                             name);
    return 0;
}

static int parse(const char *text, size_t len, json_t **ret, struct error *err)
{
    if (json_count_values(text, len) > MODEL_REQUEST_VALUES_MAX)
        return error_set(err, EINVAL, "the request has more than %d JSON values",
                         MODEL_REQUEST_VALUES_MAX);
    json_error_t why;
    *ret = json_loadb(text, len, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &why);
    if (!*ret)
        return error_set(err, EINVAL, "the request is not valid JSON: %s", why.text);
    if (!json_is_object(*ret))
        return error_set(err, EINVAL, "the request must be a JSON object");
    return check_names(*ret, err);
}

bool model_name_matches(const char *pattern, const char *name)
{
    size_t fixed = strcspn(pattern, "*");
    return pattern[fixed] ? strncmp(pattern, name, fixed) == 0 : streq(pattern, name);
}

static int find_bound(const struct model_rules *rules, struct model_call *call, int64_t *ret,
                      struct error *err)
{
    call->model = model_word(call->body, "model");
    if (!*call->model)
        return error_set(err, EINVAL, "model must be a model's name");
    cleanup(buf_done) struct buf listed = { .limit = ERROR_MESSAGE_MAX / 2 };
    const char *pattern;
    json_t *bound;
    json_object_foreach(rules->models, pattern, bound) {
        if (model_name_matches(pattern, call->model)) {
            *ret = json_integer_value(bound);
            return 0;
        }
        buf_addf(&listed, "%s%s", listed.len ? ", " : "", pattern);
    }
    return error_set(err, EPERM, "the model \"%.200s\" is not allowed here; these are: %s",
                     call->model, buf_str(&listed));
}

/* Returns whether it is there. */
static int read_count(const json_t *object, const char *name, int64_t min, int64_t *ret,
                      struct error *err)
{
    const json_t *value = json_given(object, name);
    if (!value)
        return 0;
    if (!json_is_integer(value) || json_integer_value(value) < min)
        return error_set(err, EINVAL, "%s must be a whole number, %lld or more", name,
                         (long long)min);
    *ret = json_integer_value(value);
    return 1;
}

static int read_choices(struct model_call *call, int64_t bound, struct error *err)
{
    if (read_count(call->body, "n", 1, &call->choices, err) < 0)
        return error_code(err);
    int64_t most = call->route == MODEL_CHAT ? MIN(MODEL_CHOICES_MAX, bound) : 1;
    if (call->choices > most)
        return error_set(err, EINVAL, "n must be at most %lld", (long long)most);
    return 0;
}

/* The bound is on all choices together. */
static int read_cap(struct model_call *call, int64_t bound, bool strict, struct error *err)
{
    const char *const *names = cap_names[call->route];
    int64_t each = bound / call->choices;
    bool given = false;
    call->cap = each;
    for (const char *const *name = names; *name; name++) {
        int64_t asked = each;
        /* To Anthropic 0 means "only fill the cache"; to others it may mean "no limit". */
        int found = read_count(call->body, *name, call->route != MODEL_MESSAGES, &asked, err);
        if (found < 0)
            return found;
        if (strict && asked > each)
            return error_set(err, EPERM, "%s must be at most %lld here", *name, (long long)each);
        given |= found;
        call->cap = MIN(call->cap, asked);
    }
    if (strict && !given)
        return error_set(err, EPERM, "%s is required here, and must be at most %lld", names[0],
                         (long long)each);
    call->least_cap = MIN(call->cap, call->route == MODEL_RESPONSES ? RESPONSES_CAP_MIN : 1);
    return 0;
}

/* A chat stream tells its usage only if asked. */
static int ask_for_usage(struct model_call *call, struct error *err)
{
    const json_t *stream = json_given(call->body, "stream");
    if (stream && !json_is_boolean(stream))
        return error_set(err, EINVAL, "stream must be true or false");
    if (call->route != MODEL_CHAT || !json_is_true(stream))
        return 0;
    json_t *options = json_given(call->body, "stream_options");
    if (options && !json_is_object(options))
        return error_set(err, EINVAL, "stream_options must be an object");
    call->usage_was_not_asked = !json_flag(options, "include_usage");
    int r = options ? json_object_set_new(options, "include_usage", json_true())
                    : json_object_set_new(call->body, "stream_options",
                                          json_pack("{s:b}", "include_usage", true));
    return r < 0 ? error_memory(err) : 0;
}

int model_call_read(enum model_route route, const struct model_rules *rules, const char *text,
                    size_t len, struct model_call *ret, struct error *err)
{
    cleanup(model_call_done) struct model_call call = {
        .route = route,
        .input = (int64_t)len, /* no token is shorter than a byte */
        .choices = 1,
    };
    int64_t bound = 0;
    if (parse(text, len, &call.body, err) < 0 || find_bound(rules, &call, &bound, err) < 0 ||
        model_refuse_hosted(&call, err) < 0)
        return error_code(err);
    if (route != MODEL_COUNT_TOKENS &&
        (read_choices(&call, bound, err) < 0 || read_cap(&call, bound, rules->strict, err) < 0 ||
         ask_for_usage(&call, err) < 0))
        return error_code(err);
    *ret = call;
    call.body = NULL;
    return 0;
}

static int set_cap(json_t *body, const char *const *names, int64_t cap)
{
    bool set = false;
    for (const char *const *name = names; *name; name++) {
        if (!json_given(body, *name) || cap == MODEL_NO_CAP) {
            json_object_del(body, *name); /* a null might outrank the other name */
            continue;
        }
        if (json_object_set_new(body, *name, json_integer(cap)) < 0)
            return -1;
        set = true;
    }
    return set || !names[0] || cap == MODEL_NO_CAP
               ? 0
               : json_object_set_new(body, names[0], json_integer(cap));
}

/* Anthropic wants the thinking budget below the cap. */
static int fit_thinking(json_t *body, int64_t cap)
{
    json_t *thinking = json_object_get(body, "thinking");
    json_t *budget = json_object_get(thinking, "budget_tokens");
    if (!json_is_integer(budget) || json_integer_value(budget) < cap)
        return 0;
    if (cap > THINKING_MIN)
        return json_integer_set(budget, cap - 1);

    /* No room to think; and an edit that clears thoughts is refused without them. */
    json_t *edits = json_object_get(json_object_get(body, "context_management"), "edits");
    for (size_t i = json_array_size(edits); i-- > 0;)
        if (text_after(model_word(json_array_get(edits, i), "type"), "clear_thinking_"))
            json_array_remove(edits, i);
    return json_object_set_new(body, "thinking", json_pack("{s:s}", "type", "disabled"));
}

int model_call_write(struct model_call *call, int64_t cap, struct buf *out, struct error *err)
{
    json_t *body = call->body;
    if (set_cap(body, cap_names[call->route], cap) < 0 ||
        (call->route == MODEL_MESSAGES && fit_thinking(body, cap) < 0))
        return error_memory(err);
    json_write(out, body, 0);
    return buf_check(out, err);
}

void model_call_done(struct model_call *call)
{
    json_done(&call->body);
}
