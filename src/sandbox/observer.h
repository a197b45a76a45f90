/* How the layers above follow a sandbox's life. Every function is optional. All but add_*() are
 * called with the sandbox locked: they may ask it for its id, tenant and access, and no more. */
#pragma once
#include "sandbox/sandbox.h"
#include "wire/packet.h"
#include "wire/wires.h"

struct sandbox_observer {
    void *context;
    /* It has been started afresh, and has run nothing yet. A failure fails the start. */
    int (*started)(void *context, struct sandbox *sandbox, struct error *err);
    /* Its wires, in the order of `enum wire`, to be taken out of `wires`. They come before
     * started(), and again after a pause or a restart of the server. None come if it is offline. */
    void (*wired)(void *context, struct sandbox *sandbox, struct packet_fds *wires);
    /* It counts as paused or deleted from now on, though its processes may not have stopped yet. */
    void (*withdrawn)(void *context, const char *id);
    /* Its processes are about to be killed, and must not be left waiting for anything. */
    void (*stopping)(void *context, const char *id);
    /* Its processes have ended. May come more than once, and without a start. */
    void (*stopped)(void *context, const char *id);
    /* Also when it leaves the warm pool. */
    void (*access_changed)(void *context, struct sandbox *sandbox);
    /* Adds strings for a command that is about to start. The sandbox's own variables win. */
    void (*add_env)(void *context, struct sandbox *sandbox, json_t *env);
    /* Likewise, the certificate authorities that it is to trust besides its image's, as PEM. */
    void (*add_authorities)(void *context, struct sandbox *sandbox, struct buf *pem);

    struct sandbox_observer *next; /* the engine's */
};

/* Between engine_open() and engine_start(). `observer` is borrowed for the process's life. */
void engine_observe(struct engine *engine, struct sandbox_observer *observer);
