/* The built-in tools, with their replies as the lines that a shell's tools would print. */
#include "base/text.h"
#include "toolkit/use.h"

#define IMAGE_FILE_MAX (2 * MIB) /* the most that one read gives */

static int call(struct use *use, json_t **ret, struct error *err)
{
    return tool_call(use->sandbox, tool_named(use->offer->name), use->arguments, ret, err);
}

int use_builtin(struct use *use, struct error *err)
{
    cleanup(json_done) json_t *reply = NULL;
    cleanup(buf_done) struct buf text = { .limit = ANSWER_TEXT_MAX };
    if (call(use, &reply, err) < 0)
        return error_code(err);
    json_object_del(reply, "runtime");
    json_write(&text, reply, 0);
    excerpt_add(&use->output, buf_str(&text), text.len);
    return buf_check(&text, err);
}

/* NULL unless the file is named as an image. `ret_start` is how its base64 then begins. */
static const char *image_type(const char *path, const char **ret_start)
{
    static const struct {
        const char *ending, *type, *start;
    } kinds[] = {
        { ".png", "image/png", "iVBORw0K" }, { ".jpg", "image/jpeg", "/9j/" },
        { ".jpeg", "image/jpeg", "/9j/" },   { ".gif", "image/gif", "R0lGOD" },
        { ".webp", "image/webp", "UklGR" },
    };
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < ARRAY_LEN(kinds); i++) {
        *ret_start = kinds[i].start;
        if (strcasecmp(ending, kinds[i].ending) == 0)
            return kinds[i].type;
    }
    return NULL;
}

static int read_image(struct use *use, const char *type, const char *start, struct error *err)
{
    cleanup(json_done) json_t *reply = NULL;
    json_t *whole = json_pack("{s:s, s:i}", "encoding", "base64", "max_bytes", (int)IMAGE_FILE_MAX);
    if (json_object_update_new(use->arguments, whole) < 0)
        return error_memory(err);
    if (call(use, &reply, err) < 0)
        return error_code(err);
    if (json_flag(reply, "truncated"))
        return error_set(err, EFBIG, "the image is over %zu MiB: make a smaller copy",
                         IMAGE_FILE_MAX / MIB);
    if (!text_after(json_text(reply, "content"), start))
        return error_set(err, EILSEQ, "the file is not the %s that its name says", type);
    use_add_image(use, type, json_text(reply, "content"));
    return 0;
}

int use_read(struct use *use, struct error *err)
{
    const char *start = NULL, *type = image_type(use_text(use, "path"), &start);
    bool as_text = streq(use_text(use, "encoding"), "utf-8");
    if (type && as_text)
        return read_image(use, type, start, err);
    int64_t page = as_text ? READ_BYTES_MAX : READ_BYTES_MAX / 4 * 3;
    json_integer_set(json_object_get(use->arguments, "max_bytes"),
                     MIN(page, use_number(use, "max_bytes")));
    cleanup(json_done) json_t *reply = NULL;
    if (call(use, &reply, err) < 0)
        return error_code(err);
    excerpt_adds(&use->output, json_text(reply, "content"));
    if (json_flag(reply, "truncated"))
        use_remark(use, "[the file has %lld bytes; to go on, read with offset %lld]",
                   json_int(reply, "size"), json_int(reply, "next_offset"));
    return 0;
}

static void remark_on_walk(struct use *use, const json_t *reply)
{
    if (use->output.total == 0)
        use_remark(use, "[nothing found]");
    if (json_flag(reply, "truncated"))
        use_remark(use, "[there may be more: narrow the search]");
    if (json_int(reply, "skipped_count"))
        use_remark(use, "[%lld paths could not be looked into]", json_int(reply, "skipped_count"));
}

static void add_line(struct use *use, const char *first, const char *second, const char *third)
{
    const char *const parts[] = { first, second, third, "\n" };
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        excerpt_adds(&use->output, parts[i] ? parts[i] : "");
}

static void add_context(struct use *use, const char *path, const json_t *lines, long long first)
{
    for (size_t i = 0; i < json_array_size(lines); i++) {
        char place[32];
        text_format(place, sizeof(place), "-%llu-", (unsigned long long)first + i);
        add_line(use, path, place, json_string_value(json_array_get(lines, i)));
    }
}

int use_grep(struct use *use, struct error *err)
{
    cleanup(json_done) json_t *reply = NULL;
    if (call(use, &reply, err) < 0)
        return error_code(err);
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(reply, "files"), i, item)
        add_line(use, json_string_value(item), NULL, NULL);
    json_array_foreach(json_object_get(reply, "matches"), i, item) {
        const char *path = json_text(item, "path");
        const json_t *before = json_object_get(item, "before");
        long long line = (uint32_t)json_int(item, "line");
        char place[32];
        text_format(place, sizeof(place), ":%lld:", line);
        add_context(use, path, before, line - (long long)json_array_size(before));
        add_line(use, path, place, json_text(item, "text"));
        add_context(use, path, json_object_get(item, "after"), line + 1);
    }
    remark_on_walk(use, reply);
    return 0;
}

int use_list(struct use *use, struct error *err)
{
    cleanup(json_done) json_t *reply = NULL;
    if (call(use, &reply, err) < 0)
        return error_code(err);
    size_t i;
    json_t *entry;
    json_array_foreach(json_object_get(reply, "entries"), i, entry) {
        const char *path = json_text(entry, "path"), *target = json_text(entry, "target");
        char size[48] = "";
        if (json_object_get(entry, "size"))
            text_format(size, sizeof(size), " (%lld bytes)", json_int(entry, "size"));
        if (streq(json_text(entry, "type"), "directory"))
            add_line(use, path, "/", NULL);
        else
            add_line(use, path, *target ? " -> " : size, target);
    }
    remark_on_walk(use, reply);
    return 0;
}
