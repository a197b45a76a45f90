/* The sandboxes that evaluations and proposers run in. */
#include "base/text.h"
#include "repair/evaluate.h"
#include "sandbox/transfer.h"

#define CAPACITY_RETRY_MS 20

static int put(struct sandbox *sandbox, const char *dir, const char *name, const char *data,
               size_t len, bool executable, struct error *err)
{
    char path[PATH_MAX];
    if (!text_format(path, sizeof(path), "%s/%s", dir, name))
        return error_set(err, ENAMETOOLONG, "the path %s is too long", name);
    if (sandbox_write_file(sandbox, path, data, len, executable ? 0755 : 0644, err) < 0)
        return error_wrap(err, "copy %s into a sandbox", name);
    return 0;
}

static int put_runner(struct sandbox *sandbox, const char *name, struct error *err)
{
    for (const struct embedded_file *file = runner_files; file->name; file++)
        if (streq(file->name, name))
            return put(sandbox, RUNNERS_DIR, name, file->data, file->len, false, err);
    return error_set(err, ENOENT, "no runner %s is built in", name);
}

static int create(const struct run *run, struct sandbox **ret, struct error *err)
{
    struct sandbox_spec spec = { .tenant = run->tenant, .ephemeral = true, .unprivileged = true };
    while (run_check(run, err) == 0) {
        int result = sandbox_create(run->engine, &spec, ret, err);
        if (result != -EAGAIN)
            return result;
        sleep_ms(CAPACITY_RETRY_MS);
    }
    return error_code(err);
}

int evaluation_sandbox(const struct run *run, const struct task *task, const struct files *changes,
                       const char *const *runners, struct sandbox **ret, struct error *err)
{
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (create(run, &sandbox, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < task->files.count; i++) {
        const struct file *file = &task->files.items[i];
        const struct file *changed = files_find(changes, file->path);
        const struct file *from = changed ? changed : file;
        if (run_check(run, err) < 0 || put(sandbox, SANDBOX_WORKSPACE, file->path, from->data,
                                           from->len, file->executable, err) < 0)
            return error_code(err);
    }
    for (; *runners; runners++)
        if (put_runner(sandbox, *runners, err) < 0)
            return error_code(err);
    *ret = take_ptr(&sandbox);
    return 0;
}
