/* The sandboxes that evaluations and proposers run in. */
#include "archive/tar.h"
#include "base/text.h"
#include "repair/evaluate.h"
#include "sandbox/transfer.h"

#define CAPACITY_RETRY_MS 20

struct upload {
    const struct run *run;
    struct transfer *transfer;
};

static int send_piece(void *context, const void *data, size_t len, struct error *err)
{
    const struct upload *upload = context;
    return run_check(upload->run, err) < 0 ? error_code(err)
                                           : transfer_write(upload->transfer, data, len, err);
}

/* As one archive, since a call for each file would cost a process for each. */
static int put_files(const struct run *run, struct sandbox *sandbox, const struct files *files,
                     const struct files *changes, struct error *err)
{
    cleanup(mem_done) struct tar_file *members = calloc(files->count, sizeof(*members));
    if (!members)
        return error_memory(err);
    for (size_t i = 0; i < files->count; i++) {
        const struct file *file = &files->items[i], *from = files_find(changes, file->path) ?: file;
        members[i] =
            (struct tar_file){ file->path, from->data, from->len, file->executable ? 0755 : 0644 };
    }
    struct tar_options options = { .extras = members, .extra_count = files->count };
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (transfer_to_tree(sandbox, NULL, SANDBOX_WORKSPACE, &transfer, err) < 0 ||
        tar_pack(-1, &options, send_piece, &(struct upload){ run, transfer }, err) < 0 ||
        transfer_finish(transfer, err) < 0)
        return error_wrap(err, "copy the task into a sandbox");
    return 0;
}

static int put_runner(struct sandbox *sandbox, const char *name, struct error *err)
{
    char path[PATH_MAX];
    text_format(path, sizeof(path), RUNNERS_DIR "/%s", name);
    for (const struct embedded_file *file = runner_files; file->name; file++)
        if (streq(file->name, name))
            return sandbox_write_file(sandbox, path, file->data, file->len, 0644, err);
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
    if (create(run, &sandbox, err) < 0 || put_files(run, sandbox, &task->files, changes, err) < 0)
        return error_code(err);
    for (; *runners; runners++)
        if (put_runner(sandbox, *runners, err) < 0)
            return error_code(err);
    *ret = take_ptr(&sandbox);
    return 0;
}
