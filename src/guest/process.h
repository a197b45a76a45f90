/* The commands that the guest has started: their pipes or terminals, their recent output, and
 * their ends. */
#pragma once
#include "guest/ring.h"
#include "guest/session.h"
#include "guest/tree.h"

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
    uint64_t sent; /* the furthest that such a client has come */
};

#define HOLD_NONE UINT64_MAX

struct process {
    struct process *next; /* the one started before it */
    char id[GUEST_NAME_SIZE];
    char *label, *memo;
    pid_t pid;
    struct tree tree;
    bool background; /* its record outlasts it */
    bool terminal, dispensable;
    bool rejoinable; /* see struct process_spec; cleared when its record is to go */
    bool accounted;  /* a client has had its exit, or it was put in the background for that */
    uint64_t series; /* see struct process_spec; 0 once the next of the series has started */
    unsigned clients;
    struct capture *capture;

    struct stream streams[STREAMS];
    int input_fd;
    struct buf input; /* not yet written */
    size_t input_at;
    bool input_ends; /* close it once that is written */

    int64_t timeout_at;
    int64_t kill_at;   /* NEVER unless it is being ended */
    pid_t foreground;  /* not 0 after a hang-up, which ends only this group and the first */
    uint64_t drain_to; /* how far a terminal is read once its shell has gone */
    uint64_t oom_kills;
    bool reaped, timed_out, out_of_memory, disk_full, killed;
    bool slain; /* it was being ended, and nothing of its tree is left */
    int code, signal;
    int64_t started_ms, ended_ms; /* by the wall clock; the second is 0 until it has finished */
};

extern struct process *processes;

/* Adds a record with no process behind it yet. -EEXIST if a running one has the id; a finished one
 * gives it up. */
must_check int process_add(const char *id, const char *label, struct process **ret,
                           struct error *err);

must_check int process_start(const struct frame *request, struct process **ret, struct error *err);

/* Whether it is running, or was in the background. */
bool process_is_listed(const struct process *process);
struct process *process_find(const char *id);

/* It has exited, its outputs have ended, and any ending of its tree is complete. */
bool process_finished(const struct process *process);

/* Ends its whole tree: SIGTERM now, and SIGKILL after the grace. */
void process_end(struct process *process, int grace_ms);

/* Ends a terminal as a lost line does. What was detached from it, with nohup say, lives on. */
void process_hang_up(struct process *process);

must_check int process_resize(const struct process *process, const struct frame *size,
                              struct error *err);

bool stream_has_room(const struct stream *stream);
void stream_read(struct stream *stream);
void process_write_input(struct process *process);

/* Whether every process besides the guest is in the tree of a dispensable command. */
bool processes_are_dispensable(void);

/* Collects every child that has died, orphans too. */
void processes_reap(void);

/* Around a pause, which must not count against any timeout. */
void processes_stop_clock(bool stopped);

/* Acts on timeouts, and forgets the finished that nobody needs. Returns when to call it next. */
int64_t processes_tend(void);
