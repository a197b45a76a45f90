/* What a sandbox uses, over time. Samples are kept in memory only, and may be forgotten once it
 * sleeps or is paused. Nothing here wakes it. */
#pragma once
#include "sandbox/sandbox.h"

#define SAMPLES_MAX 360

struct sample {
    int64_t time_ms;                    /* on the wall clock */
    uint32_t cpu_millis;                /* since the last sample; 1000 is one core */
    uint64_t memory_bytes, cache_bytes; /* the second is not part of the first */
    uint64_t disk_bytes;
};

/* From now on a sample is taken every 5 s, while it is awake. */
must_check int sandbox_meter(struct sandbox *sandbox, struct error *err);

/* Does that, and without waiting gives the newest sample and 1, or 0 if it is too soon for one. */
must_check int sandbox_last_sample(struct sandbox *sandbox, struct sample *ret, struct error *err);

/* Does that, takes a sample unless the last is under a second old, and returns how many there are,
 * oldest first. -ENOSYS if the server has no cgroups. */
must_check int sandbox_metrics(struct sandbox *sandbox, struct sample ret[static SAMPLES_MAX],
                               struct error *err);
