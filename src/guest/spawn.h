/* Starts a command's first process. */
#pragma once
#include "guest/account.h"
#include "guest/session.h"
#include "guest/tree.h"

/* Once, before the guest closes its /proc entries to itself by ceasing to be dumpable. */
void spawn_init(void);

struct spawn {
    const struct frame *request; /* GUEST_START, for the arguments, environment and directory */
    const struct account *account;
    const struct tree *tree;
    int stdio[3];  /* borrowed */
    bool terminal; /* they are one, which becomes its controlling terminal */
};

/* Returns the pid. A program that cannot be run is the child's failure, with status 126 or 127,
 * except on a terminal, where it is an error. Sets `ret_capture` if a session may be changed. */
must_check pid_t spawn(const struct spawn *what, struct capture **ret_capture, struct error *err);
