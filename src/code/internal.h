/* What the interpreter's files share, and the protocol of the kernels in runners/kernels/. A kernel
 * outlives the daemon that started it, so the protocol may only grow.
 *
 * A kernel reads descriptor 7, where each field ends in a NUL. First come its own source, and then
 * a name and a text for each other file that it needs, and an empty field. Each request after that
 * is a verb, a token, code, any "NAME=value" items, and an empty field. The verbs are run and ping.
 *
 * It answers on its real stdout and stderr, which it shares with the code and its children, so that
 * no output is lost or out of order whoever writes it. Its own part is in records: RECORD_MARK, the
 * request's random token, a kind, a text and a newline, in one write that a pipe keeps whole. */
#pragma once
#include "base/embedded.h"
#include "base/random.h"
#include "code/code.h"
#include "sandbox/process.h"

#define RECORD_MARK '\036'
#define RECORD_MAX 4096

enum record_kind {
    RECORD_OPEN = '[',  /* the first piece of an event's JSON */
    RECORD_MORE = '+',  /* another */
    RECORD_CLOSE = ']', /* the last */
    RECORD_DONE = '.',  /* on both streams, with the number of executions so far */
};

#define INTERRUPT_GRACE_MS 5000

/* ---- language.c */

struct language {
    const char *name, *alias;
    const char *program, *flag, *loader; /* the command that reads the first field and runs it */
    const char *files[6];                /* that field, and the others; ends in NULL */
    bool always_listed;
};

extern const struct language languages[]; /* ends in a row of zeros */

/* NULL is Python. */
must_check int language_find(const char *name, const struct language **ret, struct error *err);

/* All that a new kernel reads before its first request. Returns the length of the first field. */
size_t language_write_files(const struct language *language, struct buf *out);

/* ---- context.c */

#define CONTEXT_ID_SIZE 32

struct context {
    struct sandbox *sandbox;
    char id[CONTEXT_ID_SIZE];
    char process[sizeof(CODE_PROCESS_PREFIX) + CONTEXT_ID_SIZE];
    const struct language *language;
    char cwd[CODE_CWD_MAX + 1];
    char user[256]; /* "" for the sandbox's */
    bool is_default, prefer_root;
};

/* Fills in all but what context_look_up() may find. */
must_check int context_select(struct sandbox *sandbox, const char *id,
                              const struct code_setup *setup, struct context *ret,
                              struct error *err);

/* The record of its kernel, running or ended. Starts that of an unused default context. */
must_check int context_look_up(struct context *context, struct process_record *ret,
                               struct error *err);

/* Starts a kernel, unless one runs. */
must_check int kernel_start(const struct context *context, struct error *err);
must_check int kernel_kill(const struct context *context, struct error *err);

/* Never resumes a paused sandbox, which is -ENOTCONN. -ECHILD if the kernel has exited. */
must_check int kernel_signal(const struct context *context, int signal, struct error *err);

/* ---- queue.c */

struct ticket;

/* Waits for all who asked earlier with the same sandbox and name. `listener` may be NULL. */
must_check int ticket_take(struct sandbox *sandbox, const char *name,
                           const struct code_listener *listener, struct ticket **ret,
                           struct error *err);
void ticket_done(struct ticket **ticket);

must_check int listener_wait(const struct code_listener *listener, int fd, int64_t deadline,
                             struct error *err);

/* ---- link.c: a connection to a kernel, for one caller's turn. */

struct link {
    const struct context *context;
    struct process *output;
    struct transfer *input;
    char mark[1 + ID_SIZE];
    struct link_stream {
        struct buf bytes;
        size_t at;
        bool done;
    } streams[PROCESS_STREAMS];
    struct buf event;
    uint64_t count;
    bool exited;
    int reminder; /* a signal for each second of silence, as code may start after an interrupt */
};

struct link_item {
    enum {
        LINK_TEXT,      /* whole characters, on `stream` */
        LINK_EVENT,     /* JSON, unchecked */
        LINK_OVERSIZED, /* an event past CODE_RESULTS_MAX */
        LINK_DONE,      /* the request has been answered */
        LINK_DEAD,      /* see process_record() */
    } kind;
    int stream;
    const char *data; /* valid until the next call */
    size_t len;
};

/* Reads from where the kernel's output stood in `record`. */
must_check int link_open(struct link *link, const struct context *context,
                         const struct process_record *record, struct error *err);
must_check int link_send(struct link *link, const char *verb, const char *code,
                         const char *const *env, struct error *err);
/* -ETIMEDOUT at the deadline, after which the call may be repeated. */
must_check int link_next(struct link *link, const struct code_listener *listener, int64_t deadline,
                         struct link_item *ret, struct error *err);
void link_done(struct link *link);

/* ---- run.c */

/* Waits for its turn, and until the kernel answers. */
must_check int context_await(struct context *context, struct error *err);
