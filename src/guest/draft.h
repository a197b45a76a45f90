/* The next contents of a file, written aside and put in its place whole or not at all. */
#pragma once
#include "base/fs.h"

struct draft {
    int fd; /* write here */
    bool in_place;
    char target[PATH_MAX], temp[PATH_MAX];
};

/* Makes missing parents, follows symlinks, and refuses what the user could not write or is not a
 * regular file. With `mode` 0, a file keeps its own, and a new one gets 0644. */
must_check int draft_open(const char *path, mode_t mode, struct draft *draft, struct error *err);
must_check int draft_commit(struct draft *draft, struct error *err);

/* For a draft that was initialised with `.fd = -1`. */
void draft_done(struct draft *draft);
