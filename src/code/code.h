/* The code interpreter. A context is a kernel, one long-lived process in the sandbox, whose
 * variables last from one execution to the next. The guest's record of that process is all the
 * state there is, so contexts outlive the daemon. Safe from any thread.
 *
 * Errors, besides a sandbox's:
 *   -EINVAL   an unknown language or user, a bad directory or variable
 *   -ESRCH    no such context
 *   -EMLINK   the sandbox has CODE_CONTEXTS_MAX contexts, or the context CODE_QUEUE_MAX callers
 *   -ENOEXEC  the kernel cannot start, as in an image without its language */
#pragma once
#include "base/json.h"
#include "sandbox/sandbox.h"

#define CODE_SOURCE_MAX (8 * MIB)
#define CODE_OUTPUT_MAX (16 * MIB)  /* of an execution's stdout and stderr together */
#define CODE_RESULTS_MAX (32 * MIB) /* of its results, as JSON */
#define CODE_EVENTS_MAX 10000       /* likewise, in number */
#define CODE_VALUES_MAX 2000000     /* and the JSON values in them, which are kept parsed */
#define CODE_CONTEXTS_MAX 32
#define CODE_QUEUE_MAX 256
#define CODE_CWD_MAX 1024
#define CODE_PROCESS_PREFIX "code:" /* and the context's id make the id of its kernel's process */

/* How a kernel is started. Each member may be NULL, for Python and the sandbox's own. */
struct code_setup {
    const char *language; /* python, javascript (js), typescript (ts) or bash */
    const char *cwd;      /* absolute */
    const char *user;
    bool prefer_root; /* instead of `user`: root, if the sandbox allows it */
};

struct code_request {
    const char *code;
    const char *context;     /* NULL for the default context of `setup.language` */
    struct code_setup setup; /* the rest of it counts only when that context is first used */
    const char *const *env;  /* optional "NAME=value" items, for this execution, ending in NULL */
    uint64_t timeout_ms;     /* from when the code starts; 0 for none */
};

/* Where an execution's events go. Either function ends the execution, which interrupts the code,
 * by returning an error. */
struct code_listener {
    /* Optional for code_collect(). `event` is borrowed, and its `type` is
     *   start           context, execution_count; once, and first
     *   stdout, stderr  text
     *   result          is_main_result, and any of text, html, markdown, svg, png, jpeg, pdf (the
     *                   last three in base64), latex, json, javascript, data, chart, extra
     *   error           name, value, traceback; at most once, and last. A timeout is named
     *                   ExecutionTimeout, and the kernel's death DeadKernel */
    int (*event)(void *context, const json_t *event, struct error *err);
    /* Optional. Waits until `fd` is readable as fd_wait() does, while watching the client. */
    int (*wait)(void *context, int fd, int64_t deadline, struct error *err);
    void *context;
};

/* Runs code, after the executions that came to its context before. Code that fails is no error. */
must_check int code_run(struct sandbox *sandbox, const struct code_request *request,
                        const struct code_listener *listener, struct error *err);

/* The same as one object: {context, execution_count, stdout, stderr, results, error}, where `error`
 * may be null. `listener` may be NULL. */
must_check int code_collect(struct sandbox *sandbox, const struct code_request *request,
                            const struct code_listener *listener, json_t **ret, struct error *err);

/* A context is described as {id, language, cwd}. The first returns once its kernel is ready. The
 * list has Python's and JavaScript's default contexts even before their first use, as `defaults`
 * would start them. */
must_check int code_context_create(struct sandbox *sandbox, const struct code_setup *setup,
                                   json_t **ret, struct error *err);
must_check int code_context_list(struct sandbox *sandbox, const struct code_setup *defaults,
                                 json_t **ret, struct error *err);

/* Both end its kernel at once, with all that it started. A restart keeps the id. */
must_check int code_context_restart(struct sandbox *sandbox, const char *id, struct error *err);
must_check int code_context_delete(struct sandbox *sandbox, const char *id, struct error *err);
