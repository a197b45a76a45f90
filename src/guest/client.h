/* Connections from the daemon. Nothing here blocks: requests that would are given to workers. */
#pragma once
#include "guest/process.h"

#define CLIENTS_MAX 2048

enum client_state {
    CLIENT_NEW,      /* its request has not come yet */
    CLIENT_ATTACHED, /* to a process, as a watcher, a feeder or both */
    CLIENT_ANSWERED, /* to be closed once `out` is sent */
};

struct client {
    struct client *next;
    struct channel channel;
    enum client_state state;
    struct buf out; /* what the socket would not take */
    bool readable;

    struct process *process;
    bool watches, feeds;
    bool ends_input;    /* a feeder whose end is the input's */
    bool kill_on_close; /* a watcher whose leaving ends the process */
    uint64_t cursor[STREAMS];
};

extern struct client *clients;

void clients_accept(int listener);

/* What to poll for. */
short client_events(const struct client *client);

void client_close(struct client *client);

/* Does all that can be done without waiting, and frees the closed. */
void clients_serve(void);
