/* An app is a task with one patchable file. An event keeps its own copy, so that neither the host's
 * directory nor an upgrade changes it under the participants. */
#include "lab/internal.h"

#include "base/base64.h"
#include "base/text.h"
#include "repair/report.h"

#include <ctype.h>

#define ID_CHARACTERS ALPHANUMERIC "-_."

static int read_builtin(const char *id, struct files *files, json_t **ret_defaults,
                        struct error *err)
{
    cleanup(buf_done) struct buf known = { .limit = ERROR_MESSAGE_MAX };
    const struct embedded_file *defaults = NULL;
    for (const struct embedded_file *file = builtin_apps; file->name; file++) {
        const char *rest = text_after(file->name, id);
        if (!strchr(file->name, '/'))
            buf_addf(&known, " %s", file->name);
        if (rest && !*rest)
            defaults = file;
        if (rest && *rest == '/' && files_put(files, rest + 1, file->data, file->len, err) < 0)
            return error_code(err);
    }
    if (!defaults)
        return error_set(err, EINVAL, "it is no directory, and not built in; these are:%s",
                         buf_str(&known));
    return json_parse(defaults->data, defaults->len, ret_defaults, err);
}

/* As an array of [path, base64, mode]. */
static int encode_files(const struct files *files, json_t *list, struct error *err)
{
    size_t total = 0;
    for (const struct file *file = files->items; file < files->items + files->count; file++) {
        if ((total += file->len) > LAB_APP_SIZE_MAX)
            return error_set(err, EMSGSIZE, "its files are over %zu MiB", LAB_APP_SIZE_MAX / MIB);
        cleanup(buf_done) struct buf text = { .limit = BASE64_LEN(LAB_APP_SIZE_MAX) };
        base64_encode(&text, file->data, file->len);
        if (text.error || json_array_append_new(list, json_pack("[ssi]", file->path, buf_str(&text),
                                                                (int)file_mode(file))) < 0)
            return error_memory(err);
    }
    return 0;
}

static int load(const json_t *list, struct full_task **ret, struct error *err)
{
    cleanup(files_done) struct files files = { 0 };
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *path, *text;
        int mode;
        if (json_unpack(json_array_get(list, i), "[ssi]", &path, &text, &mode) < 0)
            return error_set(err, EIO, "the app's stored files are damaged");
        cleanup(buf_done) struct buf data = { .limit = LAB_APP_SIZE_MAX + 3 };
        struct file *file = NULL;
        if (base64_decode(&data, text, strlen(text), err) < 0 ||
            !(file = files_append(&files, path, data.len, err)))
            return error_code(err);
        memcpy(file->data, buf_str(&data), data.len);
        file->link = S_ISLNK(mode);
        file->executable = !file->link && (mode & S_IXUSR);
    }
    return task_load(&files, ret, err);
}

static int check_task(const struct full_task *full, struct error *err)
{
    const struct task *task = &full->task;
    if (task->patchable_count != 1)
        return error_set(err, EINVAL,
                         "an app has one patchable file, for the editor, and this has %zu",
                         task->patchable_count);
    if (task->patchable[0]->len > LAB_MODULE_MAX)
        return error_set(err, EINVAL, "%s is over %zu KiB, too large to edit",
                         task->patchable[0]->path, LAB_MODULE_MAX / KIB);
    if (strlen(task->instructions) > LAB_INSTRUCTIONS_MAX)
        return error_set(err, EINVAL, "its instructions are over %zu KiB",
                         LAB_INSTRUCTIONS_MAX / KIB);
    return lab_preview_check(yaml_get(full->yaml, "preview"), err);
}

static json_t *about_json(const char *id, bool built_in, const struct task *task)
{
    char title[LAB_APP_ID_SIZE];
    text_copy(title, sizeof(title), id);
    title[0] = (char)toupper((unsigned char)title[0]);
    for (char *c = title; (c = strpbrk(c, "-_"));)
        *c = ' ';
    const struct file *module = task->patchable[0];
    return json_pack("{ss ss sb ss ss ss ss si s{ss ss si sb}}", "id", id, "title", title,
                     "built_in", built_in, "contract", task->contract ?: "", "oracle",
                     oracle_name(task->oracle), "path", module->path, "starter", module->data,
                     "max_attempts", LAB_ATTEMPTS_MAX, "settings", "module", module->data,
                     "instructions", task->instructions, "attempts", 1, "repair", false);
}

int lab_app_prepare(const struct lab_app_source *source, json_t **ret, struct error *err)
{
    const char *id = source->id;
    if (!isalnum((unsigned char)*id) || id[strspn(id, ID_CHARACTERS)] ||
        strlen(id) >= LAB_APP_ID_SIZE)
        return error_set(err, EINVAL,
                         "its name must be 1 to %d letters, digits, '-', '_' and '.', from a "
                         "letter or digit on",
                         LAB_APP_ID_SIZE - 1);
    bool built_in = source->files.count == 0;
    cleanup(files_done) struct files own = { 0 };
    cleanup(json_done) json_t *defaults = NULL, *files = json_array();
    cleanup(task_done) struct full_task *full = NULL;
    if ((built_in && read_builtin(id, &own, &defaults, err) < 0) ||
        encode_files(built_in ? &own : &source->files, files, err) < 0 ||
        load(files, &full, err) < 0 || check_task(full, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *about = about_json(id, built_in, &full->task);
    if (defaults && json_object_update_existing(json_object_get(about, "settings"), defaults) < 0)
        return error_memory(err);
    *ret = json_pack("{sOsO}", "about", about, "files", files);
    return *ret ? 0 : error_memory(err);
}

int lab_app_find(struct lab *lab, const char *event, const char *id, json_t **ret_about,
                 struct error *err)
{
    cleanup(json_done) json_t *apps = NULL;
    if (lab_apps_list(lab->db, event, &apps, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(apps); i++) {
        if (!*id || streq(json_text(json_array_get(apps, i), "id"), id)) {
            *ret_about = json_incref(json_array_get(apps, i));
            return 0;
        }
    }
    return error_set(err, ENOENT, "the event has no such app");
}

int lab_app_task(struct lab *lab, const char *event, const json_t *about, struct full_task **ret,
                 struct error *err)
{
    cleanup(json_done) json_t *files = NULL;
    cleanup(task_done) struct full_task *full = NULL;
    if (lab_apps_files(lab->db, event, json_text(about, "id"), &files, err) < 0 ||
        load(files, &full, err) < 0 || check_task(full, err) < 0)
        return error_code(err);
    *ret = take_ptr(&full);
    return 0;
}

int lab_app_adopt(struct task *task, const json_t *settings, struct error *err)
{
    const char *module = json_text(settings, "module");
    task->instructions = json_text(settings, "instructions");
    return files_put(&task->files, task->patchable[0]->path, module, strlen(module), err);
}
