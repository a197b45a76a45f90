/* Tools: named operations on a sandbox that take a JSON object and give one. The built-in ones run
 * in the guest, with no program started; git's run the sandbox's own git. docs/tools.md has the
 * replies. Besides the errors of sandbox.h and the file system's own:
 *   -EINVAL     a field is unknown, missing or wrong; the message names it
 *   -ENODEV     a FIFO, socket or device where a regular file is needed
 *   -EILSEQ     a binary file where text is needed
 *   -ENODATA    an edit's text is not there
 *   -ENOTUNIQ   it is there more than once
 *   -ECANCELED  timeout_ms ran out
 *   -EREMOTEIO  git failed; the message ends with what it said
 *   -ENOPKG     the sandbox has no git */
#pragma once
#include "base/json.h"
#include "sandbox/sandbox.h"

enum param_type {
    PARAM_TEXT,   /* not empty, and without a NUL */
    PARAM_WORD,   /* the same, which a program could not take for an option */
    PARAM_BYTES,  /* any string */
    PARAM_CHOICE, /* one of `choices` */
    PARAM_MODE,   /* a string of octal digits */
    PARAM_TEXTS,  /* an array of PARAM_TEXT, or one alone */
    PARAM_FLAG,
    PARAM_NUMBER, /* whole, from `min` to `max` */
};

#define PARAM_REQUIRED "required"

struct tool_param {
    const char *name;
    enum param_type type;
    const char *fallback; /* as JSON; or NULL for none; or PARAM_REQUIRED */
    const char *about;
    int64_t min, max;
    const char *const *choices; /* ends in NULL */
};

struct tool;

/* `request` has been checked, and has its defaults. */
typedef int tool_runner(struct sandbox *sandbox, const struct tool *tool, const json_t *request,
                        json_t **ret, struct error *err);

struct tool {
    const char *name; /* "read", "git_clone" */
    const char *about;
    const struct tool_param *params; /* ends in a row of zeros */
    const char *runtime;             /* "builtin" or "linux" */
    tool_runner *run;                /* NULL for one that streams */
};

extern const struct tool tool_list[]; /* ends in a row of zeros */

const struct tool *tool_named(const char *name); /* NULL if there is none */

/* The JSON Schema of its requests. NULL if memory ran out. */
json_t *tool_schema(const struct tool *tool);

/* A copy of `request` with its defaults filled in, or -EINVAL. The calls below do this themselves.
 */
must_check int tool_check(const struct tool *tool, const json_t *request, json_t **ret,
                          struct error *err);

/* The reply is an object that names the runtime. The rest of it is the sandbox's word: sound JSON,
 * but check the type of any field before use. */
must_check int tool_call(struct sandbox *sandbox, const struct tool *tool, const json_t *request,
                         json_t **ret, struct error *err);

/* ---- A handle is for one thread, and must not outlive its sandbox's. Closing ends the watch. */

struct watch;

/* Returns once every directory is being watched. */
must_check int watch_start(struct sandbox *sandbox, const json_t *request, struct watch **ret,
                           struct error *err);

/* The next event, whose name (static) is "watching", which comes first, "change", "skipped" or
 * "overflow". -ETIMEDOUT at `deadline`, after which the call may be repeated; -ENOENT once the
 * directory has gone. */
must_check int watch_next(struct watch *watch, int64_t deadline, const char **ret_name,
                          json_t **ret, struct error *err);

/* For poll(), once watch_next() has said -ETIMEDOUT. */
int watch_fd(const struct watch *watch);

void watch_done(struct watch **watch);
