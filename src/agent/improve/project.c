/* From the source and a diff to sandboxes in which it can run, by way of repair's set-up. */
#include "agent/checkout.h"
#include "agent/improve/internal.h"
#include "agent/spec.h"
#include "base/text.h"
#include "repair/setup/setup.h"
#include "repair/workspace.h"
#include "sandbox/transfer.h"

#define FILE_OVERHEAD 128
#define CHECK_OUTPUT_MAX (8 * KIB)
#define CHECK_DEFAULT_S 600

void project_done(struct project *project)
{
    files_done(&project->task.files);
    task_room_done(&project->room);
    checkpoint_done(&project->set_up);
    json_done(&project->env);
    buf_done(&project->commands);
}

struct reading {
    struct project *project;
    struct transfer *transfer;
    size_t room_max;
};

static ssize_t next_piece(void *context, const char **ret, struct error *err)
{
    return transfer_read(((struct reading *)context)->transfer, ret, err);
}

static char *place(void *context, const struct tar_file *member, struct error *err)
{
    struct reading *reading = context;
    struct project *project = reading->project;
    char path[PATH_MAX];
    if (!path_tidy(member->path, path)) {
        error_format(err, EINVAL, "\"%.200s\" is no fit path", member->path);
        return NULL;
    }
    if (project->room.bytes + member->len > TASK_SIZE_MAX ||
        project->task.files.count == TASK_FILES_MAX) {
        error_format(err, EMSGSIZE, TASK_TOO_LARGE, path, TASK_FILES_MAX, TASK_SIZE_MAX / MIB);
        return NULL;
    }
    if (task_room_take(&project->room, member->len + strlen(path) + FILE_OVERHEAD,
                       reading->room_max, err) < 0)
        return NULL;
    struct file *file = files_append(&project->task.files, path, member->len, err);
    if (!file)
        return NULL;
    file->link = S_ISLNK(member->mode);
    file->executable = !file->link && (member->mode & S_IXUSR);
    return file->data;
}

static int read_files(struct turn *turn, const char *diff, struct project *project,
                      struct error *err)
{
    static const char *const history[] = { ".git", "*/.git", NULL };
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (source_fork(turn, diff, &sandbox, err) < 0 ||
        transfer_from_tree(sandbox, NULL, SANDBOX_WORKSPACE, history, &transfer, err) < 0)
        return error_code(err);
    struct reading reading = { project, transfer, turn_config(turn)->kit.repair.max_memory };
    if (tar_read(next_piece, place, &reading, err) < 0)
        return error_wrap(err, "read the repository");
    return files_sort(&project->task.files, err);
}

/* Repair goes on without a network, and tells package managers so. This does not. */
static int stay_online(struct project *project, struct error *err)
{
    cleanup(setup_plan_done) struct setup_plan plan = { 0 };
    if (setup_plan(&project->task, &plan, err) < 0)
        return error_code(err);
    const char *name;
    json_t *value;
    json_object_foreach(plan.offline_env, name, value)
        json_object_del(project->env, name);
    return 0;
}

static int set_up(struct turn *turn, const struct sandbox_spec *spec, struct project *project,
                  struct error *err)
{
    struct run run = improve_run(turn);
    run.access = spec->access;
    json_done(&project->env);
    if (!(project->env = spec->env ? json_deep_copy(spec->env) : json_object()))
        return error_memory(err);
    if (setup_run(&run, &project->task, project->env, &project->set_up, &project->has_files, err) <
        0)
        return error_code(err);
    return stay_online(project, err);
}

json_t *project_checks(struct turn *turn, const struct project *project)
{
    json_t *given = json_object_get(turn_spec(turn), "verify");
    return given ? json_pack("[O]", given) : survey_checks(&project->task.files);
}

int project_prepare(struct turn *turn, const char *diff, struct project *project, struct error *err)
{
    const json_t *given = turn_spec(turn);
    struct sandbox_spec spec;
    if (read_files(turn, diff, project, err) < 0 ||
        improve_sandbox_spec(turn, false, &spec, err) < 0)
        return error_code(err);
    cleanup(json_done) maybe_unused json_t *access = spec.access;
    cleanup(json_done) json_t *checks = project_checks(turn, project);
    project->commands.limit = SPEC_SIZE_MAX;
    for (size_t i = 0; i < json_array_size(checks); i++)
        buf_addf(&project->commands, "%s\n", json_string_value(json_array_get(checks, i)));
    if (buf_check(&project->commands, err) < 0)
        return error_code(err);
    project->task.command = project->commands.data;
    project->task.oracle = ORACLE_TESTS;
    project->task.setup = json_string_value(json_object_get(given, "setup"));
    project->task.image = spec.image;
    int r = set_up(turn, &spec, project, err);
    if (r != -ENOEXEC)
        return r;
    text_copy(project->failure, sizeof(project->failure), err->message);
    project->task.setup = "";
    project->has_files = false;
    return set_up(turn, &spec, project, err);
}

static int spec_for(struct turn *turn, const struct project *project, struct sandbox_spec *ret,
                    struct error *err)
{
    if (improve_sandbox_spec(turn, false, ret, err) < 0)
        return error_code(err);
    ret->from = project->set_up;
    ret->image = ret->from ? NULL : ret->image;
    ret->env = project->env;
    return 0;
}

/* Also over what the set-up did to them, so that a diff from here fits the source. */
static int copy_source(struct turn *turn, struct sandbox *to, struct error *err)
{
    cleanup(sandbox_discard) struct sandbox *from = NULL;
    cleanup(transfer_done) struct transfer *out = NULL, *in = NULL;
    if (source_fork(turn, "", &from, err) < 0 ||
        transfer_from_tree(from, NULL, SANDBOX_WORKSPACE, NULL, &out, err) < 0 ||
        transfer_to_tree(to, NULL, SANDBOX_WORKSPACE, &in, err) < 0)
        return error_code(err);
    return transfer_pour(in, next_piece, &(struct reading){ .transfer = out }, err);
}

/* A set-up leaves the workspace to user 1000, and git distrusts what is another's. */
static int take_workspace(struct turn *turn, struct sandbox *sandbox, struct error *err)
{
    const struct process_spec spec = {
        .argv = (const char *[]){ "/bin/sh", "-c", "[ -O . ] || chown \"$(id -u)\" .", NULL },
        .cwd = SANDBOX_WORKSPACE,
    };
    cleanup(buf_done) struct buf said = { .limit = KIB };
    struct process_exit exit;
    return turn_run(turn, sandbox, &spec, &said, &said, &exit, err);
}

int project_hand_over(struct turn *turn, const struct project *project, struct error *err)
{
    struct sandbox_spec spec;
    if (spec_for(turn, project, &spec, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *access = spec.access;
    struct sandbox *sandbox;
    if (turn_sandbox(turn, &spec, &sandbox, err) < 0 || copy_source(turn, sandbox, err) < 0 ||
        (project->task.image && take_workspace(turn, sandbox, err) < 0))
        return error_code(err);
    return turn_mark_base(turn, sandbox, err);
}

static int run_check_in(struct turn *turn, struct sandbox *sandbox, const char *command,
                        json_t *results, struct error *err)
{
    json_int_t limit_s = json_int(turn_spec(turn), "verify_timeout_s") ?: CHECK_DEFAULT_S;
    const struct process_spec spec = {
        .argv = (const char *[]){ "/bin/sh", "-c", command, NULL },
        .env = (const char *[]){ "CI=true", "NO_COLOR=1", NULL }, /* or some would watch for ever */
        .cwd = SANDBOX_WORKSPACE,
        .timeout_ms = (uint64_t)limit_s * 1000,
    };
    cleanup(buf_done) struct buf output = { .limit = CHECK_OUTPUT_MAX };
    struct process_exit exit;
    int64_t start = clock_ms();
    if (turn_run(turn, sandbox, &spec, &output, &output, &exit, err) < 0)
        return error_wrap(err, "run a check");
    for (size_t i = 0; i < output.len; i++)
        output.data[i] = output.data[i] ?: ' ';
    json_t *result =
        json_pack("{s:s, s:b, s:i, s:b, s:o, s:I}", "command", command, "passed",
                  exit.how == PROCESS_EXITED && exit.code == 0, "exit_code", exit.code, "timed_out",
                  exit.how == PROCESS_TIMED_OUT, "output", json_lossy(buf_str(&output), output.len),
                  "ms", (json_int_t)(clock_ms() - start));
    return json_array_append_new(results, result) < 0 ? error_memory(err) : 0;
}

static int run_checks(struct turn *turn, const struct project *project, const json_t *commands,
                      json_t *results, struct error *err)
{
    struct run run = improve_run(turn);
    struct sandbox_spec spec;
    if (spec_for(turn, project, &spec, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *access = spec.access;
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (improve_create(turn, spec, &sandbox, err) < 0 ||
        workspace_fill(&run, sandbox,
                       project->has_files ? &(struct files){ 0 } : &project->task.files, err) < 0)
        return error_code(err);
    turn_meter(turn, sandbox);
    for (size_t i = 0; i < json_array_size(commands); i++) {
        const char *command = json_string_value(json_array_get(commands, i));
        run_progress(&run, "checking in a fresh sandbox: %.200s", command);
        if (run_check_in(turn, sandbox, command, results, err) < 0)
            return error_code(err);
        turn_meter(turn, sandbox);
    }
    return 0;
}

int project_check(struct turn *turn, const struct project *project, const json_t *commands,
                  json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *results = json_array();
    if (!results || !commands)
        return error_memory(err);
    if (json_array_size(commands) && run_checks(turn, project, commands, results, err) < 0)
        return error_code(err);
    *ret = take_ptr(&results);
    return 0;
}
