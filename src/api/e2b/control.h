/* What the handlers of the control plane share. */
#pragma once
#include "api/api.h"
#include "api/e2b/e2b.h"
#include "sandbox/checkpoint/checkpoint.h"
#include "sandbox/inventory.h"

#define E2B_TIMEOUT_DEFAULT_S 300
#define E2B_PAGE_MAX 100
#define ACCESS_E2B "e2b" /* of sandbox/access.h: the template, for the variables of commands */

/* control.c */

/* As call_find_sandbox(), but always -ENOENT if there is none. */
must_check int e2b_find(struct call *call, struct sandbox **ret, struct error *err);

/* Its row. One that was not made through this API gets a private one: with `adopt` for good, and
 * otherwise with no tokens. */
must_check int e2b_row_of(struct call *call, struct sandbox *sandbox, bool adopt,
                          struct e2b_row *ret, struct error *err);

/* Stores `row` for the sandbox, with its id and new tokens. */
must_check int e2b_enrol(struct call *call, struct sandbox *sandbox, struct e2b_row *row,
                         const char *request, struct error *err);

/* `timeout`, or the default. 0 means "now", so it is 1 and not "never". */
must_check int e2b_read_timeout(const json_t *body, uint32_t *ret, struct error *err);
must_check int e2b_read_retention(const json_t *body, uint32_t *ret, struct error *err);

/* The query's `limit`; and one of its other parameters, or NULL. */
must_check int e2b_read_limit(const struct call *call, uint32_t *ret, struct error *err);
const char *e2b_parameter(const json_t *query, const char *name);

/* describe.c */

/* What a client needs to use a sandbox. NULL if memory ran out. */
json_t *e2b_describe_handle(const struct call *call, const struct e2b_row *row);
uint32_t e2b_cpu_count(const struct sandbox_limits *limits);

/* network.c */

/* Sets the members of `access`, and those of `row`, that a create's body asks for. */
must_check int e2b_network_read(struct call *call, const json_t *body, json_t *access,
                                struct e2b_row *row, struct error *err);
json_t *e2b_network_describe(struct sandbox *sandbox, const struct e2b_row *row);

/* snapshots.c. Both return 1, or 0 if the tenant has no snapshot of that id or name. */

must_check int e2b_snapshot_find(const struct call *call, const char *id, struct checkpoint **ret,
                                 struct error *err);
must_check int e2b_snapshot_delete(const struct call *call, const char *id, struct error *err);

/* What e2b_enrol() stores, for a sandbox that another node has. `row` has its id. */
must_check int e2b_add_row(struct call *call, struct e2b_row *row, const char *request,
                           struct error *err);
