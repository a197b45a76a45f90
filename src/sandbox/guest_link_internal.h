/* Calls to a sandbox's guest. */
#pragma once
#include "sandbox/sandbox.h"
#include "wire/channel.h"

#define GUEST_ANSWER_MS 60000 /* for what a guest does at once, even when starved of CPU */

must_check int guest_listen(const char *id, struct error *err);
void guest_unlisten(const char *id);

/* Connects to a guest that is taken to be there. -ECONNREFUSED if it is not. */
must_check int guest_dial(const char *id, struct channel *ret, struct error *err);

/* Whether a guest has died. One that lives is not disturbed. */
bool guest_is_gone(const char *id);

/* A request under way. */
struct guest_call {
    struct sandbox *sandbox;
    struct channel channel;
    bool writes; /* set beforehand for a tool that needs room on the disk */
};

#define GUEST_CALL_NONE ((struct guest_call){ .channel.fd = -1 })

/* Wakes the sandbox if need be, and connects. */
must_check int guest_open(struct sandbox *sandbox, struct guest_call *call, struct error *err);

/* The same; then sends the request and waits for GUEST_OK. */
must_check int guest_request(struct sandbox *sandbox, uint32_t type, const struct buf *fields,
                             struct guest_call *call, struct frame *ret, struct error *err);

/* The same, on a call that is connected already. */
must_check int guest_ask(struct guest_call *call, uint32_t type, const struct buf *fields,
                         struct frame *ret, struct error *err);

/* These turn GUEST_ERROR, and the loss of the connection, into the errors of sandbox.h. */
must_check int guest_send(struct guest_call *call, uint32_t type, const void *data, size_t len,
                          struct error *err);
must_check int guest_receive(struct guest_call *call, int64_t deadline, struct frame *ret,
                             struct error *err);
must_check int guest_nonsense(struct error *err);

void guest_call_done(struct guest_call *call);
