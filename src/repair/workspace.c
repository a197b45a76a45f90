/* The sandboxes that evaluations and proposers run in: forks of one that a run prepares. */
#include "repair/workspace.h"

#include "archive/tar.h"
#include "base/text.h"
#include "repair/evaluate.h"
#include "repair/setup/setup.h"
#include "sandbox/checkpoint/checkpoint.h"
#include "sandbox/transfer.h"

#define CAPACITY_RETRY_MS 20
#define LONG_AGO 946684800 /* 2000, since a zip file can hold nothing from before 1980 */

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

/* An upload has no times. Were all equal, make would take a program or an object file that came
 * with the task for up to date, however the source has changed since it was built. */
static time_t age_of(const struct file *file)
{
    return memchr(file->data, '\0', file->len) ? LONG_AGO : LONG_AGO + 60;
}

int workspace_fill(const struct run *run, struct sandbox *sandbox, const struct files *files,
                   struct error *err)
{
    cleanup(mem_done) struct tar_file *members = calloc(files->count + 1, sizeof(*members));
    if (!members)
        return error_memory(err);
    for (size_t i = 0; i < files->count; i++) {
        const struct file *file = &files->items[i];
        members[i] =
            (struct tar_file){ file->path, file->data, file->len, file_mode(file), age_of(file) };
    }
    if (put_members(run, sandbox, SANDBOX_WORKSPACE, members, files->count, err) < 0)
        return error_code(err);
    return put_runners(run, sandbox, err);
}

/* Written afresh, as an archive's times are whole seconds: make, cargo and Python's bytecode must
 * find these newer than all that the set-up built. */
static int put_changes(struct sandbox *sandbox, const struct task *task,
                       const struct files *changes, struct error *err)
{
    for (size_t i = 0; changes && i < changes->count; i++) {
        const struct file *file = &changes->items[i], *own = files_find(&task->files, file->path);
        char path[sizeof(SANDBOX_WORKSPACE) + PATH_MAX];
        text_format(path, sizeof(path), SANDBOX_WORKSPACE "/%s", file->path);
        if (own && !own->link &&
            sandbox_write_file(sandbox, path, file->data, file->len, file_mode(own), err) < 0)
            return error_wrap(err, "copy %s into a sandbox", file->path);
    }
    return 0;
}

int workspace_create(const struct run *run, struct sandbox_spec spec, struct sandbox **ret,
                     struct error *err)
{
    spec.tenant = run->tenant;
    spec.ephemeral = true;
    while (run_check(run, err) == 0) {
        int result = sandbox_create(run->engine, &spec, ret, err);
        if (result != -EAGAIN && result != -ECOMM)
            return result;
        sleep_ms(result == -ECOMM ? RUN_POLL_MS : CAPACITY_RETRY_MS);
    }
    return error_code(err);
}

static struct sandbox_spec confined(const struct checkpoint *from, const json_t *env)
{
    return (struct sandbox_spec){ .unprivileged = true, .offline = true, .from = from, .env = env };
}

int evaluation_prepare(const struct run *run, const struct task *task, struct checkpoint **ret,
                       struct error *err)
{
    cleanup(checkpoint_done) struct checkpoint *set_up = NULL;
    cleanup(json_done) json_t *env = json_object();
    bool has_files = false;
    int64_t start = clock_ms();
    if (!env)
        return error_memory(err);
    if (setup_run(run, task, env, &set_up, &has_files, err) < 0)
        return error_code(err);

    struct run rest = *run;
    run_extend(&rest, clock_ms() - start);
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (workspace_create(&rest, confined(set_up, env), &sandbox, err) < 0 ||
        workspace_fill(&rest, sandbox, has_files ? &(struct files){ 0 } : &task->files, err) < 0)
        return error_code(err);
    return checkpoint_create_hidden(sandbox, false, ret, err);
}

int evaluation_sandbox(const struct run *run, const struct task *task, const struct files *changes,
                       struct sandbox **ret, struct error *err)
{
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (workspace_create(run, confined(run->prepared, NULL), &sandbox, err) < 0 ||
        put_changes(sandbox, task, changes, err) < 0)
        return error_code(err);
    *ret = take_ptr(&sandbox);
    return 0;
}
