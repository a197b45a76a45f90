/* The files of runners/, built into the daemon. List a new one in runners/meson.build. */
#pragma once
#include "base/embedded.h"

/* Where a sandbox has them. */
#define RUNNERS_DIR "/tmp/.bothy"

extern const struct embedded_file runner_files[];
