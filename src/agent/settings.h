/* The `agents` section of the settings. */
#pragma once
#include "base/base.h"

struct agent_settings {
    uint32_t max_per_tenant;
    uint32_t max_working; /* of one tenant's at once, children aside */
    uint32_t max_trace_mb;
    uint32_t retention_days; /* since its last event */
    uint32_t capacity_wait_s;
};

#define AGENT_SETTINGS_DEFAULT                                                                     \
    {                                                                                              \
        .max_per_tenant = 10000, .max_working = 256, .max_trace_mb = 256, .retention_days = 30,    \
        .capacity_wait_s = 600                                                                     \
    }
