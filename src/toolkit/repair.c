/* The tool that repairs a directory of the sandbox: an ordinary run, on a copy of it. */
#include "archive/tar.h"
#include "base/hash.h"
#include "base/text.h"
#include "repair/job.h"
#include "sandbox/path.h"
#include "sandbox/transfer.h"
#include "toolkit/use.h"

#define STOP_WAIT_MS 2000
#define FILE_OVERHEAD 128 /* the memory for a file, beyond its path and contents */

struct project {
    struct use *use;
    char dir[PATH_MAX];
    struct transfer *transfer;
    struct files files;
    struct task_room room;
    json_t *hashes; /* by path, of the files that a patch could change */
};

static void project_done(struct project *project)
{
    transfer_done(&project->transfer);
    files_done(&project->files);
    task_room_done(&project->room);
    json_done(&project->hashes);
}

static json_int_t hash_of(const char *data, size_t len)
{
    return (json_int_t)hash_mix(HASH_START, data, len);
}

static ssize_t next_piece(void *context, const char **ret, struct error *err)
{
    const struct project *project = context;
    return transfer_read(project->transfer, ret, err);
}

static int admit(struct project *project, const struct tar_file *member, char *path,
                 struct error *err)
{
    if (!path_tidy(member->path, path))
        return error_set(err, EPROTO, "the sandbox named a file outside the project");
    if (member->len > TASK_SIZE_MAX || project->room.bytes + member->len > TASK_SIZE_MAX ||
        project->files.count == TASK_FILES_MAX)
        return error_set(err, EFBIG, TASK_TOO_LARGE, path, TASK_FILES_MAX, TASK_SIZE_MAX / MIB);
    return task_room_take(&project->room, member->len + strlen(path) + FILE_OVERHEAD,
                          project->use->kit->repair.max_memory, err);
}

static char *place(void *context, const struct tar_file *member, struct error *err)
{
    struct project *project = context;
    char path[PATH_MAX];
    if (admit(project, member, path, err) < 0)
        return NULL;
    struct file *file = files_append(&project->files, path, member->len, err);
    if (file) {
        file->link = S_ISLNK(member->mode);
        file->executable = S_ISLNK(member->mode) ? false : member->mode & S_IXUSR;
    }
    return file ? file->data : NULL;
}

static int load(struct project *project, struct full_task **ret, struct error *err)
{
    /* History, and what set-up makes again. */
    static const char *const excludes[] = {
        ".git",        "*/.git",        "node_modules", "*/node_modules", ".venv", "*/.venv",
        "__pycache__", "*/__pycache__", NULL,
    };
    struct use *use = project->use;
    if (use_path(use, "path", project->dir, err) < 0 ||
        transfer_from_tree(use->sandbox, NULL, project->dir, excludes, &project->transfer, err) <
            0 ||
        tar_read(next_piece, place, project, err) < 0)
        return error_code(err);
    transfer_done(&project->transfer);
    for (size_t i = 0; i < project->files.count; i++) {
        const struct file *file = &project->files.items[i];
        if (file->len <= PATCHABLE_SIZE_MAX &&
            json_object_set_new_nocheck(project->hashes, file->path,
                                        json_integer(hash_of(file->data, file->len))) < 0)
            return error_memory(err);
    }
    if (task_load_with(&project->files, use->arguments, ret, err) < 0)
        return error_code(err);
    (*ret)->room = project->room;
    project->room = (struct task_room){ 0 };
    return 0;
}

static int start(struct project *project, char ret_id[static ID_SIZE], struct error *err)
{
    const struct use *use = project->use;
    const struct toolkit *kit = use->kit;
    struct repair_order order = {
        .journals = kit->journals,
        .run = { .engine = kit->engine,
                 .tenant = sandbox_tenant(use->sandbox),
                 .deadline = clock_ms() + kit->repair.run_ms,
                 .evaluation_ms = kit->repair.evaluation_ms },
        .options = { .model = use_text(use, "model") ?: repair_default_model(),
                     .attempts = (size_t)use_number(use, "attempts") ?: ATTEMPTS_DEFAULT,
                     .budgets = kit->budgets },
        .request = use->arguments,
    };
    cleanup(task_done) struct full_task *task = NULL;
    if (repair_check_options(&order.options, err) < 0 || load(project, &task, err) < 0)
        return error_code(err);
    return repair_start(&order, &task, ret_id, err);
}

static int keep_report(const struct run_entry *entry, void *ret, struct error *err)
{
    if (!streq(entry->type, REPORT_EVENT))
        return 0;
    return json_parse(entry->data, strlen(entry->data), ret, err);
}

static int await_report(const struct use *use, const char *id, json_t **ret, struct error *err)
{
    cleanup(journal_close) struct journal_reader reader = { 0 };
    struct run_shelf shelf = { sandbox_tenant(use->sandbox), REPAIR_KIND };
    if (journal_open(use->kit->journals, shelf, id, &reader, err) < 0)
        return error_code(err);
    int r;
    do
        r = journal_read(&reader, keep_report, ret, err);
    while (r > 0 && (r = use_wait(use, reader.fd, err)) >= 0);
    if (r < 0)
        journal_stop(&reader, clock_ms() + STOP_WAIT_MS);
    else if (!*ret)
        return error_set(err, EIO, "the run %s ended without a report", id);
    return r;
}

static int check_unchanged(const struct project *project, const char *name, const char *path,
                           struct error *err)
{
    cleanup(transfer_done) struct transfer *transfer = NULL;
    cleanup(buf_done) struct buf now = { .limit = PATCHABLE_SIZE_MAX };
    uint64_t size;
    if (transfer_from_file(project->use->sandbox, path, &size, &transfer, err) < 0)
        return error_code(err);
    const char *piece;
    ssize_t len = 0;
    while (!now.error && (len = transfer_read(transfer, &piece, err)) > 0)
        buf_add(&now, piece, (size_t)len);
    if (len < 0)
        return error_code(err);
    if (now.error || hash_of(now.data, now.len) != json_int(project->hashes, name))
        return error_set(err, EBUSY, "%s has changed since the repair began", name);
    return 0;
}

static int locate(const struct project *project, const json_t *file, char ret[static PATH_MAX],
                  struct error *err)
{
    return path_fold(project->dir, json_text(file, "path"), ret, err);
}

static int apply(const struct project *project, const json_t *files, struct error *err)
{
    char path[PATH_MAX];
    size_t i;
    json_t *file;
    json_array_foreach(files, i, file)
        if (locate(project, file, path, err) < 0 ||
            check_unchanged(project, json_text(file, "path"), path, err) < 0)
            return error_wrap(err, "the patch is not applied");
    json_array_foreach(files, i, file) {
        const char *content = json_text(file, "content");
        if (locate(project, file, path, err) < 0 ||
            sandbox_write_file(project->use->sandbox, path, content, strlen(content), 0, err) < 0)
            return error_wrap(err, "the patch is applied only up to %s", json_text(file, "path"));
    }
    use_remark(project->use, "The patch is applied.");
    return 0;
}

int use_repair(struct use *use, struct error *err)
{
    cleanup(project_done) struct project project = { use, .hashes = json_object() };
    cleanup(json_done) json_t *report = NULL;
    char id[ID_SIZE];
    if (repair_take_place(use->kit->repair.max_running, err) < 0)
        return error_code(err);
    if (start(&project, id, err) < 0) {
        repair_leave_place();
        return error_code(err);
    }
    text_copy(use->answer->subject, sizeof(use->answer->subject), id);
    if (await_report(use, id, &report, err) < 0)
        return error_code(err);

    const char *status = json_text(report, "status");
    bool repaired = streq(status, "repaired");
    use->answer->failed = !repaired && !streq(status, "passing");
    excerpt_adds(&use->output, json_text(report, "patch"));
    use_remark(use, "%s: %s", status, json_text(report, "message"));
    if (!repaired || !use_flag(use, "apply"))
        return 0;
    return apply(&project, json_object_get(report, "files"), err);
}
