#include "repair/model/reply.h"

#include "base/text.h"
#include "repair/model/edits.h"

#define FALSE_STARTS_MAX 200 /* each may read the whole reply */

/* Reasoning models served plainly think aloud first, drafts and all. */
static const char *after_thinking(const char *text)
{
    const char *end = text_after(text + strspn(text, " \t\r\n"), "<think>");
    end = end ? strstr(end, "</think>") : NULL;
    return end ? end + strlen("</think>") : text;
}

/* As json_count_values(), but with those in strings: a quote in the prose may open none. */
static size_t most_values(const char *text, size_t len)
{
    size_t count = 0;
    for (size_t i = 0; i < len; i++)
        count += text[i] == ',' || text[i] == '[' || text[i] == '{';
    return count;
}

static int find_object(const char *text, size_t len, json_t **ret, struct error *err)
{
    if (most_values(text, len) > JSON_VALUES_MAX)
        return error_set(err, EBADMSG, "the reply may have over %d JSON values", JSON_VALUES_MAX);
    cleanup(json_done) json_t *found = NULL;
    json_error_t furthest = { 0 };
    const char *end = text + len, *at = after_thinking(text);
    for (int misses = 0; misses < FALSE_STARTS_MAX && (at = memchr(at, '{', (size_t)(end - at)));) {
        if (at[1 + strspn(at + 1, " \t\r\n")] != '"') {
            at++;
            continue;
        }
        json_error_t why;
        cleanup(json_done) json_t *object = json_loadb(
            at, (size_t)(end - at), JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &why);
        at += object ? why.position : 1;
        misses += !object;
        if (!object && why.position > furthest.position)
            furthest = why;
        if (json_object_get(object, "files") || json_object_get(object, "edits")) {
            json_decref(found);
            found = take_ptr(&object);
        }
    }
    if (found) {
        *ret = take_ptr(&found);
        return 0;
    }
    if (furthest.position)
        return error_set(err, EBADMSG, "the reply is not valid JSON: %s", furthest.text);
    return error_set(err, EBADMSG, "the reply holds no JSON object with \"edits\" or \"files\"");
}

static int add_file(const struct task *task, const char *name, const json_t *content,
                    struct files *changes, struct error *err)
{
    if (!name || !json_is_string(content))
        return error_set(err, EBADMSG, "\"files\" must give each path's whole content as a string");
    return edit_whole(task, name, json_string_value(content), changes, err);
}

static int add_edit(const struct task *task, json_t *edit, struct files *changes, struct error *err)
{
    const char *name, *search, *replace;
    if (json_unpack(edit, "{ssssss}", "path", &name, "search", &search, "replace", &replace) < 0)
        return error_set(err, EBADMSG,
                         "each edit needs a path, a search and a replace, as strings");
    return edit_replace(task, name, search, replace, changes, err);
}

static int apply_object(const struct task *task, const json_t *object, struct files *changes,
                        struct error *err)
{
    json_t *files = json_object_get(object, "files"), *edits = json_object_get(object, "edits");
    if (json_array_size(edits) + json_array_size(files) + json_object_size(files) > EDITS_MAX)
        return error_set(err, EBADMSG, "the reply has over %d edits", EDITS_MAX);
    const char *path;
    json_t *item;
    size_t i;
    json_object_foreach(files, path, item)
        if (add_file(task, path, item, changes, err) < 0)
            return error_code(err);
    json_array_foreach(files, i, item)
        if (add_file(task, json_string_value(json_object_get(item, "path")),
                     json_object_get(item, "content"), changes, err) < 0)
            return error_code(err);
    json_array_foreach(edits, i, item)
        if (add_edit(task, item, changes, err) < 0)
            return error_code(err);
    return changes->count ? 0 : error_set(err, EBADMSG, "the reply changes no file");
}

int reply_parse(const struct task *task, const char *text, size_t len, struct attempt *attempt,
                struct error *err)
{
    int blocks = edit_blocks(task, after_thinking(text), &attempt->changes, err);
    if (blocks)
        return MIN(blocks, 0);
    cleanup(json_done) json_t *object = NULL;
    if (find_object(text, len, &object, err) < 0 ||
        apply_object(task, object, &attempt->changes, err) < 0)
        return error_code(err);
    text_copy(attempt->summary, sizeof(attempt->summary), json_text(object, "summary"));
    return 0;
}
