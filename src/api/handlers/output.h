/* A process's output on its way to a client. */
#pragma once
#include "api/call.h"
#include "sandbox/process.h"

#include <sys/uio.h>

/* Regroups a stream's pieces so that none ends inside a character, because some clients decode each
 * one alone. Start with it zeroed. */
struct characters {
    struct buf bytes;
    size_t given;
};

/* The whole characters so far, valid until the next call. With `data` NULL, what was held back. */
must_check int characters_next(struct characters *stream, const char *data, size_t len,
                               struct iovec *ret, struct error *err);
void characters_done(struct characters *stream);

/* Responds with the events of `process`, up to its exit. `timeout_ms` is for the message about a
 * timeout; with NULL, no words are added to its output. */
must_check int output_stream(struct call *call, struct process *process, const uint64_t *timeout_ms,
                             struct error *err);
