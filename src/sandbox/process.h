/* Commands in a sandbox. A handle is for one thread, and must not outlive its sandbox's. */
#pragma once
#include "base/buf.h"
#include "base/clock.h"
#include "sandbox/sandbox.h"

struct process;

struct process_spec {
    const char *const *argv; /* ends in NULL; a missing program is exit 127, not an error */
    const char *const *env;  /* optional "NAME=value" items over the sandbox's, ending in NULL */
    const char *cwd;         /* absolute; NULL for the image's, or else the workspace */
    const char *user;        /* NULL for the image's */
    uint64_t timeout_ms;     /* 0 for none */
    const void *input;       /* up to PROCESS_INPUT_MAX bytes of standard input */
    size_t input_len;
    bool keep_stdin;    /* leave standard input open for transfer_to_stdin() */
    bool kill_on_close; /* end its whole tree if the handle closes before it exits */
};

#define PROCESS_INPUT_MAX (8 * MIB)
#define PROCESS_ARGS_MAX (2 * MIB) /* argv and env together */

enum process_end {
    PROCESS_EXITED,
    PROCESS_SIGNALED,      /* code is 128 + signal */
    PROCESS_TIMED_OUT,     /* code is 124 */
    PROCESS_OUT_OF_MEMORY, /* it failed, and the kernel killed for memory while it ran */
};

struct process_exit {
    enum process_end how;
    int code;
    int signal; /* 0 unless one ended it */
};

enum process_event_kind {
    PROCESS_STDOUT,
    PROCESS_STDERR,
    PROCESS_EXIT, /* the last: it has ended and both its outputs are closed */
};

#define PROCESS_CHUNK_MAX (256 * KIB)

struct process_event {
    enum process_event_kind kind;
    const char *data; /* valid until the next call */
    size_t len;
    struct process_exit exit;
};

/* -EINVAL for an unknown user or a bad directory, -E2BIG past a limit, -EAGAIN if the sandbox has
 * no room for another process. */
must_check int process_start(struct sandbox *sandbox, const struct process_spec *spec,
                             struct process **ret, struct error *err);

const char *process_id(const struct process *process);

/* The next event. No output is dropped: a slow caller slows the command. -ETIMEDOUT at `deadline`,
 * after which the call may be repeated. A sandbox that dies is an error, never an exit. */
must_check int process_next(struct process *process, int64_t deadline, struct process_event *ret,
                            struct error *err);

/* For poll(), once process_next() has said -ETIMEDOUT. */
int process_fd(const struct process *process);

void process_done(struct process **process);

/* Runs a command to its end. Output past a buffer's limit is dropped, which sets its `error`. */
must_check int process_run(struct sandbox *sandbox, const struct process_spec *spec,
                           struct buf *out, struct buf *errors, struct process_exit *ret,
                           struct error *err);
