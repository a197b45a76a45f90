/* Check files: a JSON object a line, or a JSON array of them. */
#pragma once
#include "repair/task/task.h"

/* `file` is borrowed for its path. -EINVAL names the file and the line. */
must_check int checks_parse(const struct file *file, enum oracle oracle, struct checks *ret,
                            struct error *err);
void checks_done(struct checks *checks);
