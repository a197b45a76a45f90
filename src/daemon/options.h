/* The command line. Its help is `bothy serve`'s. */
#pragma once
#include "base/base.h"

struct options {
    const char *listen, *data_dir, *config; /* NULL unless given */
    const char *offer;   /* likewise; for a private server. See repair/setup/setup.h */
    const char *restore; /* a backup, to restore instead of serving */
    int private_fd;      /* -1 unless given */
    bool alone; /* for a private server that keeps its data: it ignores a cluster's settings */
    bool console_link;
    bool migrate; /* instead of serving */
};

must_check int options_parse(int argc, char **argv, struct options *ret, struct error *err);
