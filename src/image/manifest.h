/* What an OCI layout or a `docker save` archive says about the image in it. */
#pragma once
#include "base/json.h"
#include "image/spool.h"

#define MANIFEST_LAYERS_MAX 256
#define MANIFEST_DEPTH 3 /* of the members that matter: blobs/sha256/DIGEST */

struct manifest {
    json_t *configuration;
    const struct member *layers[MANIFEST_LAYERS_MAX]; /* the lowest first */
    size_t count;
};

/* Picks the image for this machine, and verifies the digest of all that belongs to it. Returns 1,
 * or 0 if the archive is in neither format. `tag` may be NULL. */
must_check int manifest_read(const struct spool *spool, const char *tag, uint64_t bytes_max,
                             struct manifest *ret, struct error *err);

void manifest_done(struct manifest *manifest);
