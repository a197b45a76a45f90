/* The files of runners/, built into the daemon. List a new one in runners/meson.build. */
#pragma once
#include "base/base.h"

/* Where a sandbox has them. */
#define RUNNERS_DIR "/tmp/.bothy"

struct runner_file {
    const char *name;
    const char *data;
    size_t len;
};

/* Ends with a NULL name. */
extern const struct runner_file runner_files[];
