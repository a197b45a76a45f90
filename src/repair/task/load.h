/* Reads a task from the files of its directory. */
#pragma once
#include "base/yaml.h"
#include "repair/task/room.h"
#include "repair/task/task.h"

/* A task with what proposers may not see. Only the loop and the judge get one. */
struct full_task {
    struct task task;
    struct checks hidden;
    struct files hidden_tests; /* for ORACLE_TESTS: laid in only for judging */
    struct files withheld;     /* repair.yaml, the check files, and whatever repeats them */
    struct yaml *yaml, *given; /* repair.yaml, and the keys that came with the request */
    struct task_room room;
};

/* Takes `files`, whatever the result. Bad input is -EINVAL, naming the file and the line. */
must_check int task_load(struct files *files, struct full_task **ret, struct error *err);

/* The same, where keys of the object `options` (test, setup, patchable...) override the task
 * file's. With `test` there need be no such file. `options` may be NULL, and is not kept. */
must_check int task_load_with(struct files *files, const json_t *options, struct full_task **ret,
                              struct error *err);

void task_done(struct full_task **task);
