/* Checkpoints: a sandbox's files as they were at one instant. Besides the errors of sandbox.h:
 *
 *   -ESRCH    the tenant has no such checkpoint
 *   -EEXIST   the name is taken
 *   -EMLINK   there are CHECKPOINTS_MAX already
 *   -EUCLEAN  the store is damaged; the message says where. Nothing was changed */
#pragma once
#include "archive/tar.h"
#include "catalog/checkpoints.h"
#include "sandbox/sandbox.h"

#define CHECKPOINTS_MAX 10000 /* of one sandbox; and of a tenant's imports */

/* The ends of a diff that are no checkpoints, and so not names for any. */
#define CHECKPOINT_IMAGE "image"
#define CHECKPOINT_NOW "now"

/* A hold: the files stay until checkpoint_done(), even if it is deleted meanwhile. Any number of
 * threads may read it or create sandboxes from it; see `from` in struct sandbox_spec. */
struct checkpoint {
    struct engine *engine;
    struct checkpoint_row row;
    json_t *env; /* what it hands down, or NULL */
};

struct checkpoint_label {
    const char *name;   /* optional; unique in its sandbox, and of the form of a sandbox's */
    uint32_t expires_s; /* 0 for never */
    /* Optional: told the id before it is listed, so that no crash leaves it with no keeper. */
    int (*claim)(void *context, const char *id, struct error *err);
    void *context;
};

/* Synced on return, and in the bucket if there is one. Does not wake the sandbox. */
must_check int checkpoint_create(struct sandbox *sandbox, const struct checkpoint_label *label,
                                 struct checkpoint **ret, struct error *err);

/* The same, but NULL if no file differs from `since`, which is optional. */
must_check int checkpoint_create_if_changed(struct sandbox *sandbox,
                                            const struct checkpoint_label *label,
                                            const struct checkpoint *since, struct checkpoint **ret,
                                            struct error *err);

/* One that is not listed, and lasts while it is held or a sandbox lies on it. Unless `durable` it
 * is never synced, stays on this node, and is fit only for reading and for ephemeral sandboxes. */
must_check int checkpoint_create_hidden(struct sandbox *sandbox, bool durable,
                                        struct checkpoint **ret, struct error *err);

/* By id, or by name among the checkpoints of `sandbox`, which is an id or NULL. */
must_check int checkpoint_find(struct engine *engine, const char *tenant, const char *sandbox,
                               const char *id_or_name, struct checkpoint **ret, struct error *err);

/* By id, listed or not, for a row of the catalog that keeps it. */
must_check int checkpoint_find_kept(struct engine *engine, const char *id, struct checkpoint **ret,
                                    struct error *err);

/* The last that it made, was restored to or was forked from. NULL if there is none. */
must_check int checkpoint_find_last(struct sandbox *sandbox, struct checkpoint **ret,
                                    struct error *err);

/* NULL leaves either as it is, and an empty name is none. */
must_check int checkpoint_relabel(struct checkpoint *checkpoint, const char *name,
                                  const uint32_t *expires_s, struct error *err);

/* Sandboxes that lie on it keep their files. */
must_check int checkpoint_delete(const struct checkpoint *checkpoint, struct error *err);

void checkpoint_done(struct checkpoint **pointer);

/* As the API shows it. NULL if memory ran out. */
json_t *checkpoint_describe(const struct checkpoint_row *row);

/* restore.c */

/* Ends the sandbox's processes, makes a checkpoint of the present, and goes back to `target`. */
must_check int sandbox_restore(struct sandbox *sandbox, const struct checkpoint *target,
                               char ret_undo[static ID_SIZE], struct error *err);

/* A new sandbox with the same files. Its instance type, variables, metadata and idle time are the
 * parent's unless `spec` has them. */
must_check int sandbox_fork(struct sandbox *parent, const struct sandbox_spec *spec,
                            struct sandbox **ret, struct error *err);

bool sandbox_is_ephemeral(const struct sandbox *sandbox);

/* diff.c */

#define DIFF_CHANGES_MAX 10000
#define DIFF_FILE_MAX MIB
#define DIFF_TEXT_MAX (8 * MIB)

struct diff_scope {
    const char *path;           /* absolute: only what is at or below it */
    const char *const *exclude; /* optional globs for paths below that, ending in NULL */
    bool names_only;            /* the patch is left empty */
};

/* What differs: {"changes", "diff", "truncated"}, as in
 * docs/checkpoints.md. A NULL `from` is the bare image. -EINVAL if their images differ. */
must_check int checkpoint_diff(const struct checkpoint *from, const struct checkpoint *to,
                               const struct diff_scope *scope, json_t **ret, struct error *err);

struct checkpoint_change {
    const char *path;
    struct checkpoint_side {
        uint32_t mode; /* st_mode; 0 if nothing is there */
        uint64_t size;
        const char *target; /* a symlink's; otherwise NULL */
    } old, new;
    bool same_content;
};

/* Visits all that differs at or below the absolute `path`, however much that is: by name, and each
 * directory before its contents. `visit` must not use the store meanwhile. */
typedef int checkpoint_visitor(const struct checkpoint_change *change, void *context,
                               struct error *err);
must_check int checkpoint_compare(const struct checkpoint *from, const struct checkpoint *to,
                                  const char *path, checkpoint_visitor *visit, void *context,
                                  struct error *err);

/* read.c */

/* Where bytes go. `begin` is called once the first of them are known to be sound, with how many
 * will come, or UINT64_MAX. They are whole only if the call then succeeds. */
struct checkpoint_sink {
    void (*begin)(void *context, uint64_t size);
    int (*write)(void *context, const char *data, size_t len, struct error *err);
    void *context;
};

/* The regular file at the absolute `path`. Fails as open() would. */
must_check int checkpoint_read(const struct checkpoint *checkpoint, const char *path,
                               const struct checkpoint_sink *sink, struct error *err);

/* For many files: quickest if their paths come in order. It borrows the checkpoint. */
struct checkpoint_reader;
must_check int checkpoint_reader_make(const struct checkpoint *checkpoint,
                                      struct checkpoint_reader **ret, struct error *err);
void checkpoint_reader_done(struct checkpoint_reader **pointer);

/* Like checkpoint_read(), but appends to `out`. -EFBIG past its limit. */
must_check int checkpoint_read_all(struct checkpoint_reader *reader, const char *path,
                                   struct buf *out, struct error *err);

/* transfer.c */

/* One file that holds it and its image, but for the host's files. It has none of the variables that
 * the sandbox was given. */
must_check int checkpoint_export(const struct checkpoint *checkpoint,
                                 const struct checkpoint_sink *sink, struct error *err);

struct checkpoint_upload {
    const char *tenant;
    tar_source *source;
    void *context;
    struct tar_limits allowed;
    uint32_t expires_s;
};

/* From such a file, which is not trusted. -EINVAL if it is not one, -EFBIG past `allowed`. */
must_check int checkpoint_import(struct engine *engine, const struct checkpoint_upload *upload,
                                 struct checkpoint **ret, struct error *err);

/* Makes it the image `name`, with the config of the image that it lies on. */
must_check int checkpoint_to_image(const struct checkpoint *checkpoint, const char *name,
                                   struct error *err);

/* upkeep.c. These concern every tenant, and give what docs/checkpoints.md shows. */

#define DAMAGE_REPORTED_MAX 10000

must_check int store_gc(struct engine *engine, json_t **ret, struct error *err);
must_check int store_fsck(struct engine *engine, json_t **ret, struct error *err);
