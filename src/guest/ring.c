#include "guest/ring.h"

#include <sys/mman.h>

uint64_t ring_start(const struct ring *ring)
{
    return ring->end - MIN(ring->end - ring->first, RING_SIZE);
}

static bool map(struct ring *ring)
{
    if (ring->data)
        return true;
    void *data = mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return false;
    madvise(data, RING_SIZE, MADV_DONTFORK); /* workers have no use for it */
    ring->data = data;
    return true;
}

void ring_restore(struct ring *ring, const char *data, size_t len, uint64_t end)
{
    ring->first = ring->end = end;
    if (len == 0 || len > MIN(end, RING_SIZE) || !map(ring))
        return;
    ring->first = end - len;
    for (size_t i = 0; i < len; i++)
        ring->data[(ring->first + i) % RING_SIZE] = data[i];
}

ssize_t ring_fill(struct ring *ring, int fd, size_t max)
{
    if (!map(ring))
        return -1;
    size_t at = ring->end % RING_SIZE;
    ssize_t n = read(fd, ring->data + at, MIN(max, RING_SIZE - at));
    if (n > 0)
        ring->end += (size_t)n;
    return n;
}

struct iovec ring_peek(const struct ring *ring, uint64_t offset, size_t max)
{
    size_t at = offset % RING_SIZE;
    return (struct iovec){ ring->data + at, MIN(MIN(max, ring->end - offset), RING_SIZE - at) };
}

void ring_done(struct ring *ring)
{
    if (ring->data)
        munmap(take_ptr(&ring->data), RING_SIZE);
}
