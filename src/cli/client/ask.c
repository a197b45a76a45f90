#include "cli/client/ask.h"

#include "base/text.h"
#include "cli/client/connect.h"
#include "cli/output.h"

#define PAGE_SIZE 1000

int ask_failed(const struct invocation *in, int status, const struct error *err)
{
    return err->code == EINVAL ? usage_error(in->command, "%s", err->message)
                               : command_failed(status, err->message);
}

int ask_and_show(const struct invocation *in, question *ask, void (*show)(const json_t *answer))
{
    struct endpoint server;
    struct error err;
    cleanup(json_done) json_t *answer = NULL;
    if (connection_find_lasting(&server, &err) < 0 || ask(&server, in, &answer, &err) < 0)
        return ask_failed(in, EXIT_FAILURE, &err);
    if (flag_value(in, "--json"))
        print_json(answer);
    else if (show)
        show(answer);
    return output_finish(EXIT_SUCCESS);
}

int ask_for_sandbox(const struct invocation *in, struct endpoint *server, struct remote *ret,
                    struct error *err)
{
    if (connection_find_lasting(server, err) < 0 ||
        remote_find(server, in->operands[0], ret, err) < 0)
        return error_code(err);
    ret->session = flag_value(in, "--session");
    return 0;
}

static const char *flag_name(const struct invocation *in, int flag)
{
    return in->command->flags[flag].name;
}

int set_text(json_t *object, const char *key, const struct invocation *in, int flag,
             struct error *err)
{
    if (in->values[flag] && json_object_set_new(object, key, json_string(in->values[flag])) < 0)
        return error_set(err, EINVAL, "%s must be UTF-8", flag_name(in, flag));
    return 0;
}

int set_seconds(json_t *object, const char *key, const struct invocation *in, int flag,
                struct error *err)
{
    uint64_t seconds;
    if (!in->values[flag])
        return 0;
    if (!text_to_u64(in->values[flag], INT32_MAX, &seconds))
        return error_set(err, EINVAL, "%s takes whole seconds, not %s", flag_name(in, flag),
                         in->values[flag]);
    return json_object_set_new(object, key, json_integer((json_int_t)seconds)) < 0
               ? error_memory(err)
               : 0;
}

int set_count(json_t *object, const char *key, const struct invocation *in, int flag,
              struct error *err)
{
    uint64_t count;
    if (!in->values[flag])
        return 0;
    if (!text_to_u64(in->values[flag], INT64_MAX, &count))
        return error_set(err, EINVAL, "%s takes a whole number, not %s",
                         in->command->flags[flag].name, in->values[flag]);
    return json_object_set_new(object, key, json_integer((json_int_t)count)) < 0 ? error_memory(err)
                                                                                 : 0;
}

int set_pairs(json_t *object, const char *key, const struct invocation *in, int flag, bool inherits,
              struct error *err)
{
    if (!in->repeated[flag])
        return 0;
    cleanup(json_done) json_t *pairs = json_object();
    for (const char **pair = in->repeated[flag]; *pair; pair++) {
        size_t len = strcspn(*pair, "=");
        const char *value = (*pair)[len] ? *pair + len + 1 : inherits ? getenv(*pair) : NULL;
        if (!value || len == 0)
            return error_set(err, EINVAL, "%s %.*s: give %s", flag_name(in, flag), (int)len, *pair,
                             in->command->flags[flag].value);
        if (json_object_setn_new(pairs, *pair, len, json_string(value)) < 0)
            return error_set(err, EINVAL, "%s must be UTF-8", flag_name(in, flag));
    }
    return json_object_set(object, key, pairs) < 0 ? error_memory(err) : 0;
}

int set_list(json_t *object, const char *key, const char **texts, struct error *err)
{
    if (!texts)
        return 0;
    cleanup(json_done) json_t *list = json_array();
    for (; *texts; texts++)
        if (json_array_append_new(list, json_string(*texts)) < 0)
            return error_set(err, EINVAL, "%s must be UTF-8", key);
    return json_object_set(object, key, list) < 0 ? error_memory(err) : 0;
}

void query_add(struct buf *url, const char *name, const char *value)
{
    if (!value)
        return;
    buf_addc(url, strchr(buf_str(url), '?') ? '&' : '?');
    text_add_percent_encoded(url, name);
    buf_addc(url, '=');
    text_add_percent_encoded(url, value);
}

int ask_all_pages(const struct endpoint *server, const char *path, const char *key, json_t *filters,
                  json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *all = json_array(), *page = NULL;
    const char *cursor = NULL, *name;
    do {
        cleanup(buf_done) struct buf url = { .limit = REMOTE_URL_MAX };
        json_t *value;
        buf_addf(&url, "%s?limit=%d", path, PAGE_SIZE);
        query_add(&url, "cursor", cursor);
        json_object_foreach(filters, name, value)
            query_add(&url, name, json_string_value(value));
        if (url.error)
            return error_set(err, EINVAL, "the filters are too long");
        json_done(&page);
        if (call_json(server, &(struct call_request){ "GET", url.data }, &page, err) < 0)
            return error_code(err);
        if (json_array_extend(all, json_object_get(page, key)) < 0)
            return error_set(err, EPROTO, "the server gave no list of %s", key);
        cursor = json_string_value(json_object_get(page, "next_cursor"));
    } while (cursor);
    *ret = take_ptr(&all);
    return 0;
}

int ask_for_list(const struct endpoint *server, const char *path, const char *key, json_t *filters,
                 json_t **ret, struct error *err)
{
    json_t *all = NULL;
    if (ask_all_pages(server, path, key, filters, &all, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:o}", key, all);
    return *ret ? 0 : error_memory(err);
}

void show_id(const json_t *answer)
{
    print_line(json_text(answer, "id"));
}

void show_deleted(const json_t *answer)
{
    size_t i;
    const json_t *id;
    json_array_foreach(json_object_get(answer, "deleted"), i, id)
        print_line(json_string_value(id));
}
