/* A backup of all that a server keeps, as one stream; docs/backup.md says what is in it. */
#pragma once
#include "archive/tar.h"
#include "sandbox/engine.h"

/* Sandboxes run on meanwhile, each but for the moment in which its files are read. The sink gets
 * nothing until all of them have been. -EBUSY if another backup is being taken. `without`, which
 * ends in NULL, has the ids of sandboxes and volumes whose own files are to be left out. */
must_check int backup_take(struct engine *engine, const char *const *without, tar_sink *sink,
                           void *context, struct error *err);

/* Fills a directory from data_dir_reserve() with the backup that `fd` yields, which is untrusted.
 * It does to the process what engine_open() does, and the jail ends when the process has. Appends
 * to `notes` a line for each secret that was left out. -EINVAL if the backup is not whole. */
must_check int backup_restore(int data_fd, int fd, struct buf *notes, struct error *err);

/* Makes the directory, or takes one that is empty, and locks and marks it so that no server starts
 * there until data_dir_complete(). data_dir_abandon() leaves things as they were before. */
struct reservation {
    const char *path;
    int fd, lock;
    bool made;
};

must_check int data_dir_reserve(const char *path, struct reservation *ret, struct error *err);
must_check int data_dir_complete(const struct reservation *dir, struct error *err);
must_check int data_dir_abandon(const struct reservation *dir, struct error *err);
