/* The checkpoint requests, each in a worker of its own.
 *
 * They are safe whatever the daemon sends. Ids name only the jail's own directories and the store's
 * roots. A sandbox's files are read while its record is held and its processes are frozen, by
 * descriptor, with no symlink followed. What is imported is checked to be trees of single names,
 * with no device and no attribute that the kernel acts on, before it has a root; and trees are only
 * ever written into new directories, with O_EXCL. */
#pragma once
#include "jail/jail.h"
#include "store/place.h"

struct job {
    const struct jail *jail;
    const struct jail_request *request;
    int stream; /* or -1 */
    struct view view;
    struct jail_reply *reply;
};

typedef int job_handler(struct job *job, struct error *err);

/* Runs the request, sends its reply on `socket`, and only then tidies the store. */
void job_run(const struct jail *jail, const struct jail_request *request, int socket, int stream);

/* checkpoint_streams.c */
job_handler job_changes, job_read, job_verify, job_survey;

/* backup.c */
job_handler job_store_layer, job_store_volume, job_dump, job_load;
job_handler job_place_sandbox, job_place_volume;

/* ferry.c */
job_handler job_offer, job_accept;

/* Gives the tree a root, and puts its sizes in the reply. */
must_check int job_keep(struct job *job, const char *id, const char *parent,
                        const struct meta *tree, struct error *err);

/* Whether /usr is an overlay of its own. */
bool job_is_split(const struct job *job);

/* The tree of checkpoint `id`; the empty one, if that is empty. */
must_check int job_tree(const struct job *job, const char *id, struct hash *ret, struct error *err);

/* Sets `view.image`. */
must_check int job_open_image(struct job *job, bool with_layers, struct error *err);
