/* Templates: E2B's view of a tenant's images. NAME:TAG is the image of that name, and the tag
 * "default" is the image NAME. */
#pragma once
#include "catalog/templates.h"
#include "sandbox/image.h"

#include <pthread.h>

#define TEMPLATE_DEFAULT_TAG "default"
#define TEMPLATE_TAGS_MAX 100 /* in one call */

struct template_name {
    char name[IMAGE_NAME_SIZE];
    char tag[IMAGE_NAME_SIZE]; /* empty if none was given */
};

must_check int template_name_parse(const char *text, struct template_name *ret, struct error *err);

/* -EINVAL unless `tags` is an array of 1 to TEMPLATE_TAGS_MAX tags that fit the name. */
must_check int template_check_tags(const char *name, const json_t *tags, struct error *err);

/* What a sandbox of a template starts from. */
struct template_choice {
    char image[IMAGE_NAME_SIZE];
    char instance_type[INSTANCE_TYPE_NAME_SIZE]; /* empty for the default */
    char build[BUILD_ID_SIZE];
};

/* The tag may also be the id of a build that has one. E2B's own templates are the host image,
 * unless the tenant has an image of their name. -ENOENT for none. */
must_check int template_choose(struct engine *engine, const char *tenant, const char *text,
                               struct template_choice *ret, struct error *err);

/* In a cluster, one node at a time has a tenant's uploaded files and runs its builds. -EREMOTE if
 * that is another. */
must_check int templates_claim(const char *tenant, struct error *err);

/* As builds_list(), once those whose node is lost have been marked as failed. */
must_check int template_builds(struct engine *engine, const char *tenant, const char *name,
                               const char *id, json_t *list, struct error *err);

/* The objects of template_images(), each with its "tag" and a "build", and of builds_list(). */
struct template_view {
    json_t *tags, *builds;
};

/* -ENOENT if both would be empty. */
must_check int template_view(struct engine *engine, const char *tenant, const char *name,
                             struct template_view *ret, struct error *err);
void template_view_done(struct template_view *view);

/* The item of `list` whose `key` is `value`, or NULL. */
json_t *template_pick(const json_t *list, const char *key, const char *value);

/* An object whose keys are the names of the tenant's templates. */
must_check int templates_list(struct engine *engine, const char *tenant, json_t **ret,
                              struct error *err);

/* Gives the layer each of the checked `tags`, taking them from any that had them. */
must_check int template_tag(const struct layer *layer, const char *name, const json_t *tags,
                            struct error *err);
must_check int template_untag(struct engine *engine, const char *tenant, const char *name,
                              const json_t *tags, struct error *err);

/* With all its tags and builds, ending those under way. Sandboxes keep their files. */
must_check int template_delete(struct engine *engine, const char *tenant, const char *name,
                               struct error *err);

/* Held for that, and while a build takes its tags. */
extern pthread_mutex_t template_naming;

void build_id_format(const uint8_t bytes[static 16], char ret[static BUILD_ID_SIZE]);
