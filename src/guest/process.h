/* The commands that the guest has started: their pipes, their recent output, and their ends. */
#pragma once
#include "base/random.h"
#include "guest/ring.h"
#include "guest/tree.h"
#include "wire/channel.h"

#define PROCESSES_MAX 1024

enum {
    STREAM_OUT,
    STREAM_ERR,
    STREAMS
};

struct stream {
    int fd; /* -1 once it has ended */
    bool widened;
    struct ring ring;
    uint64_t hold; /* output from here on is still owed to a client; HOLD_NONE if none is */
};

#define HOLD_NONE UINT64_MAX

struct process {
    struct process *next;
    char id[ID_SIZE];
    pid_t pid;
    struct tree tree;
    unsigned clients;

    struct stream streams[STREAMS];
    int input_fd;
    struct buf input; /* not yet written */
    size_t input_at;
    bool input_ends; /* close it once that is written */

    int64_t timeout_at;
    int64_t kill_at; /* NEVER unless its tree is being ended */
    uint64_t oom_kills;
    bool reaped, timed_out, out_of_memory;
    int status;
};

extern struct process *processes;

must_check int process_start(const struct frame *request, struct process **ret, struct error *err);
struct process *process_find(const char *id);

/* It has exited and its outputs have ended. */
bool process_finished(const struct process *process);

/* Ends its whole tree: SIGTERM now, and SIGKILL after the grace. */
void process_end(struct process *process, int grace_ms);

bool stream_has_room(const struct stream *stream);
void stream_read(struct stream *stream);
void process_write_input(struct process *process);

/* Collects every child that has died, orphans too. */
void processes_reap(void);

/* Acts on timeouts, and forgets the finished that no client needs. Returns when to call it next. */
int64_t processes_tend(void);
