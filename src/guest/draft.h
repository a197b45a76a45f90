/* The next contents of a file, written aside and put in its place whole or not at all. */
#pragma once
#include "base/fs.h"

/* How a draft's name starts. It tells a watch whether the file is new. */
#define DRAFT_PREFIX ".bothy-draft-"
#define DRAFT_NEW DRAFT_PREFIX "new-"

/* A fresh name in the directory of `path`. False with errno. */
must_check bool draft_name_beside(const char *path, const char *prefix, char ret[static PATH_MAX]);

struct draft {
    int fd; /* write here */
    mode_t mode;
    bool in_place, must_set_mode;
    char target[PATH_MAX], temp[PATH_MAX];
};

/* Makes missing parents, follows symlinks, and refuses what the user could not write or is not a
 * regular file. With `mode` 0, a file keeps its own, and a new one gets 0644. */
must_check int draft_open(const char *path, mode_t mode, struct draft *draft, struct error *err);
must_check int draft_commit(struct draft *draft, struct error *err);

/* For a draft that was initialised with `.fd = -1`. */
void draft_done(struct draft *draft);
