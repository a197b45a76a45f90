/* Starts a command's first process. */
#pragma once
#include "guest/account.h"
#include "guest/tree.h"
#include "wire/channel.h"

/* Once, before the guest closes its /proc entries to itself by ceasing to be dumpable. */
void spawn_init(void);

/* Takes the arguments, environment and directory from a GUEST_START request. `stdio` is borrowed.
 * Returns the pid. A program that cannot be run is the child's failure, with status 126 or 127. */
must_check pid_t spawn(const struct frame *request, const struct account *account,
                       const struct tree *tree, const int stdio[3], struct error *err);
