/* What an agent's sandbox costs, across its sleeps. */
#pragma once
#include "sandbox/usage/tally.h"

/* Zeroed at first. */
struct agent_meter {
    struct tally used;
};

/* Adds what `sandbox`, which may be NULL, has used since the last reading, and returns the CPU time
 * in that, in ms. Read it on taking a handle, which begins the count, and before letting go of one.
 * It wakes nothing. */
int64_t meter_read(struct agent_meter *meter, struct sandbox *sandbox);

int64_t meter_cpu_ms(const struct agent_meter *meter);
double meter_memory_mb_s(const struct agent_meter *meter);
