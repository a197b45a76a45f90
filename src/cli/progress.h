/* Says on stderr how far a transfer is, once it has taken a second. */
#pragma once
#include "base/base.h"

struct progress {
    const char *verb;
    uint64_t done, total; /* bytes; a total of 0 is unknown */
    int64_t due_ms;
    bool shown;
};

struct progress progress_begin(const char *verb, uint64_t total);
void progress_add(struct progress *progress, size_t bytes);
void progress_done(struct progress *progress);
