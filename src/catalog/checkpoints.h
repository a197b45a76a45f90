/* The row of each checkpoint. It is there before the store has the checkpoint, and until the store
 * has forgotten it.
 *
 *   draft      being made, or only for the use of the call that made it
 *   listed     what its tenant sees, until it is deleted or expires
 *   hidden     deleted, or made for a fork or as a save
 *   needed     the same, and a sandbox or a release was found to need it; hidden again when
 *              one goes
 *   condemned  to be forgotten
 *
 * A sandbox's `base` is the checkpoint that it lies on, and its `head` the last that it was. When a
 * checkpoint leaves the list, its children get its parent, and a head goes back a step, but no
 * further than the sandbox's own checkpoints and its base. */
#pragma once
#include "catalog/sandboxes.h"

#define CHECKPOINT_NAME_SIZE SANDBOX_NAME_SIZE

struct checkpoint_row {
    char id[ID_SIZE];
    char tenant[TENANT_SIZE];
    char sandbox[ID_SIZE];           /* which may be gone; empty for an import */
    char name[CHECKPOINT_NAME_SIZE]; /* empty for none */
    char parent[ID_SIZE];            /* a listed checkpoint, or empty */
    char image[IMAGE_NAME_SIZE];     /* these four as in the sandbox's row */
    char layer[ID_SIZE];
    char instance_type[INSTANCE_TYPE_NAME_SIZE];
    bool unprivileged;
    int64_t created_ms;
    int64_t expires_ms;    /* 0 for never */
    int64_t bytes, stored; /* of its changes to the image, and what it added to the store */
};

/* Adds a draft. Its parent and its variables are taken from its sandbox's row, if it has one. */
must_check int checkpoints_add(struct db *db, const struct checkpoint_row *row, struct error *err);

/* Stores the sizes, and reads the row anew. A listed one gets its name and expiry, and becomes its
 * sandbox's head. -EEXIST if that sandbox has a checkpoint of the name. */
must_check int checkpoints_commit(struct db *db, struct checkpoint_row *row, bool listed,
                                  struct error *err);

/* These return how many they found. `ret_env` gets the variables that it hands down. */

/* A listed one, by id or, with a `sandbox`, by name among that one's. An id comes first. */
must_check int checkpoints_get(struct db *db, const char *tenant, const char *sandbox,
                               const char *id_or_name, struct checkpoint_row *ret, json_t **ret_env,
                               struct error *err);
must_check int checkpoints_get_kept(struct db *db, const char *id, struct checkpoint_row *ret,
                                    json_t **ret_env, struct error *err);
must_check int checkpoints_get_head(struct db *db, const char *sandbox, struct checkpoint_row *ret,
                                    struct error *err);
must_check int checkpoints_count(struct db *db, const char *tenant, const char *sandbox,
                                 struct error *err);

struct checkpoint_selection {
    const char *tenant;
    const char *sandbox; /* optional */
    uint32_t limit;
    int64_t before_ms; /* with `before_id`, the last row of the previous page */
    const char *before_id;
};

/* Fills `ret`, which has room for the limit, newest first. Returns how many. */
must_check int checkpoints_list(struct db *db, const struct checkpoint_selection *selection,
                                struct checkpoint_row *ret, struct error *err);

/* Both return 0 if it is not listed. The first changes what is not NULL, and reads the row anew. */
must_check int checkpoints_update(struct db *db, const char *id, const char *name,
                                  const int64_t *expires_ms, struct checkpoint_row *ret,
                                  struct error *err);
must_check int checkpoints_hide(struct db *db, const char *id, struct error *err);

/* Condemns those that are not listed, lie under no sandbox and are not in `held`, a JSON array.
 * On PostgreSQL that is NULL: the rows of copies.h say what is held, and saves are spared too. */
must_check int checkpoints_condemn(struct db *db, const char *held, struct error *err);
must_check int checkpoints_forget(struct db *db, const char *id, struct error *err);

/* Both append ids, ID_SIZE bytes each: of the condemned, for as many as `ids` has room; and of all
 * that the store should have, in order. */
must_check int checkpoints_condemned(struct db *db, struct buf *ids, struct error *err);
must_check int checkpoints_kept(struct db *db, struct buf *ids, struct error *err);

/* Lays a sandbox on the checkpoint and its image, and notes that its own files have yet to go. */
must_check int checkpoints_rebase(struct db *db, const char *sandbox,
                                  const struct checkpoint_row *onto, struct error *err);

/* The checkpoint of a rebase that has not been ended. Returns how many it found. */
must_check int checkpoints_get_reset(struct db *db, const char *sandbox, struct checkpoint_row *ret,
                                     struct error *err);
must_check int checkpoints_end_reset(struct db *db, const char *sandbox, struct error *err);

/* What its sandbox could reach when it was made. Returns how many it found. */
must_check int checkpoints_get_access(struct db *db, const char *id, json_t **ret,
                                      struct error *err);
