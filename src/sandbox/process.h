/* Commands in a sandbox. A handle is for one thread, and must not outlive its sandbox's. */
#pragma once
#include "base/buf.h"
#include "base/clock.h"
#include "sandbox/sandbox.h"

struct process;

struct terminal_size {
    uint16_t columns, rows;
};

struct process_spec {
    const char *const *argv; /* ends in NULL; a missing program is exit 127, not an error */
    const char *const *env;  /* optional "NAME=value" items over the sandbox's, ending in NULL */
    const char *cwd;         /* absolute; NULL for the session's or the image's */
    const char *user;        /* NULL for the image's */
    const char *session;     /* optional; made if need be. `cd` and `export` carry over in it */
    const char *id;          /* optional; -EEXIST while a running process has it */
    const char *label;       /* what lists show of it; by default, its arguments */
    uint64_t timeout_ms;     /* 0 for none */
    const void *input;       /* up to PROCESS_INPUT_MAX bytes of standard input */
    size_t input_len;
    bool keep_stdin; /* leave standard input open for transfer_to_stdin() */
    bool
        kill_on_close; /* end its whole tree, or hang up its terminal, if the handle closes first */
    /* Nobody reads it: its latest output is kept, and its record outlasts it. The handle gives only
     * process_record(). */
    bool background;
    bool dispensable; /* the sandbox sleeps in spite of it and its tree, which kills them */
    /* If set, it runs on a terminal, and all output is PROCESS_STDOUT. A session has one terminal:
     * if that is running it is joined, and its recent output comes first. */
    struct terminal_size terminal;

    const char *const *base_env; /* like `env`, but under the sandbox's */
    /* `cwd` may start at the user's home, as "~/x" or "x". An unknown user is -EKEYREJECTED. */
    bool login;
    /* Handles may come and go; see process_rejoin(). It waits for the slowest, its record outlasts
     * it for a while, and its timeout is SIGKILL with no warning. */
    bool rejoinable;
    /* With that, if not 0: its output is kept even once it has been read, until the next process
     * of the same series starts. So a reader that died before storing it can watch it again. */
    uint64_t series;
    const char *memo; /* optional text of up to PROCESS_MEMO_MAX bytes, for process_memo() */
};

#define PROCESS_ID_MAX 128
#define TERMINAL_REPLAY_MAX (256 * KIB)
#define PROCESS_INPUT_MAX (8 * MIB)
#define PROCESS_ARGS_MAX (2 * MIB) /* argv and env together */
#define PROCESS_MEMO_MAX (3 * MIB)

enum process_end {
    PROCESS_EXITED,
    PROCESS_SIGNALED,      /* code is 128 + signal */
    PROCESS_TIMED_OUT,     /* code is 124 */
    PROCESS_OUT_OF_MEMORY, /* it failed, and the kernel killed for memory while it ran */
    PROCESS_DISK_FULL,     /* it failed, and the sandbox could not write at the time */
};

struct process_exit {
    enum process_end how;
    int code;
    int signal; /* 0 unless one ended it */
};

enum {
    PROCESS_STREAMS = 2
}; /* arrays of this size are indexed by PROCESS_STDOUT and _STDERR */

struct process_record {
    char id[160], label[2048];
    int pid;
    bool background, terminal;
    uint64_t written[PROCESS_STREAMS];
    int64_t started_ms, ended_ms; /* since 1970; the second is 0 while it runs */
    struct process_exit exit;     /* once it has ended */
    bool killed;                  /* by process_kill() */
    bool slain; /* it was killed and is gone, though `ended_ms` may wait for a slow handle */
};

enum process_event_kind {
    PROCESS_STDOUT,
    PROCESS_STDERR,
    PROCESS_EXIT, /* the last: it has ended and both its outputs are closed */
    /* These two come only from process_watch(), and from a terminal that others are viewing. */
    PROCESS_DROPPED,
    PROCESS_CAUGHT_UP, /* the last, of a watch that does not follow */
};

#define PROCESS_CHUNK_MAX (256 * KIB)

struct process_event {
    enum process_event_kind kind;
    const char *data; /* valid until the next call */
    size_t len;
    uint64_t dropped[PROCESS_STREAMS];
    struct process_exit exit;
};

/* -EINVAL for an unknown user or a bad directory, -E2BIG past a limit, -EAGAIN if the sandbox has
 * no room for another process. */
must_check int process_start(struct sandbox *sandbox, const struct process_spec *spec,
                             struct process **ret, struct error *err);

struct process_watch {
    uint64_t from[PROCESS_STREAMS]; /* -EINVAL if past the end */
    bool follow;                    /* to its exit; a slow watcher misses output */
    bool quiet;                     /* only its exit */
    bool paced;                     /* with `follow`: a slow watcher slows the process instead */
};

/* A handle on a process that is running, or was in the background. -ESRCH if there is none. */
must_check int process_watch(struct sandbox *sandbox, const char *id,
                             const struct process_watch *watch, struct process **ret,
                             struct error *err);

/* A handle on a rejoinable process, from the first output that no other handle has been sent. Only
 * what overflowed while it had no handle is dropped. */
must_check int process_rejoin(struct sandbox *sandbox, const char *id, struct process **ret,
                              struct error *err);

/* As it was when the handle was made, or after PROCESS_EXIT as it ended. */
const struct process_record *process_record(const struct process *process);

/* For a terminal. Neither waits for the program to read. */
must_check int process_type(struct process *process, const void *data, size_t len,
                            struct error *err);
must_check int process_resize(struct process *process, struct terminal_size size,
                              struct error *err);

/* The next event. No output is dropped: a slow caller slows the command. -ETIMEDOUT at `deadline`,
 * after which the call may be repeated, with a new one or with 0, which only looks. A sandbox that
 * dies is an error, never an exit. */
must_check int process_next(struct process *process, int64_t deadline, struct process_event *ret,
                            struct error *err);

/* For poll(), once process_next() has said -ETIMEDOUT. */
int process_fd(const struct process *process);

void process_done(struct process **process);

/* Runs a command to its end. Output past a buffer's limit is dropped, which sets its `error`. */
must_check int process_run(struct sandbox *sandbox, const struct process_spec *spec,
                           struct buf *out, struct buf *errors, struct process_exit *ret,
                           struct error *err);

/* Calls `each` for every process, the latest first; or if `id` is not NULL, for that one. */
typedef int process_visitor(const struct process_record *record, void *context, struct error *err);
must_check int process_list(struct sandbox *sandbox, const char *id, process_visitor *each,
                            void *context, struct error *err);

/* The same for the rejoinable ones, ended or not; if `pid` is not 0, for those that had it. */
must_check int process_list_rejoinable(struct sandbox *sandbox, int pid, process_visitor *each,
                                       void *context, struct error *err);

/* Appends the memo, which a process that has ended may have lost. */
must_check int process_memo(struct sandbox *sandbox, const char *id, struct buf *out,
                            struct error *err);

/* process_resize() without a handle. -ENOTTY if it has no terminal. */
must_check int process_set_size(struct sandbox *sandbox, const char *id, struct terminal_size size,
                                struct error *err);

/* To its process group. -ECHILD if it has exited. */
must_check int process_signal(struct sandbox *sandbox, const char *id, int signal,
                              struct process_record *ret, struct error *err);

/* Ends all that descends from it, with SIGTERM and five seconds later SIGKILL, and waits. */
must_check int process_kill(struct sandbox *sandbox, const char *id, struct process_record *ret,
                            struct error *err);

/* The same with SIGKILL at once. It waits for the deaths, but not for the output to be read. */
must_check int process_slay(struct sandbox *sandbox, const char *id, struct error *err);

/* Whether something on the sandbox's loopback accepts a connection on `port` or, with a `path`,
 * answers a GET of it with a status from 200 to 399. Returns 1 or 0. */
must_check int sandbox_port_ready(struct sandbox *sandbox, uint16_t port, const char *path,
                                  struct error *err);

/* Lays the image's variables and then the sandbox's own over `into`. False if memory ran out. */
must_check bool sandbox_merge_variables(const struct sandbox *sandbox, json_t *into);
