/* What happens before the baseline. docs/repair-setup.md has the rules.
 *
 * A set-up has up to two stages, and each is cached under a hash of all that it could see. The
 * early one sees only manifests and lock files, so it outlasts edits, and cannot hold an old copy
 * of the source. The late one sees every file, and is run again after any change. */
#pragma once
#include "repair/run.h"
#include "repair/task/task.h"

#define SETUP_DEFAULT_MS (INT64_C(15) * 60 * 1000)
#define SETUP_HOME "/home/user"
#define SETUP_KEY_SIZE 65

/* ---- setup.c */

/* The checkpoint that the task's set-up leaves, or NULL if it needs none; and whether that has the
 * task's files. Fills `env`, an object, with the variables for all that runs afterwards. Keeps to
 * the task's limit for set-up, not the run's deadline. -ENOEXEC, with the end of its output, if the
 * set-up fails. */
must_check int setup_run(const struct run *run, const struct task *task, json_t *env,
                         struct checkpoint **ret, bool *ret_has_files, struct error *err);

/* ---- plan.c */

struct setup_plan {
    struct buf early, late; /* scripts for the shell; either may be empty */
    struct buf shown;       /* both, for people */
    const char *needless;   /* optional: a command that succeeds if the image needs neither */
    struct buf path;        /* directories to go first in PATH, each followed by ':' */
    json_t *env;
    json_t *offline_env; /* further variables, for afterwards */
};

/* Start `ret` zeroed, and release it whatever the result. */
must_check int setup_plan(const struct task *task, struct setup_plan *ret, struct error *err);
void setup_plan_done(struct setup_plan *plan);

/* The files that the early stage sees. */
must_check int setup_manifests(const struct task *task, struct files *ret, struct error *err);

/* ---- cache.c. A cache that is damaged or full costs time, and fails no run. */

/* For a private server, whose catalog will not last: keeps exports in the directory instead. Call
 * it before engine_open(), which gives up root. */
must_check int setup_cache_open(const char *dir, struct error *err);

/* Waits until nobody else is making that set-up. Returns a descriptor, which holds them off. */
must_check int setup_cache_lock(const struct run *run, const char *key, struct error *err);

/* NULL for none. */
struct checkpoint *setup_cache_get(const struct run *run, const char *key);
void setup_cache_put(const struct run *run, const char *key, const struct checkpoint *checkpoint);
void setup_cache_drop(const struct run *run, const char *key);

/* ---- host.c */

/* Tells a private server, before engine_open(), what its owner offers it. `text` is a JSON object:
 * "cache", a directory; and for toolchains "dirs" to show, "path", "env", and a "stamp" that
 * changes when they do. `ret_dirs` ends in NULL, and lasts. */
must_check int setup_host_adopt(const char *text, const char *const **ret_dirs, struct error *err);

/* That object, or NULL. */
const json_t *setup_host_offer(void);

/* Appends what tells this host's interpreters and compilers from other versions of them. */
void setup_host_identify(struct buf *out);
