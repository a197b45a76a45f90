/* Connections from the daemon. Nothing here blocks: requests that would are given to workers. */
#pragma once
#include "guest/process.h"

#define CLIENTS_MAX 2048

enum client_state {
    CLIENT_NEW,      /* its request has not come yet */
    CLIENT_ATTACHED, /* to a process, as a watcher, a feeder or both */
    CLIENT_ANSWERED, /* to be closed once `out` is sent */
};

enum watching {
    WATCH_NOTHING,
    WATCH_EXIT,
    WATCH_DEATH,     /* of its tree, which unlike its exit waits for no reader of its output */
    WATCH_SO_FAR,    /* the output up to `until` */
    WATCH_FOLLOWING, /* all output; what it is too slow for is dropped */
    WATCH_PACING,    /* the same, but it waits for the fastest, or if rejoinable the slowest */
};

struct client {
    struct client *next;
    struct channel channel;
    enum client_state state;
    struct buf out; /* what the socket would not take */
    bool readable;

    struct process *process;
    enum watching watching;
    bool feeds;
    bool ends_input;    /* a feeder whose end is the input's */
    bool kill_on_close; /* a watcher whose leaving ends the process */
    uint64_t cursor[STREAMS], until[STREAMS];
};

extern struct client *clients;

void clients_accept(int listener);

/* What to poll for. */
short client_events(const struct client *client);

void client_attach(struct client *client, struct process *process);

/* Both release `fields`, which may be NULL. The second sends the connection's last frame. */
void client_send(struct client *client, uint32_t type, struct buf *fields);
void client_answer(struct client *client, uint32_t type, struct buf *fields);

void client_close(struct client *client);

/* Does all that can be done without waiting, and frees the closed. */
void clients_serve(void);
