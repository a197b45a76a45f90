/* Making images: from archives, and from Dockerfiles. Both block for as long as that takes, and
 * name the image only once all of it is on disk. Faults of the input are -EINVAL, and -EFBIG or
 * -E2BIG past a limit. */
#pragma once
#include "sandbox/image.h"

#define IMAGE_ENTRIES_MAX 2000000

struct image_order {
    struct engine *engine;
    const char *tenant;
    const char *name;   /* from image_name_parse() */
    tar_source *source; /* the archive, or the build's context; it may be compressed */
    void *context;
    uint64_t bytes_max;        /* unpacked */
    const char *start, *ready; /* optional: a line for the shell, or a JSON array */
    uint32_t ready_timeout_s;  /* 0 for the default */
};

/* An OCI layout, what `docker save` writes, or a root file system. `tag` is optional, and picks
 * among several images. */
must_check int image_import(const struct image_order *order, const char *tag, struct error *err);

/* Whoever follows a build. A failure of any of these ends it. */
struct build_watcher {
    void *context;
    int (*step)(void *context, const json_t *step, struct error *err);
    int (*output)(void *context, bool is_stderr, const char *data, size_t len, struct error *err);
    int (*wait)(void *context, int fd, int64_t deadline, struct error *err); /* until readable */
};

struct build_options {
    const char *dockerfile; /* a member of the context */
    const json_t *args;     /* optional: an object of strings, for ARG */
    bool no_cache;
};

/* The watcher hears nothing until the whole Dockerfile has been read and accepted. -ECANCELED if a
 * step's command fails. */
must_check int image_build(const struct image_order *order, const struct build_options *options,
                           const struct build_watcher *watcher, struct error *err);
