/* The command line. */
#pragma once
#include "base/base.h"

struct options {
    const char *listen, *data_dir, *config; /* NULL unless given */
    int private_fd;                         /* -1 unless given */
    bool help;
};

extern const char options_usage[];

must_check int options_parse(int argc, char **argv, struct options *ret, struct error *err);
