#include "cli/project/project.h"

#include "base/fs.h"
#include "base/hash.h"
#include "base/project.h"
#include "base/text.h"
#include "cli/client/connect.h"

#include <inttypes.h>
#include <sys/file.h>

#define STAMP_SIZE 17
#define STAMP_KEY "project_stamp"

static int name_copy(struct project *project, struct error *err)
{
    char host[HOST_NAME_MAX + 1] = "";
    if (gethostname(host, sizeof(host)) < 0)
        return error_sys(err, "read the host's name");
    uint64_t hash = hash_mix(HASH_START, host, strlen(host));
    text_format(project->name, sizeof(project->name), "project-%016" PRIx64,
                hash_mix(hash, project->path, strlen(project->path)));
    return 0;
}

int project_open(const char *path, struct project *project, struct error *err)
{
    if (!realpath(path, project->path) ||
        (project->dir.fd = open(project->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_set(err, EINVAL, "%s: %s", path, strerror(errno));
    if (name_copy(project, err) < 0 || connection_find_kept(&project->server, err) < 0)
        return error_code(err);
    if (flock(project->dir.fd, LOCK_EX) < 0)
        return error_sys(err, "lock %s", path);
    int r = remote_find(&project->server, project->name, &project->copy, err);
    if (r < 0 && r != -ENOENT)
        return r;
    return list_repository(&project->dir, NULL, err);
}

void project_done(struct project *project)
{
    task_dir_done(&project->dir);
}

/* Any write changes it, since nobody can set a file's change time. */
static int stamp_of(const struct task_dir *dir, char ret[static STAMP_SIZE], struct error *err)
{
    uint64_t hash = HASH_START;
    for (size_t i = 0; i < dir->count; i++) {
        const char *path = dir->entries[i].path;
        struct stat st;
        if (fstatat(dir->fd, path, &st, AT_SYMLINK_NOFOLLOW) < 0)
            return error_sys(err, "stat %s", path);
        hash = hash_mix(hash, path, strlen(path));
        hash = hash_mix(hash, &st.st_ctim, sizeof(st.st_ctim));
        hash = hash_mix(hash, &st.st_size, sizeof(st.st_size));
    }
    text_format(ret, STAMP_SIZE, "%016" PRIx64, hash);
    return 0;
}

static int fill(struct project *project, struct error *err)
{
    struct call_request upload = { "POST", "/hydrate", .streams = "application/x-tar" };
    cleanup(call_done) struct call *call = NULL;
    if (remote_open(&project->copy, upload, &call, err) < 0 ||
        task_dir_send(&project->dir, call_write, call, err) < 0 || call_response(call, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *label = json_pack("{s:s}", "name", PROJECT_BASE);
    if (!label)
        return error_memory(err);
    struct call_request save = { "POST", "/checkpoints", label, .patient = true };
    return remote_json(&project->copy, save, NULL, err);
}

static int create(struct project *project, const char *image, const char *stamp, struct error *err)
{
    cleanup(json_done) json_t *fields = json_pack(
        "{s:s, s:b, s:s*, s:{s:o, s:s}}", "name", project->name, "ephemeral", false, "image", image,
        "metadata", "project", json_lossy(project->path, strlen(project->path)), STAMP_KEY, stamp);
    if (!fields)
        return error_set(err, EINVAL, "an image's name must be UTF-8");
    if (remote_delete(&project->copy, err) < 0 ||
        remote_create(&project->server, fields, &project->copy, err) < 0)
        return error_code(err);
    if (fill(project, err) == 0)
        return 0;
    struct error undo;
    if (remote_delete(&project->copy, &undo) < 0)
        complain("%s", undo.message);
    return error_wrap(err, "copy %s", project->path);
}

/* Returns 1 if the copy is to stay. */
static int is_worth_keeping(const struct project *project, const char *image, const char *stamp,
                            struct error *err)
{
    cleanup(json_done) json_t *copy = NULL;
    struct call_request base = { "GET", "/checkpoints/" PROJECT_BASE };
    int r = remote_json(&project->copy, base, NULL, err);
    if (r == -ENOENT)
        return error_set(err, ENOENT, "the copy %s is incomplete: --fresh replaces it",
                         project->name);
    if (r < 0 || remote_json(&project->copy, (struct call_request){ "GET", "" }, &copy, err) < 0)
        return error_code(err);
    if (streq(json_text(json_object_get(copy, "metadata"), STAMP_KEY), stamp) &&
        (!image || streq(json_text(copy, "image"), image)))
        return 1;
    cleanup(changes_done) struct changes changes = { 0 };
    if (changes_read(project, &changes, err) < 0)
        complain("going on with the earlier copy, whose changes cannot be read: %s", err->message);
    else if (changes.count)
        complain("going on with the earlier copy, which has changes to apply; --fresh drops them");
    else
        return 0;
    return 1;
}

int project_copy(struct project *project, const char *image, bool afresh, struct error *err)
{
    char stamp[STAMP_SIZE];
    if (stamp_of(&project->dir, stamp, err) < 0)
        return error_code(err);
    int kept = *project->copy.id && !afresh ? is_worth_keeping(project, image, stamp, err) : 0;
    return kept ? MIN(kept, 0) : create(project, image, stamp, err);
}
