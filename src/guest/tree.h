/* A command's tree: every process that descends from it, whatever became of its parents and its
 * session. Each tree has a number of its own as the hard RLIMIT_LOCKS, which the kernel has long
 * ignored, which children inherit, and which nobody in a sandbox can raise. That costs no cgroup
 * and no supervising process. It is bookkeeping, not a boundary: a process may lower it. */
#pragma once
#include "base/buf.h"

#include <sys/types.h>

struct tree {
    uint64_t mark;
};

struct tree tree_new(void);

/* Puts the caller in the tree. Safe in a vfork() child; returns -1 with errno. */
must_check int tree_join(const struct tree *tree);

/* Signals every member (0 only counts), and returns how many there were. */
size_t tree_signal(const struct tree *tree, int signal);

/* Whether `holds` for the tree of every process but the guest. */
bool trees_all(bool (*holds)(struct tree));

/* Appends "sleep (pid 7), bash (pid 9)": the first few processes of any tree, or of none. */
void trees_name(struct buf *out);
