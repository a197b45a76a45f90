#include "repair/reply.h"

#include "base/text.h"

#define FALSE_STARTS_MAX 200 /* each may read the whole reply */
#define BOM "\xef\xbb\xbf"

/* Reasoning models served plainly think aloud first, drafts and all. */
static const char *after_thinking(const char *text)
{
    const char *end = text_after(text + strspn(text, " \t\r\n"), "<think>");
    end = end ? strstr(end, "</think>") : NULL;
    return end ? end : text;
}

static int find_object(const char *text, size_t len, json_t **ret, struct error *err)
{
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
        if (json_object_get(object, "files")) {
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
    return error_set(err, EBADMSG, "the reply holds no JSON object with \"files\"");
}

/* Models drop these, and the diff would then touch every line. */
static void restore_style(struct buf *out, const char *old, const char *new)
{
    const char *newline = strchr(old, '\n');
    bool crlf = newline && newline > old && newline[-1] == '\r' && !strchr(new, '\r');
    if (text_after(old, BOM) && !text_after(new, BOM))
        buf_adds(out, BOM);
    for (; *new; new ++) {
        if (crlf && *new == '\n')
            buf_addc(out, '\r');
        buf_addc(out, *new);
    }
}

static int add_file(const struct task *task, const char *name, const json_t *content,
                    struct files *changes, struct error *err)
{
    if (!name || !json_is_string(content))
        return error_set(err, EBADMSG, "\"files\" must give each path's whole content as a string");
    char path[PATH_MAX];
    const struct file *old = path_tidy(name, path) ? task_patchable(task, path) : NULL;
    if (!old)
        return error_set(err, EBADMSG, "%.200s is not a patchable file", name);
    if (files_find(changes, path))
        return error_set(err, EBADMSG, "%s is given twice", path);
    cleanup(buf_done) struct buf text = { .limit = PATCHABLE_SIZE_MAX };
    restore_style(&text, old->data, json_string_value(content));
    if (text.error)
        return error_set(err, EBADMSG, "%s is over %zu MiB", path, PATCHABLE_SIZE_MAX / MIB);
    return files_put(changes, path, buf_str(&text), text.len, err);
}

int reply_parse(const struct task *task, const char *text, size_t len, struct attempt *attempt,
                struct error *err)
{
    cleanup(json_done) json_t *object = NULL;
    if (find_object(text, len, &object, err) < 0)
        return error_code(err);
    json_t *files = json_object_get(object, "files"), *item;
    const char *path;
    size_t i;
    json_object_foreach(files, path, item)
        if (add_file(task, path, item, &attempt->changes, err) < 0)
            return error_code(err);
    json_array_foreach(files, i, item)
        if (add_file(task, json_string_value(json_object_get(item, "path")),
                     json_object_get(item, "content"), &attempt->changes, err) < 0)
            return error_code(err);
    if (!attempt->changes.count)
        return error_set(err, EBADMSG, "\"files\" holds no file");

    const char *summary = json_string_value(json_object_get(object, "summary"));
    text_copy(attempt->summary, sizeof(attempt->summary), summary ? summary : "");
    return 0;
}
