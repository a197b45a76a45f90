/* Reads a patch for signs that it is aimed at the tests rather than at the fault. It is a net for
 * the plain cases, and gives a proposer a reason; the defences that matter work when the tests run.
 */
#pragma once
#include "repair/task/task.h"

/* -EBADMSG with the reason if `new` has such a sign and `old` has none of its kind. */
must_check int screen_change(const struct file *old, const struct file *new,
                             enum results_source source, struct error *err);

/* For a file that may hold tests beside the program: -EBADMSG unless its assertions all stay. */
must_check int screen_assertions(const struct file *old, const struct file *new, struct error *err);
