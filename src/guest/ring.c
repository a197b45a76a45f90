#include "guest/ring.h"

#include <sys/mman.h>

uint64_t ring_start(const struct ring *ring)
{
    return ring->end > RING_SIZE ? ring->end - RING_SIZE : 0;
}

ssize_t ring_fill(struct ring *ring, int fd, size_t max)
{
    if (!ring->data) {
        void *data =
            mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (data == MAP_FAILED)
            return -1;
        madvise(data, RING_SIZE, MADV_DONTFORK); /* workers have no use for it */
        ring->data = data;
    }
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
