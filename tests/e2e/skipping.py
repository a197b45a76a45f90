"""Moves a server's clocks forward, so that a wait of hours ends in a moment.

A library is preloaded into the daemon; the jail and the guests keep real time. Unlike under
libfaketime, a wait that is already under way notices, since each is made in short slices.
"""

import struct
import subprocess

SOURCE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SLICE_MS 50

static const volatile int64_t *skipped_ms = &(const int64_t){ 0 };

__attribute__((constructor)) static void map_file(void)
{
    int fd = open(getenv("SKIPPED_FILE") ?: "", O_RDONLY | O_CLOEXEC);
    skipped_ms = mmap(NULL, sizeof(*skipped_ms), PROT_READ, MAP_SHARED, fd, 0);
    if (skipped_ms == MAP_FAILED)
        abort();
    close(fd);
}

static int64_t ms_of(const struct timespec *time)
{
    return time->tv_sec * 1000 + time->tv_nsec / 1000000;
}

static struct timespec real_time_in(clockid_t clock, int64_t ms)
{
    struct timespec now;
    syscall(SYS_clock_gettime, clock, &now);
    int64_t ns = now.tv_nsec + ms % 1000 * 1000000;
    return (struct timespec){ now.tv_sec + ms / 1000 + ns / 1000000000, ns % 1000000000 };
}

int clock_gettime(clockid_t clock, struct timespec *ret)
{
    *ret = real_time_in(clock, *skipped_ms);
    return 0;
}

static int64_t now_ms(void)
{
    struct timespec now = real_time_in(CLOCK_MONOTONIC, *skipped_ms);
    return ms_of(&now);
}

static int slice_until(int64_t deadline)
{
    int64_t left = deadline - now_ms();
    return left < 0 ? 0 : left < SLICE_MS ? (int)left : SLICE_MS;
}

int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    int (*real)(struct pollfd *, nfds_t, int) = dlsym(RTLD_NEXT, "poll");
    for (int64_t deadline = now_ms() + timeout_ms;;) {
        int ready = real(fds, count, timeout_ms < 0 ? -1 : slice_until(deadline));
        if (ready != 0 || now_ms() >= deadline)
            return ready;
    }
}

int __poll_chk(struct pollfd *fds, nfds_t count, int timeout_ms, __attribute__((unused)) size_t len)
{
    return poll(fds, count, timeout_ms);
}

int epoll_wait(int fd, struct epoll_event *events, int room, int timeout_ms)
{
    int ready = poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, timeout_ms);
    return ready <= 0 ? ready : epoll_pwait(fd, events, room, 0, NULL);
}

/* The server gives these two only absolute times of the monotonic clock. */

int clock_nanosleep(__attribute__((unused)) clockid_t clock, __attribute__((unused)) int flags,
                    const struct timespec *until, __attribute__((unused)) struct timespec *left)
{
    while (now_ms() < ms_of(until))
        poll(NULL, 0, slice_until(ms_of(until)));
    return 0;
}

int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock, clockid_t clock,
                           const struct timespec *until)
{
    __typeof__(pthread_cond_clockwait) *real = dlsym(RTLD_NEXT, "pthread_cond_clockwait");
    struct timespec soon = real_time_in(clock, slice_until(ms_of(until)));
    int r = real(condition, lock, clock, &soon);
    return r == ETIMEDOUT && now_ms() < ms_of(until) ? 0 : r; /* as if woken for nothing */
}
"""


class Clock:
    """That of a server which is started with `env`."""

    def __init__(self, directory):
        self.path, self.skipped = directory / "skipped", 0
        self.path.write_bytes(bytes(8))
        self.env = {"LD_PRELOAD": directory / "skipping.so", "SKIPPED_FILE": self.path}
        command = ["cc", "-shared", "-fPIC", "-o", self.env["LD_PRELOAD"], "-xc", "-"]
        subprocess.run(command, input=SOURCE, text=True, check=True)

    def skip(self, seconds):
        self.skipped += seconds
        with self.path.open("r+b") as file:
            file.write(struct.pack("q", round(self.skipped * 1000)))
