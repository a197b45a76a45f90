/* Images, and the layers that they are made of. An image is a tenant's name for a layer, and that
 * layer's config says how commands run in it: an object, whose members docs/images.md lists. */
#pragma once
#include "archive/tar.h"
#include "catalog/images.h"
#include "sandbox/sandbox.h"

#define IMAGE_HOST "host"
#define IMAGE_SCRATCH "scratch" /* no files at all; only to build on */
#define IMAGES_MAX 1000         /* for each tenant */
#define IMAGE_LAYERS_MAX 64     /* the jail stacks more, and the rest are for checkpoints */
#define IMAGE_CONFIG_MAX (256 * KIB)
#define IMAGE_READY_DEFAULT_S 60
#define IMAGE_READY_MAX_S 600

/* A hold on a layer, or on a draft of one: it is not collected until layer_done(). With an empty
 * id it stands for one of the two bases. */
struct layer {
    struct engine *engine;
    struct layer_row row;
    int64_t keep_until_ms; /* on the wall clock: how long it outlives the hold, if set */
    char parent[ID_SIZE];  /* of a draft */
};

/* Checks a name, and drops ":latest" from it. With `own`, the bases' names are refused. */
must_check int image_name_parse(const char *text, bool own, char ret[static IMAGE_NAME_SIZE],
                                struct error *err);

/* The top layer of an image or a base, and a copy of its config. -ENOENT if there is none such. */
must_check int image_hold(struct engine *engine, const char *tenant, const char *name,
                          struct layer *ret, json_t **ret_config, struct error *err);

/* Names a committed layer, replacing any image of that name, and has synced that on return. */
must_check int image_put(const struct layer *layer, const char *name, struct error *err);

/* Sandboxes that were started from it keep their files. */
must_check int image_remove(struct engine *engine, const char *tenant, const char *name,
                            struct error *err);

/* As the API shows them: one object, and an array of up to `limit` whose names follow `after`. */
must_check int image_describe(struct engine *engine, const char *tenant, const char *name,
                              json_t **ret, struct error *err);
must_check int images_describe(struct engine *engine, const char *tenant, const char *after,
                               uint32_t limit, json_t **ret, struct error *err);

/* Begins a draft on top of `parent`. Fill it by unpacking or by sealing, then commit it. */
must_check int layer_begin(const struct layer *parent, struct layer *ret, struct error *err);

/* Applies an uncompressed tar stream, as tar_unpack_root() does, and takes its size off `left`. */
must_check int layer_unpack(const struct layer *draft, bool whiteouts, struct tar_limits *left,
                            tar_source *source, void *context, struct error *err);

/* Ends the sandbox's processes and takes its changes. It is then fit only to be deleted. */
must_check int layer_seal(const struct layer *draft, struct sandbox *sandbox, struct error *err);

/* The files are synced first, and put in the bucket if there is one.
 * `cache_key` and `config` may be NULL. */
must_check int layer_commit(struct layer *draft, const char *cache_key, const json_t *config,
                            struct error *err);

/* A committed layer, by its id. -ENOENT for none. */
must_check int layer_hold(struct engine *engine, const char *id, struct layer *ret,
                          struct error *err);

/* The top layer of the tenant's image. -ENOENT for none. */
must_check int layer_hold_named(struct engine *engine, const char *tenant, const char *image,
                                struct layer *ret, struct error *err);

/* The newest layer that the tenant of `like` committed under that key. -ENOENT for none. */
must_check int layer_find(const struct layer *like, const char *cache_key, struct layer *ret,
                          struct error *err);

void layer_done(struct layer *layer);

/* The working directory that its image names, or NULL. Lasts as long as the handle. */
const char *sandbox_image_workdir(const struct sandbox *sandbox);

/* What a build does to a sandbox besides running commands. Both act as root. */

/* `wanted`, or the only user that there is, in a sandbox that has just one. */
const char *sandbox_account(const struct sandbox *sandbox, const char *wanted);

struct installation {
    const char *path;  /* the directory to unpack into, which is made if need be */
    const char *name;  /* for an archive of one file: it becomes `path`, or `name` in there if that
                        * is a directory or ends in a slash */
    const char *owner; /* USER[:GROUP]; NULL keeps the archive's */
    const char *mode;  /* optional, in octal: for every file and directory */
    uint32_t strip;    /* how many leading components each name loses */
};

must_check int sandbox_install(struct sandbox *sandbox, const struct installation *how,
                               tar_source *source, void *context, struct error *err);

/* Adds what an image may lack and every sandbox has: /tmp, /etc/hosts, and `owner`'s workspace. */
must_check int sandbox_furnish(struct sandbox *sandbox, const char *owner, struct error *err);
