/* Byte streams into and out of a sandbox. The guest does the work, inside the sandbox's root and as
 * its user; its errno comes back unchanged (-ENOENT, -EACCES, -EISDIR, -ENOSPC...). Paths are
 * absolute. A handle is for one thread, and must not outlive its sandbox's. */
#pragma once
#include "archive/tar.h"
#include "sandbox/sandbox.h"

#include <sys/types.h>

struct transfer;

/* Out: open, then transfer_read() until it returns 0. Exactly `ret_size` bytes come, or an error.
 */
must_check int transfer_from_file(struct sandbox *sandbox, const char *path, uint64_t *ret_size,
                                  struct transfer **ret, struct error *err);

/* A tar archive of `dir`, less what `excludes` match: tar patterns, anchored at `dir`, in a list
 * that ends in NULL, or NULL. A file gives an archive of itself. A NULL `user` is the sandbox's. */
must_check int transfer_from_tree(struct sandbox *sandbox, const char *user, const char *dir,
                                  const char *const *excludes, struct transfer **ret,
                                  struct error *err);

/* Returns the length of the next piece, which is valid until the next call; 0 at the end. */
must_check ssize_t transfer_read(struct transfer *transfer, const char **ret, struct error *err);

/* In: open, transfer_write() any number of times, then transfer_finish(). */

/* Makes missing parents. The file is replaced at transfer_finish(), or not at all. With `mode` 0 an
 * existing file keeps its own, and a new one gets 0644. */
must_check int transfer_to_file(struct sandbox *sandbox, const char *path, mode_t mode,
                                struct transfer **ret, struct error *err);

/* Unpacks a tar archive over `dir`, making it if need be. -EINVAL for a bad archive. */
must_check int transfer_to_tree(struct sandbox *sandbox, const char *user, const char *dir,
                                struct transfer **ret, struct error *err);

/* Feeds a process started with `keep_stdin`; with `close`, its input ends when the transfer does.
 * Writes wait while the process does not read. -ESRCH if there is no such process; -EPIPE once it
 * has ended or closed its input. */
must_check int transfer_to_stdin(struct sandbox *sandbox, const char *process_id, bool close,
                                 struct transfer **ret, struct error *err);

must_check int transfer_write(struct transfer *transfer, const void *data, size_t len,
                              struct error *err);
must_check int transfer_finish(struct transfer *transfer, struct error *err);

/* Writes all that `source` has, and finishes. */
must_check int transfer_pour(struct transfer *transfer, tar_source *source, void *context,
                             struct error *err);

/* A transfer waits as long as the sandbox takes, which for a paused one, or a process that does not
 * read, is for ever. From now on it asks `wanted` while it waits, and fails with that error. */
typedef int transfer_check(void *context, struct error *err);
void transfer_only_while(struct transfer *transfer, transfer_check *wanted, void *context);

/* The same for each that this thread opens from now on. NULL ends that. */
void transfers_only_while(transfer_check *wanted, void *context);

void transfer_done(struct transfer **transfer);

/* A whole file in one call. */
must_check int sandbox_write_file(struct sandbox *sandbox, const char *path, const void *data,
                                  size_t len, mode_t mode, struct error *err);
