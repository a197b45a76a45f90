#include "base/text.h"
#include "repair/task/task.h"

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct file *)a)->path, ((const struct file *)b)->path);
}

const struct file *files_find(const struct files *files, const char *path)
{
    if (files && files->sorted && files->count)
        return bsearch(&(struct file){ .path = (char *)path }, files->items, files->count,
                       sizeof(*files->items), by_path);
    for (size_t i = 0; files && i < files->count; i++)
        if (streq(files->items[i].path, path))
            return &files->items[i];
    return NULL;
}

static int make_room(struct files *files, size_t more, struct error *err)
{
    if (files->count + more <= files->capacity)
        return 0;
    size_t capacity = 2 * files->count + more;
    struct file *items = reallocarray(files->items, capacity, sizeof(*items));
    if (!items)
        return error_memory(err);
    files->items = items;
    files->capacity = capacity;
    return 0;
}

struct file *files_append(struct files *files, const char *path, size_t len, struct error *err)
{
    cleanup(mem_done) char *name = strdup(path), *data = calloc(1, len + 1);
    if (!name || !data || make_room(files, 1, err) < 0) {
        error_format(err, ENOMEM, "out of memory");
        return NULL;
    }
    struct file *file = &files->items[files->count++];
    *file = (struct file){ take_ptr(&name), take_ptr(&data), len };
    files->sorted = files->count == 1 || (files->sorted && by_path(file - 1, file) < 0);
    return file;
}

int files_put(struct files *files, const char *path, const char *data, size_t len,
              struct error *err)
{
    cleanup(mem_done) char *copy = calloc(1, len + 1);
    if (!copy)
        return error_memory(err);
    if (len)
        memcpy(copy, data, len);
    struct file *file = (struct file *)files_find(files, path) ?: files_append(files, path, 0, err);
    if (!file)
        return error_code(err);
    free(file->data);
    file->data = take_ptr(&copy);
    file->len = len;
    return 0;
}

int files_copy(const struct files *from, struct files *to, struct error *err)
{
    for (size_t i = 0; i < from->count; i++) {
        const struct file *file = &from->items[i];
        size_t count = to->count;
        if (files_put(to, file->path, file->data, file->len, err) < 0)
            return error_code(err);
        if (to->count > count) {
            to->items[count].executable = file->executable;
            to->items[count].link = file->link;
        }
    }
    return 0;
}

static int check_place(const struct files *files, const struct file *file, struct error *err)
{
    if (file > files->items && by_path(file - 1, file) == 0)
        return error_set(err, EINVAL, "%s is given twice", file->path);
    if (file->link && (!file->len || file->len >= PATH_MAX || strlen(file->data) != file->len))
        return error_set(err, EINVAL, "the target of the symlink %s is no path", file->path);
    char above[PATH_MAX];
    text_copy(above, sizeof(above), file->path);
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        if (files_find(files, above))
            return error_set(err, EINVAL, "%s lies in %s, which is no directory", file->path,
                             above);
    }
    return 0;
}

int files_sort(struct files *files, struct error *err)
{
    if (files->count)
        qsort(files->items, files->count, sizeof(*files->items), by_path);
    files->sorted = true;
    for (size_t i = 0; i < files->count; i++)
        if (check_place(files, &files->items[i], err) < 0)
            return error_code(err);
    return 0;
}

int files_move(struct files *from, const bool *marks, struct files *to, struct error *err)
{
    size_t moving = 0, kept = 0;
    for (size_t i = 0; i < from->count; i++)
        moving += marks[i];
    if (make_room(to, moving, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < from->count; i++)
        *(marks[i] ? &to->items[to->count++] : &from->items[kept++]) = from->items[i];
    from->count = kept;
    to->sorted = from->sorted;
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
