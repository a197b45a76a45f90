/* The fields of a new sandbox that say what it may reach. Each belongs to one layer, and is stored
 * as the member of that name (see sandbox/access.h). */
#pragma once
#include "api/call.h"

/* Checks `given`, which is neither missing nor null, for the call's tenant. Gives a new reference
 * to what is to be stored. */
typedef int access_reader(struct call *call, json_t *given, json_t **ret, struct error *err);

/* A new reference to what the owner is shown. `stored` is borrowed, and NULL if there is none. */
typedef json_t *access_shower(struct call *call, json_t *stored);

/* For `sandbox_spec.access`, from the body of a create or a fork. */
must_check int access_fields_read(struct call *call, const json_t *body, json_t **ret,
                                  struct error *err);

/* Adds them all to a sandbox's description. */
must_check int access_fields_show(struct call *call, struct sandbox *sandbox, json_t *description,
                                  struct error *err);

/* The layers' own, each defined beside its routes. */
access_reader read_network_field;
access_shower show_network_field;
access_reader budget_field_read, run_field_read;
access_shower run_field_show;
access_reader header_rules_read;
access_shower header_rules_show;
access_reader services_field_read;
access_shower services_field_show;
access_reader remote_field_read;
access_shower remote_field_show;
