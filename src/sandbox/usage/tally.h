/* What a sandbox has used in all, across its sleeps. Counted only for those that are asked, and
 * only while they are awake or held. Without cgroups it is nothing. */
#pragma once
#include "sandbox/sandbox.h"

struct tally {
    uint64_t cpu_us;
    uint64_t memory_kib_ms; /* page cache aside */
};

/* What it has used since the last call; the first begins the count. Wakes nothing. */
struct tally sandbox_take_tally(struct sandbox *sandbox);
