/* What nodes ask of each other, where one machine would look in its own memory. Each question is
 * asked and answered in one file. */
#pragma once
#include "api/api.h"
#include "link/link.h"

/* Before the first request, on one machine too. */
must_check int peers_start(struct api *api, struct error *err);

/* Each has the `struct api` for its context. */
extern struct link_service audit_service, bearers_service, offshoot_service, pool_service;

/* Something that only a sandbox's own node knows of it. */
struct survey {
    struct link_service service; /* needs only its name */
    /* May leave `ret` NULL, for nothing to say. */
    int (*read)(struct sandbox *sandbox, json_t **ret, struct error *err);
    bool lenient; /* a failure leaves a sandbox out, as being gone always does */
    struct engine *engine;
};

extern struct survey use_survey, e2b_metrics_survey;

/* Puts in `all`, by its id, what is read of each of the tenant's sandboxes in the array `ids`. */
must_check int survey_take(const struct survey *survey, const char *tenant, const json_t *ids,
                           json_t *all, struct error *err);
