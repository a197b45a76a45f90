/* Carries bytes both ways between two connected stream sockets. SIGPIPE must be ignored. */
#pragma once
#include "base/base.h"

enum relay_way {
    RELAY_OUT, /* from `near` to `far` */
    RELAY_IN,
};

struct relay {
    int near, far; /* borrowed, and left non-blocking */
    int idle_ms;   /* without a byte either way; 0 for no limit */
    bool one_way;  /* what `near` sends is dropped, and not counted */
    /* Optional. Told of bytes before they are passed on. False drops them, and ends the relay. */
    bool (*count)(void *context, enum relay_way way, size_t len);
    void *context;
};

/* Passes on the end of each direction, and returns 0 once both have ended. Otherwise it resets both
 * sockets, so that nobody takes a part for the whole: -ECONNRESET if either broke, -ETIMEDOUT if
 * they fell silent, -ECANCELED if count() said so. */
int relay_run(const struct relay *relay, struct error *err);

/* Aborts a connection and leaves its descriptor open. From another thread, this ends a relay. */
void socket_reset(int fd);
