/* The oracle for a program that reads its input and prints its answer. Each case runs in a fork of
 * its own, which gets that case's input and nothing else. */
#pragma once
#include "repair/caller.h"

/* What a run gave, or must give, as a value (value.h): its output without the newlines at its end;
 * with a status other than 0, {"stdout", "exit"}. -EINVAL unless the output is UTF-8. */
must_check int command_result(const char *output, size_t len, int status, json_t **ret,
                              struct error *err);

/* Runs the task's build in `caller->sandbox`, and gives the checkpoint for the cases to fork. If
 * the build fails it gives none, and fills `caller->broken`. With `is_baseline`, a tool that is
 * missing is -ENOEXEC. */
must_check int command_build(struct caller *caller, bool is_baseline, struct checkpoint **ret,
                             struct error *err);

/* `caller->run->prepared` must be that checkpoint. Errors are as for evaluate(). */
must_check int command_run_case(struct caller *caller, const char *input, int64_t limit_ms,
                                struct outcome *ret, struct error *err);
