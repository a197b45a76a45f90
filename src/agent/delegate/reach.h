/* A child reaches no more than its parent's sandbox does as the child's turn begins, unless their
 * owner's `delegates` says otherwise. Both do nothing for a delegate with no parent. */
#pragma once
#include "agent/checkout.h"

/* Before anything runs in `sandbox`. `own` is the access that the child's spec asks for. */
must_check int reach_inherit(struct turn *turn, struct sandbox *sandbox, const json_t *own,
                             struct error *err);

/* Then this. A model chooses a child's repository, so only its parent's own earns a loan. */
must_check int reach_limit_loan(struct turn *turn, struct sandbox *sandbox,
                                struct checkout *checkout, struct error *err);
