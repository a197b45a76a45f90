/* What the guest tells of its processes and sessions; see FIELD_PROCESS. */
#pragma once
#include "guest/process.h"

void record_write(const struct process *process, struct buf *fields);

/* A memento is what a guest knows that is not in the sandbox's files: its sessions, and how its
 * background processes ended. The daemon keeps it while the sandbox sleeps. */
void memento_write(struct buf *fields);
must_check int memento_read(const struct frame *memento, struct error *err);
