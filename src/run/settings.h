#pragma once
#include "base/base.h"

struct journal_settings {
    uint32_t retention_days;
    uint32_t max_kept, max_size_mb; /* for each tenant */
};

#define JOURNAL_SETTINGS_DEFAULT                                                                   \
    {                                                                                              \
        .retention_days = 30, .max_kept = 1000, .max_size_mb = 1024                                \
    }
