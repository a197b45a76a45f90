/* How long a node's sandboxes may run: a file that the daemon, the jail and every guest have
 * mapped. The daemon moves both times on each time that it has renewed its lease. Guests outlive
 * it, so never change the layout. */
#pragma once
#include "base/base.h"

#include <stdatomic.h>

/* On clock_boot_ms(), which also counts the time that a machine is suspended. */
struct curfew {
    _Atomic int64_t freeze_ms; /* the jail keeps every sandbox frozen from then on */
    _Atomic int64_t end_ms;    /* a guest that still runs then ends its sandbox. Set this first */
};
