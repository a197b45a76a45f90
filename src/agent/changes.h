/* What an agent did to the workspace, from the files alone. Two checkpoints are compared outside
 * the sandbox, so nothing in it has a say: not its git, its commits or its settings. It need not be
 * awake or have git, and no other sandbox is made.
 *
 * As with git, a file is left out if a .gitignore names it and no index does. A file that was there
 * at the start answers only to the rules of that time. Well-known caches count as ignored. */
#pragma once
#include "base/json.h"
#include "sandbox/checkpoint/checkpoint.h"

#define CHANGES_FILES_MAX 10000
#define CHANGES_FILE_MAX (32 * MIB) /* on either side */
#define CHANGES_DIFF_MAX (8 * MIB)

/* Deletes a checkpoint, if it is still there. */
void changes_forget(struct engine *engine, const char *tenant, const char *base);

/* Gives an object that can be laid over a kind's result:
 *
 *   "diff"            UTF-8 that `git apply` takes, with modes, symlinks and binary files
 *   "changes"         [{"path", "status": added|deleted|modified, "binary"?, "omitted"?: why,
 *                       "old"?, "new"?: {"type": file|symlink, "mode" or "target"}}]
 *   "diff_truncated"  whether a limit kept any file out of the diff */
must_check int changes_between(const struct checkpoint *from, const struct checkpoint *to,
                               json_t **ret, struct error *err);

/* The same, to be applied to `origin`. `from` has the files of that, and others that a set-up made.
 */
must_check int changes_for(const struct checkpoint *origin, const struct checkpoint *from,
                           const struct checkpoint *to, json_t **ret, struct error *err);

/* The same from `base` to the sandbox as it is now. */
must_check int changes_since(struct engine *engine, struct sandbox *sandbox, const char *base,
                             json_t **ret, struct error *err);
