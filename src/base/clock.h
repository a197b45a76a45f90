#pragma once
#include "base/base.h"

#include <time.h>

#define MINUTE_MS INT64_C(60000)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

/* A deadline is a value of clock_ms(), or NEVER. */
#define NEVER INT64_MAX

int64_t clock_ms(void); /* monotonic */
int64_t clock_us(void);
int64_t clock_boot_ms(void); /* monotonic too, and goes on while the machine is suspended */
int64_t clock_wall_ms(void); /* since 1970 */

/* The time left as poll() takes it: -1 for NEVER, 0 once passed. */
int deadline_left(int64_t deadline);

/* For pthread_cond_clockwait() and its kin, on CLOCK_MONOTONIC. */
struct timespec deadline_timespec(int64_t deadline);

void sleep_ms(int ms);

/* "2026-01-31T12:00:00.000Z" */
#define TIMESTAMP_SIZE 32
void timestamp_format(int64_t wall_ms, char ret[static TIMESTAMP_SIZE]);

/* Reads the same, with or without the fraction. */
must_check bool timestamp_parse(const char *text, int64_t *ret_wall_ms);
