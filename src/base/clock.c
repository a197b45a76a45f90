#include "base/clock.h"

#include <limits.h>
#include <stdio.h>

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

int64_t clock_ms(void)
{
    return clock_us() / 1000;
}

int64_t clock_boot_ms(void)
{
    return read_us(CLOCK_BOOTTIME) / 1000;
}

int64_t clock_wall_ms(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}

int deadline_left(int64_t deadline)
{
    if (deadline == NEVER)
        return -1;
    int64_t left = deadline - clock_ms();
    return left <= 0 ? 0 : (int)MIN(left, INT_MAX);
}

struct timespec deadline_timespec(int64_t deadline)
{
    return (struct timespec){ .tv_sec = deadline / 1000, .tv_nsec = deadline % 1000 * 1000000 };
}

void sleep_ms(int ms)
{
    struct timespec until = deadline_timespec(clock_ms() + ms + 1);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

void timestamp_format(int64_t wall_ms, char ret[static TIMESTAMP_SIZE])
{
    time_t seconds = wall_ms / 1000;
    struct tm tm = { 0 };
    gmtime_r(&seconds, &tm);
    size_t len = strftime(ret, TIMESTAMP_SIZE, "%Y-%m-%dT%H:%M:%S", &tm);
    snprintf(ret + len, TIMESTAMP_SIZE - len, ".%03dZ", abs((int)(wall_ms % 1000)));
}

bool timestamp_parse(const char *text, int64_t *ret_wall_ms)
{
    struct tm parts = { 0 };
    const char *at = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!at)
        return false;
    int64_t ms = 0;
    if (*at == '.')
        for (int64_t worth = 100; *++at >= '0' && *at <= '9'; worth /= 10)
            ms += (*at - '0') * worth;
    if (at[0] != 'Z' || at[1] != '\0')
        return false;
    *ret_wall_ms = timegm(&parts) * 1000 + ms;
    return true;
}
