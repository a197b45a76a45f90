/* Server-sent events: `cleanup(events_done) struct events events = events_of(call);`. */
#pragma once
#include "cli/client/client.h"

struct events {
    char name[64];   /* of the current event; "message" if it has none */
    struct buf data; /* and its data, with a newline between lines */
    int64_t number;  /* the latest id, if the server numbers them */

    struct call *call; /* borrowed */
    struct buf line;
    const char *unread;
    size_t unread_len;
};

struct events events_of(struct call *call);

/* Returns 1 with the next event in `name` and `data`, or 0 at the end of the stream. */
must_check int events_next(struct events *events, struct error *err);

void events_done(struct events *events);
