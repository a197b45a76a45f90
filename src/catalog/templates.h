/* Templates' builds and their logs. A template has no row: it is the images of one name, whatever
 * their tags, and the builds that were asked for under it. */
#pragma once
#include "catalog/sandboxes.h"

#define BUILD_ID_SIZE 37 /* a UUID */
#define BUILDS_KEPT 200  /* for each tenant, besides those under way and those that have a tag */
#define BUILD_DRAFT_PREFIX "unfinished-build/" /* and its id: its image, until that has started */

struct build_row {
    char id[BUILD_ID_SIZE];
    char tenant[TENANT_SIZE];
    char template[IMAGE_NAME_SIZE];
    char instance_type[INSTANCE_TYPE_NAME_SIZE];
};

/* It is "waiting". `tags` is a JSON array. Forgets the tenant's oldest. */
must_check int builds_add(struct db *db, const struct build_row *row, const char *tags,
                          struct error *err);

/* Both return 1, or 0 if it is not "waiting", or for the second "building". */
must_check int builds_begin(struct db *db, const char *id, struct error *err);
must_check int builds_end(struct db *db, const char *id, const char *layer, const char *step,
                          const char *reason, struct error *err); /* "error" with no `layer` */

/* At start-up: those that this node, or one that is lost, was "building". */
must_check int builds_fail_unfinished(struct db *db, struct error *err);

/* At any time: the tenant's, of nodes that are lost. */
must_check int builds_fail_lost(struct db *db, const char *tenant, struct error *err);

/* Appends an object with the columns of each, newest first. `id` may be NULL. */
must_check int builds_list(struct db *db, const char *tenant, const char *template, const char *id,
                           json_t *list, struct error *err);

must_check int builds_exists(struct db *db, const char *id, struct error *err); /* 1 or 0 */
must_check int builds_count_spawn(struct db *db, const char *id, struct error *err);

/* Returns how many. */
must_check int builds_delete(struct db *db, const char *tenant, const char *template,
                             struct error *err);

struct build_line {
    int64_t place; /* from 0 */
    const char *level, *step, *message;
};

/* Does nothing for a build that has been deleted. */
must_check int build_logs_add(struct db *db, const char *id, const struct build_line *line,
                              struct error *err);

/* Appends {"timestamp", "level", "step", "message"} for each. */
must_check int build_logs_list(struct db *db, const char *id, int64_t from, int64_t limit,
                               json_t *list, struct error *err);

/* Appends {"image", "layer", "created_ms", "build", "instance_type"} for each image of the
 * template, by name. The last two are empty for one that no build made. */
must_check int template_images(struct db *db, const char *tenant, const char *template,
                               json_t *list, struct error *err);

/* Appends the name of each image, and the template of each build. */
must_check int template_names(struct db *db, const char *tenant, json_t *list, struct error *err);
