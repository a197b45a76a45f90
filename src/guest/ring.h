/* The latest output of a stream. Offsets count from its first byte, and never wrap. */
#pragma once
#include "base/base.h"

#include <sys/uio.h>

#define RING_SIZE MIB

struct ring {
    char *data;     /* mapped on first use, and backed only as far as it has been written */
    uint64_t first; /* not 0 if it was recalled without its beginning */
    uint64_t end;
};

uint64_t ring_start(const struct ring *ring);

/* One read() of at most `max` bytes, over the oldest. */
ssize_t ring_fill(struct ring *ring, int fd, size_t max);

/* Makes an empty ring hold `data` as the last bytes before `end`, if there is memory for that. */
void ring_restore(struct ring *ring, const char *data, size_t len, uint64_t end);

/* The contiguous bytes at `offset`, which is between the start and the end; at most `max`. */
struct iovec ring_peek(const struct ring *ring, uint64_t offset, size_t max);

void ring_done(struct ring *ring);
