/* An image's config, which docs/images.md describes. */
#pragma once
#include "image/image.h"

/* From the "config" member of an OCI or Docker image's configuration, which may be NULL. */
must_check int config_from_oci(const json_t *oci, json_t **ret, struct error *err);

/* Takes over `value`, which is NULL if memory ran out. The second sets config[group][key]. */
must_check int config_set(json_t *config, const char *key, json_t *value, struct error *err);
must_check int config_set_in(json_t *config, const char *group, const char *key, json_t *value,
                             struct error *err);

/* The arguments that run `text`: a JSON array, or else a line for the image's shell. */
json_t *config_command(const json_t *config, const char *text);

/* Adds the order's start command and ready check. */
must_check int config_apply_order(json_t *config, const struct image_order *order,
                                  struct error *err);
