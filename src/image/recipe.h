/* A build from a list of steps, as E2B's SDKs make them, instead of from a Dockerfile. */
#pragma once
#include "image/image.h"

struct recipe {
    const char *base;          /* an image */
    bool inherits_user;        /* otherwise the steps start as `user`, who is added if need be */
    const json_t *steps;       /* of {"type", "args", "filesHash", "force"} */
    const char *start, *ready; /* optional lines for the shell */
    const char *instance_type;
    const char *label; /* goes into the config, so that the top layer is this build's own */
    bool no_cache;
    /* Returns a descriptor of the archive with that hash. */
    int (*open_files)(void *context, const char *hash, struct error *err);
    void *context;
};

/* -EINVAL names the first step that cannot be built. */
must_check int recipe_check(const json_t *steps, struct error *err);

/* For checked steps. The order needs no source. The watcher's steps have the `number` 0 for the
 * base, and count from 1 after it. `ret_at` is the number of the step that failed, which is one
 * past the last if they were all done. */
must_check int recipe_build(const struct image_order *order, const struct recipe *recipe,
                            const struct build_watcher *watcher, size_t *ret_at, struct error *err);
