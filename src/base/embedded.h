/* Files built into a program by scripts/embed.py. A table of them ends with a NULL name. */
#pragma once
#include "base/base.h"

struct embedded_file {
    const char *name;
    const char *data;
    size_t len;
};
