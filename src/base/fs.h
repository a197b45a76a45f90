/* Files and directories. Paths are relative to `dir_fd`, which may be AT_FDCWD. */
#pragma once
#include "base/buf.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

/* Opens a regular file and returns its descriptor. Never blocks on a FIFO or a device: those are
 * -EINVAL, and a directory is -EISDIR. `ret_stat` may be NULL. */
must_check int file_open_regular(int dir_fd, const char *path, int flags, struct stat *ret_stat,
                                 struct error *err);

/* Appends a regular file to `out`. -EFBIG past its limit. */
must_check int file_read(int dir_fd, const char *path, struct buf *out, struct error *err);

/* Creates or truncates, and writes. `mode` applies to a new file, less the umask. */
must_check int file_write(int dir_fd, const char *path, const void *data, size_t len, mode_t mode,
                          struct error *err);

/* Replaces `path` whole or not at all, with exactly `mode`, and has synced it on return. */
must_check int file_replace(int dir_fd, const char *path, const void *data, size_t len, mode_t mode,
                            struct error *err);

/* Writes a value to a file of /proc or a cgroup. */
must_check printf_like(4, 5) int knob_write(int dir_fd, const char *path, struct error *err,
                                            const char *format, ...);

/* Like `mkdir -p`, of `path` and of all but its last component. */
must_check int dir_make(int dir_fd, const char *path, mode_t mode, struct error *err);
must_check int dir_make_parents(int dir_fd, const char *path, mode_t mode, struct error *err);

/* Opens a directory for listing, without following a final symlink. NULL with errno. */
DIR *dir_open(int dir_fd, const char *path);
void dir_done(DIR **dir);

/* The next entry but "." and "..". NULL at the end, with errno 0 unless reading failed. */
struct dirent *dir_next(DIR *dir);
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `entry` is being declared */
#define dir_foreach(entry, dir) for (struct dirent * entry; (entry = dir_next(dir));)

/* Like `rm -rf`: at any depth, through unreadable directories, and never along a symlink.
 * Nothing else may be changing the tree. A missing `path` is success. */
must_check int tree_remove(int dir_fd, const char *path, struct error *err);

/* The path of `name` in the directory that holds the running program. */
must_check int program_sibling(const char *name, char ret[static PATH_MAX], struct error *err);
