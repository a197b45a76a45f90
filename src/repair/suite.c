#include "repair/suite.h"

#include "base/text.h"
#include "sandbox/process.h"
#include "sandbox/transfer.h"

static int run_once(const struct run *run, const struct task *task, const struct files *changes,
                    const struct checks *checks, struct evaluation *ret, struct error *err)
{
    cleanup(files_done) struct files files = { 0 };
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if ((changes && files_copy(changes, &files, err) < 0) ||
        evaluation_sandbox(run, task, &files, &sandbox, err) < 0)
        return error_code(err);
    const struct files *laid = checks->suite.laid;
    for (size_t i = 0; laid && i < laid->count; i++) {
        char path[PATH_MAX];
        text_format(path, sizeof(path), SANDBOX_WORKSPACE "/%s", laid->items[i].path);
        if (sandbox_write_file(sandbox, path, laid->items[i].data, laid->items[i].len, 0, err) < 0)
            return error_code(err);
    }
    *ret = (struct evaluation){ .outcomes = calloc(1, sizeof(struct outcome)) };
    if (!ret->outcomes)
        return error_memory(err);
    ret->total = 1;
    ret->output.limit = EVALUATION_OUTPUT_MAX;
    struct process_spec spec = {
        .argv = (const char *[]){ "/bin/sh", "-c", task->command, NULL },
        .timeout_ms = (uint64_t)run->evaluation_ms,
    };
    struct process_exit exit;
    if (process_run(sandbox, &spec, &ret->output, &ret->output, &exit, err) < 0)
        return error_code(err);
    char detail[64];
    text_format(detail, sizeof(detail), "exit status %d", exit.code);
    *ret->outcomes = outcome_of(exit.code ? OUTCOME_FAILED : OUTCOME_PASSED, detail);
    ret->outcomes->settled = true;
    ++*(exit.code ? &ret->failed : &ret->passed);
    return 0;
}

int suite_baseline(const struct run *run, const struct task *task, const struct files *laid,
                   struct checks *ret_checks, struct evaluation *ret, struct error *err)
{
    *ret_checks = (struct checks){ .path = "tests", .suite.laid = laid };
    if (!(ret_checks->items = calloc(1, sizeof(struct check))) ||
        !(ret_checks->items->name = strdup(WHOLE_COMMAND)))
        return error_memory(err);
    ret_checks->count = 1;
    return run_once(run, task, NULL, ret_checks, ret, err);
}

int suite_evaluate(const struct run *run, const struct task *task, const struct files *changes,
                   const struct checks *checks, maybe_unused enum pace pace,
                   struct evaluation *evaluation, struct error *err)
{
    if (evaluation->outcomes || !checks->count)
        return 0;
    return run_once(run, task, changes, checks, evaluation, err);
}
