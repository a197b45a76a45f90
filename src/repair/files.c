#include "base/text.h"
#include "repair/task.h"

const struct file *files_find(const struct files *files, const char *path)
{
    for (size_t i = 0; files && i < files->count; i++)
        if (streq(files->items[i].path, path))
            return &files->items[i];
    return NULL;
}

int files_put(struct files *files, const char *path, const char *data, size_t len,
              struct error *err)
{
    cleanup(mem_done) char *copy = calloc(1, len + 1);
    if (!copy)
        return error_memory(err);
    if (len)
        memcpy(copy, data, len);

    struct file *file = (struct file *)files_find(files, path);
    if (!file) {
        cleanup(mem_done) char *name = strdup(path);
        file = name ? reallocarray(files->items, files->count + 1, sizeof(*file)) : NULL;
        if (!file)
            return error_memory(err);
        files->items = file;
        file += files->count++;
        *file = (struct file){ .path = take_ptr(&name) };
    }
    free(file->data);
    file->data = take_ptr(&copy);
    file->len = len;
    return 0;
}

int files_copy(const struct files *from, struct files *to, struct error *err)
{
    for (size_t i = 0; i < from->count; i++)
        if (files_put(to, from->items[i].path, from->items[i].data, from->items[i].len, err) < 0)
            return error_code(err);
    return 0;
}

void files_done(struct files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free(files->items[i].path);
        free(files->items[i].data);
    }
    free(files->items);
    *files = (struct files){ 0 };
}

const struct file *task_patchable(const struct task *task, const char *path)
{
    for (size_t i = 0; i < task->patchable_count; i++)
        if (streq(task->patchable[i]->path, path))
            return task->patchable[i];
    return NULL;
}

bool path_tidy(const char *path, char ret[static PATH_MAX])
{
    size_t len = 0;
    if (*path == '/' || strlen(path) >= PATH_MAX)
        return false;
    for (size_t n; *path; path += n + (path[n] == '/')) {
        n = strcspn(path, "/");
        if (n == 0 || (n == 1 && path[0] == '.'))
            continue;
        if (n > NAME_MAX || (n == 2 && path[0] == '.' && path[1] == '.'))
            return false;
        if (len)
            ret[len++] = '/';
        memcpy(ret + len, path, n);
        len += n;
    }
    ret[len] = '\0';
    return len > 0;
}
