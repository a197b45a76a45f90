/* The parts of `bothy image`. */
#pragma once
#include "archive/tar.h"

#include <limits.h>

/* ignore.c: a context's .dockerignore. */

struct dockerignore {
    struct buf patterns; /* each ends in a NUL, and starts with '!' or ' ' */
};

/* No file is no patterns. */
must_check int dockerignore_load(int dir_fd, struct dockerignore *ret, struct error *err);

/* Fits tar_options. */
enum tar_choice dockerignore_choose(void *ignore, const char *path, bool is_directory);

void dockerignore_done(struct dockerignore *ignore);

/* pull.c: an OCI layout that skopeo has fetched. It is removed however this program ends. */

struct download {
    int dir_fd;
    int lifeline;
    pid_t janitor;
};

#define DOWNLOAD_NONE ((struct download){ -1, -1 })

/* An empty directory of that kind, for anything. */
must_check int download_begin(char path[static PATH_MAX], struct download *download,
                              struct error *err);
must_check int download_image(const char *reference, bool insecure, struct download *download,
                              struct error *err);
void download_done(struct download *download);
