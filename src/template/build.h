/* A template's build, in the background. Its row and its log say how it goes. */
#pragma once
#include "template/template.h"

#define BUILDS_RUNNING_MAX 4 /* for each tenant; the rest wait for their turn */
#define BUILDS_STARTED_MAX 64
#define BUILD_LOG_MAX MIB

/* `tags` has been checked. Fills in the row's id. */
must_check int template_build_request(struct engine *engine, struct build_row *row,
                                      const json_t *tags, struct error *err);

/* `plan` has E2B's "fromImage" or "fromTemplate", "steps",
 * "force", "startCmd" and "readyCmd". -EALREADY unless
 * the build is waiting; -EAGAIN if the tenant has too many. */
must_check int template_build_start(struct engine *engine, const struct build_row *row,
                                    const json_t *tags, const json_t *plan, uint64_t bytes_max,
                                    struct error *err);
