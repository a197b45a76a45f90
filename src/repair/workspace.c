/* The sandboxes that evaluations and proposers run in: forks of one that a run prepares. */
#include "archive/tar.h"
#include "repair/evaluate.h"
#include "sandbox/checkpoint.h"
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
static int put_members(const struct run *run, struct sandbox *sandbox, const char *dir,
                       const struct tar_file *members, size_t count, struct error *err)
{
    struct tar_options options = { .extras = members, .extra_count = count };
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (transfer_to_tree(sandbox, NULL, dir, &transfer, err) < 0 ||
        tar_pack(-1, &options, send_piece, &(struct upload){ run, transfer }, err) < 0 ||
        transfer_finish(transfer, err) < 0)
        return error_wrap(err, "copy the task into a sandbox");
    return 0;
}

/* Those of the task's files that `wanted` has, with the contents that they have there. */
static int put_files(const struct run *run, struct sandbox *sandbox, const struct task *task,
                     const struct files *wanted, struct error *err)
{
    cleanup(mem_done) struct tar_file *members = calloc(wanted->count, sizeof(*members));
    if (!members)
        return error_memory(err);
    size_t count = 0;
    for (const struct file *file = wanted->items; file < wanted->items + wanted->count; file++) {
        const struct file *own =
            wanted == &task->files ? file : files_find(&task->files, file->path);
        if (own)
            members[count++] =
                (struct tar_file){ own->path, file->data, file->len, file_mode(own) };
    }
    return put_members(run, sandbox, SANDBOX_WORKSPACE, members, count, err);
}

static int put_runners(const struct run *run, struct sandbox *sandbox, struct error *err)
{
    size_t count = 0;
    while (runner_files[count].name)
        count++;
    cleanup(mem_done) struct tar_file *members = calloc(count + 1, sizeof(*members));
    if (!members)
        return error_memory(err);
    for (size_t i = 0; i < count; i++) {
        const struct embedded_file *file = &runner_files[i];
        members[i] = (struct tar_file){ file->name, file->data, file->len, 0644 };
    }
    return put_members(run, sandbox, RUNNERS_DIR, members, count, err);
}

static int create(const struct run *run, struct sandbox **ret, struct error *err)
{
    struct sandbox_spec spec = {
        .tenant = run->tenant,
        .ephemeral = true,
        .unprivileged = true,
        .offline = true,
        .from = run->prepared,
    };
    while (run_check(run, err) == 0) {
        int result = sandbox_create(run->engine, &spec, ret, err);
        if (result != -EAGAIN)
            return result;
        sleep_ms(CAPACITY_RETRY_MS);
    }
    return error_code(err);
}

int evaluation_prepare(const struct run *run, const struct task *task, struct checkpoint **ret,
                       struct error *err)
{
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (create(run, &sandbox, err) < 0 || put_files(run, sandbox, task, &task->files, err) < 0 ||
        put_runners(run, sandbox, err) < 0)
        return error_code(err);
    return checkpoint_create_hidden(sandbox, false, ret, err);
}

int evaluation_sandbox(const struct run *run, const struct task *task, const struct files *changes,
                       struct sandbox **ret, struct error *err)
{
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (create(run, &sandbox, err) < 0 ||
        (changes && changes->count > 0 && put_files(run, sandbox, task, changes, err) < 0))
        return error_code(err);
    *ret = take_ptr(&sandbox);
    return 0;
}
