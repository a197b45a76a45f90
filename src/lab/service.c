/* "My repair service": the embedded source, and after it, in a gzip member of its own, defaults/.
 * What goes there is listed by what may be shown, so that nothing withheld can slip in. */
#include "lab/internal.h"

#include "archive/tar.h"
#include "base/text.h"

#define ZLIB_CONST
#include <zlib.h>

#define DEFAULTS SOURCE_ROOT "/defaults/"
#define ARCHIVE_MAX (3 * LAB_APP_SIZE_MAX)
#define GZIP_WINDOW (MAX_WBITS + 16)

/* What YAML refuses in a file, or takes for the end of a line. */
static bool needs_escape(uint32_t point)
{
    return point < ' ' || (point >= 0x7f && point < 0xa0) || point == 0x2028 || point == 0x2029 ||
           point == 0xfeff || point == 0xfffe || point == 0xffff;
}

static void add_quoted(struct buf *out, const char *text)
{
    buf_addc(out, '"');
    for (const char *end = text + strlen(text); text < end;) {
        int len = MAX(1, utf8_char_len(text, (size_t)(end - text)));
        uint32_t point = (uint8_t)*text & (len == 1 ? 0xffU : 0x7fU >> len);
        for (int i = 1; i < len; i++)
            point = point << 6 | ((uint8_t)text[i] & 0x3f);
        if (point == '\n')
            buf_adds(out, "\\n");
        else if (needs_escape(point))
            buf_addf(out, "\\u%04x", point);
        else
            buf_addf(out, "%s%.*s", point == '"' || point == '\\' ? "\\" : "", len, text);
        text += len;
    }
    buf_addc(out, '"');
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by YAML_DEPTH_MAX */
static void add_yaml(struct buf *out, const struct yaml *node)
{
    static const char bare[] = ALPHANUMERIC "_./+-";
    if (node->kind == YAML_NULL) {
        buf_adds(out, "null");
    } else if (node->kind != YAML_TEXT) {
        buf_addc(out, node->kind == YAML_MAP ? '{' : '[');
        for (size_t i = 0; i < node->count; i++) {
            buf_adds(out, i ? ", " : "");
            if (node->items[i]->key) {
                add_quoted(out, node->items[i]->key);
                buf_adds(out, ": ");
            }
            add_yaml(out, node->items[i]);
        }
        buf_addc(out, node->kind == YAML_MAP ? '}' : ']');
    } else if (node->plain && !node->text[strspn(node->text, bare)]) {
        buf_adds(out, node->text);
    } else {
        add_quoted(out, node->text);
    }
}

/* Written anew, so that the host's comments stay behind too. */
static void write_task_file(struct buf *out, const struct full_task *full, bool with_hidden)
{
    for (size_t i = 0; i < full->yaml->count; i++) {
        const struct yaml *node = full->yaml->items[i];
        if (streq(node->key, "instructions") || (!with_hidden && text_after(node->key, "hidden")))
            continue;
        buf_addf(out, "%s: ", node->key);
        add_yaml(out, node);
        buf_addc(out, '\n');
    }
    buf_adds(out, "instructions: ");
    add_quoted(out, full->task.instructions);
    buf_addc(out, '\n');
}

static int add_task_file(struct files *defaults, const struct file *file, struct error *err)
{
    char path[2 * PATH_MAX];
    text_format(path, sizeof(path), DEFAULTS "task/%s", file->path);
    struct file *copy = files_append(defaults, path, file->len, err);
    if (!copy)
        return error_code(err);
    memcpy(copy->data, file->data, file->len);
    copy->executable = file->executable;
    copy->link = file->link;
    return 0;
}

static int gather(struct files *defaults, const struct full_task *full, const json_t *about,
                  const json_t *settings, struct error *err)
{
    /* A built-in app's hidden checks are in the source anyway. */
    bool with_hidden = json_flag(about, "built_in");
    const char *const check_files[] = { full->task.public.path,
                                        with_hidden ? full->hidden.path : NULL };
    for (size_t i = 0; i < full->task.files.count; i++)
        if (add_task_file(defaults, &full->task.files.items[i], err) < 0)
            return error_code(err);
    for (size_t i = 0; i < ARRAY_LEN(check_files); i++) {
        const struct file *file =
            check_files[i] ? files_find(&full->withheld, check_files[i]) : NULL;
        if (file && add_task_file(defaults, file, err) < 0)
            return error_code(err);
    }

    cleanup(buf_done) struct buf task = { .limit = ARCHIVE_MAX }, policy = { .limit = KIB };
    cleanup(json_done) json_t *chosen = json_pack(
        "{si ss sO sO}", "version", 1, "app", json_text(about, "id"), "attempts",
        json_object_get(settings, "attempts"), "repair", json_object_get(settings, "repair"));
    write_task_file(&task, full, with_hidden);
    json_write(&policy, chosen, JSON_INDENT(2));
    buf_addc(&policy, '\n');
    if (buf_check(&task, err) < 0 || buf_check(&policy, err) < 0 ||
        files_put(defaults, DEFAULTS "task/" TASK_FILE, task.data, task.len, err) < 0)
        return error_code(err);
    return files_put(defaults, DEFAULTS "policy.json", policy.data, policy.len, err);
}

static int collect(void *out, const void *data, size_t len, struct error *err)
{
    buf_add(out, data, len);
    return buf_check(out, err);
}

static int pack(struct buf *out, const struct files *files, struct error *err)
{
    cleanup(mem_done) struct tar_file *members = calloc(files->count + 1, sizeof(*members));
    if (!members)
        return error_memory(err);
    for (size_t i = 0; i < files->count; i++) {
        const struct file *file = &files->items[i];
        members[i] = (struct tar_file){ file->path, file->data, file->len, file_mode(file) };
    }
    struct tar_options options = { .extras = members, .extra_count = files->count };
    return tar_pack(-1, &options, collect, out, err);
}

static int add_gzip(struct buf *out, const struct buf *data, struct error *err)
{
    z_stream z = { .next_in = (const Bytef *)data->data, .avail_in = (uInt)data->len };
    if (deflateInit2(&z, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return error_memory(err);
    z.avail_out = (uInt)deflateBound(&z, data->len);
    z.next_out = (Bytef *)buf_reserve(out, z.avail_out);
    bool whole = z.next_out && deflate(&z, Z_FINISH) == Z_STREAM_END;
    if (whole)
        buf_commit(out, z.total_out);
    deflateEnd(&z);
    return whole ? 0 : error_memory(err);
}

int lab_download_service(struct lab *lab, const struct lab_visit *visit, const char *app,
                         struct buf *out, struct error *err)
{
    const char *event = visit->event.id;
    cleanup(json_done) json_t *about = NULL, *settings = NULL;
    cleanup(task_done) struct full_task *full = NULL;
    cleanup(files_done) struct files defaults = { 0 };
    cleanup(buf_done) struct buf archive = { .limit = ARCHIVE_MAX };
    if (lab_app_find(lab, event, *app ? app : visit->participant.app, &about, err) < 0 ||
        lab_settings(lab, visit->participant.id, about, &settings, err) < 0 ||
        lab_app_task(lab, event, about, &full, err) < 0 ||
        lab_app_adopt(&full->task, settings, err) < 0 ||
        gather(&defaults, full, about, settings, err) < 0 || pack(&archive, &defaults, err) < 0)
        return error_code(err);
    buf_add(out, source_archive->data, source_archive->len);
    return add_gzip(out, &archive, err);
}
